/*
 * Creating a libcurl multi handle whose descriptors are close-on-exec.
 *
 * Before libcurl 8.8, curl_multi_init opens a wakeup socket pair without that flag, and no function
 * or callback exposes the pair. curl_easy_perform creates a multi handle too. The pair gets the two
 * lowest free descriptors unless another thread takes one first, so those two are only candidates:
 * they are changed only if a wakeup is seen to pass between them.
 */
#ifndef SEN_IO_HTTP_CLIENT_MULTI_HANDLE_H
#define SEN_IO_HTTP_CLIENT_MULTI_HANDLE_H

#include <curl/curl.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define SEN_MULTI_HANDLE_MAX_ATTEMPTS 4

static inline bool sen_has_queued_bytes(int fd)
{
    int input_size = 0;
    int output_size = 0;

    ioctl(fd, FIONREAD, &input_size);
    ioctl(fd, SIOCOUTQ, &output_size);
    return input_size > 0 || output_size > 0;
}

static inline bool sen_is_wakeup_pair(CURLM *multi, const int fds[2])
{
    return !sen_has_queued_bytes(fds[0]) && !sen_has_queued_bytes(fds[1]) &&
           curl_multi_wakeup(multi) == CURLM_OK && sen_has_queued_bytes(fds[0]) &&
           sen_has_queued_bytes(fds[1]);
}

/* Returns NULL if memory ran out. The last attempt's handle is returned even without the flag. */
static inline CURLM *sen_create_multi_handle(void)
{
    if (curl_version_info(CURLVERSION_NOW)->version_num >= CURL_VERSION_BITS(8, 8, 0))
        return curl_multi_init();

    for (int attempt = 1;; attempt++) {
        const int lowest_fd = eventfd(0, EFD_CLOEXEC);
        const int fds[2] = { lowest_fd, eventfd(0, EFD_CLOEXEC) };
        close(fds[0]);
        close(fds[1]);
        CURLM *multi = curl_multi_init();
        const bool is_verified = multi && sen_is_wakeup_pair(multi, fds);
        for (size_t i = 0; is_verified && i < 2; i++)
            fcntl(fds[i], F_SETFD, FD_CLOEXEC);
        if (!multi || is_verified || attempt == SEN_MULTI_HANDLE_MAX_ATTEMPTS)
            return multi;
        curl_multi_cleanup(multi);
    }
}

#endif
