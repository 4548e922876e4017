/* A fake of the libcurl transfer functions that io/http_client calls. */
#include "http_client.h"

#include "fuzz.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <stdarg.h>

char *scripted_replies;

struct transfer {
    curl_write_callback on_header, on_body;
    void *user;
    long status;
    CURLMsg completion;
};

/* A multi handle holds a pointer to its only transfer. */
static struct transfer *get_transfer(CURLM *multi)
{
    return *(struct transfer **)multi;
}

CURLcode curl_global_init(long)
{
    return CURLE_OK;
}

CURL *curl_easy_init(void)
{
    return calloc(1, sizeof(struct transfer));
}

void curl_easy_cleanup(CURL *curl)
{
    free(curl);
}

CURLcode(curl_easy_setopt)(CURL *curl, CURLoption option, ...)
{
    struct transfer *transfer = curl;
    va_list value;

    va_start(value);
    if (option == CURLOPT_HEADERFUNCTION)
        transfer->on_header = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEFUNCTION)
        transfer->on_body = va_arg(value, curl_write_callback);
    else if (option == CURLOPT_WRITEDATA)
        transfer->user = va_arg(value, void *);
    else if (option == CURLOPT_HTTPHEADER)
        for (const struct curl_slist *header = va_arg(value, struct curl_slist *); header;
             header = header->next)
            require(!strpbrk(header->data, "\r\n"));
    va_end(value);
    return CURLE_OK;
}

CURLcode(curl_easy_getinfo)(CURL *curl, CURLINFO, ...)
{
    const struct transfer *transfer = curl;
    va_list value;

    va_start(value);
    *va_arg(value, long *) = transfer->status;
    va_end(value);
    return CURLE_OK;
}

CURLM *curl_multi_init(void)
{
    return calloc(1, sizeof(struct transfer *));
}

CURLMcode curl_multi_wakeup(CURLM *)
{
    return CURLM_OK;
}

CURLMcode curl_multi_cleanup(CURLM *multi_handle)
{
    free(multi_handle);
    return CURLM_OK;
}

CURLMcode(curl_multi_setopt)(CURLM *, CURLMoption, ...)
{
    return CURLM_OK;
}

CURLMcode curl_multi_add_handle(CURLM *multi_handle, CURL *curl_handle)
{
    *(struct transfer **)multi_handle = curl_handle;
    return CURLM_OK;
}

CURLMcode curl_multi_remove_handle(CURLM *, CURL *)
{
    return CURLM_OK;
}

CURLMcode curl_multi_socket_action(CURLM *multi_handle, curl_socket_t, int, int *running_handles)
{
    struct transfer *transfer = get_transfer(multi_handle);
    char *reply = split_text(&scripted_replies, "\n###\n");

    *running_handles = 0;
    transfer->status = reply ? (long)(strtoul(split_text(&reply, "\n"), nullptr, 10) % 1000) : 0;
    if (transfer->status < 100) {
        transfer->completion.data.result =
            transfer->status ? (CURLcode)transfer->status : CURLE_COULDNT_CONNECT;
        return CURLM_OK;
    }
    for (char *line; (line = split_text(&reply, "\n")) && *line;)
        transfer->on_header(line, 1, strlen(line), transfer->user);
    for (size_t size; reply && (size = strnlen(reply, 100)) > 0; reply += size)
        require(transfer->on_body(reply, 1, size, transfer->user) == size);
    return CURLM_OK;
}

CURLMsg *curl_multi_info_read(CURLM *multi_handle, int *msgs_in_queue)
{
    *msgs_in_queue = 0;
    return &get_transfer(multi_handle)->completion;
}
