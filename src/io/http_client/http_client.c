/* A non-blocking HTTP client on libcurl's multi-socket interface. */
#include "io/http_client/http_client.h"

#include "base/url.h"
#include "io/http_client/multi_handle.h"

#include <signal.h>

/* The admin and Nacos libraries each contain this module, and a program may link both whole. */
#define SHARED_DEFINITION __attribute__((weak))

/* The polling interval while libcurl has set no timeout. */
#define DEFAULT_POLL_MS 100

// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static size_t append_body(char *bytes, size_t, size_t size, void *user)
{
    struct sen_http_client *client = user;
    struct sen_buffer *body = &client->response.body;

    if (size > client->request.max_body_size - body->size)
        return 0;
    return sen_buffer_append(body, bytes, size) ? size : 0;
}

// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static size_t save_header(char *bytes, size_t, size_t size, void *user)
{
    struct sen_http_client *client = user;
    char line[128];

    snprintf(line, sizeof line, "%.*s", (int)size, bytes);
    const char *value = line + strcspn(line, ":");
    value += strspn(value, ": \t");
    for (size_t i = 0; i < SEN_HTTP_CLIENT_MAX_HEADERS; i++) {
        const char *name = client->request.saved_headers[i];
        if (name && curl_strnequal(line, name, strlen(name)))
            snprintf(client->response.saved_headers[i], sizeof client->response.saved_headers[i],
                     "%.*s", (int)strcspn(value, "\r\n"), value);
    }
    return size;
}

/* libcurl's own sockets are not close-on-exec, and a forked child must know which to close. */
static curl_socket_t open_socket(void *user, curlsocktype, struct curl_sockaddr *address)
{
    struct sen_http_client *client = user;

    for (size_t i = 0; i < SEN_WAIT_MAX; i++) {
        if (client->sockets_plus_one[i] == 0) {
            int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
            client->sockets_plus_one[i] = fd + 1;
            return fd;
        }
    }
    return CURL_SOCKET_BAD;
}

static int set_poll_events(CURL *, curl_socket_t fd, int events, void *user, void *)
{
    struct sen_http_client *client = user;

    for (size_t i = 0; i < SEN_WAIT_MAX; i++)
        if (client->polled[i].fd == fd)
            client->polled[i].events = 0;
    for (size_t i = 0; events != CURL_POLL_REMOVE && i < SEN_WAIT_MAX; i++) {
        if (client->polled[i].events == 0) {
            client->polled[i].fd = fd;
            client->polled[i].events = events;
            break;
        }
    }
    return 0;
}

static int close_socket(void *user, curl_socket_t fd)
{
    struct sen_http_client *client = user;

    for (size_t i = 0; i < SEN_WAIT_MAX; i++)
        if (client->sockets_plus_one[i] == fd + 1)
            client->sockets_plus_one[i] = 0;
    set_poll_events(nullptr, fd, CURL_POLL_REMOVE, client, nullptr);
    return close(fd);
}

/* Before libcurl 7.87, a TLS write can raise SIGPIPE. Returns the set that this call blocked. */
static sigset_t block_sigpipe(void)
{
    sigset_t blocked;
    sigset_t previous_mask;

    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_mask);
    if (sigismember(&previous_mask, SIGPIPE))
        sigemptyset(&blocked);
    return blocked;
}

/* Discards a pending signal of `blocked` first. */
static void unblock_sigpipe(const sigset_t *blocked)
{
    sigtimedwait(blocked, nullptr, &(struct timespec){ 0 });
    pthread_sigmask(SIG_UNBLOCK, blocked, nullptr);
}

static void free_transfer(struct sen_http_client *client)
{
    if (client->transfer) {
        curl_multi_remove_handle(client->multi, client->transfer);
        curl_easy_cleanup(client->transfer);
    }
    curl_slist_free_all(client->header_list);
    client->transfer = nullptr;
    client->header_list = nullptr;
}

/* A NULL `header` is ignored. */
static bool add_header(struct sen_http_client *client, const char *header)
{
    struct curl_slist *list = header ? curl_slist_append(client->header_list, header) : nullptr;
    if (list)
        client->header_list = list;
    return list || !header;
}

static bool set_options(struct sen_http_client *client,
                        const struct sen_http_client_request *request)
{
    const struct {
        CURLoption option;
        const char *value;
    } strings[] = {
        { CURLOPT_URL, request->url },
        { CURLOPT_CUSTOMREQUEST, request->method },
        { CURLOPT_COPYPOSTFIELDS, request->body },
        { CURLOPT_CAINFO, request->ca_file },
        { CURLOPT_SSLCERT, request->cert_file },
        { CURLOPT_SSLKEY, request->key_file },
        { CURLOPT_KEYPASSWD, "" }, /* otherwise an encrypted key prompts on the terminal */
        { CURLOPT_PROXY, "" },     /* a proxy from the environment must not receive credentials */
        { CURLOPT_USERAGENT, "libsentinel/" SEN_VERSION },
    };
    CURL *transfer = client->transfer;

    for (size_t i = 0; i < sizeof strings / sizeof *strings; i++)
        if (strings[i].value &&
            curl_easy_setopt(transfer, strings[i].option, strings[i].value) != CURLE_OK)
            return false;
    if (request->is_ipv4_only)
        curl_easy_setopt(transfer, CURLOPT_IPRESOLVE, (long)CURL_IPRESOLVE_V4);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, client->header_list);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, request->timeout_ms);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, request->connect_timeout_ms);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L); /* never join the resolver thread */
#endif
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, client->response.error_message);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, append_body);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, client);
    curl_easy_setopt(transfer, CURLOPT_HEADERFUNCTION, save_header);
    curl_easy_setopt(transfer, CURLOPT_HEADERDATA, client);
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl_easy_setopt(transfer, CURLOPT_OPENSOCKETDATA, client);
    curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETFUNCTION, close_socket);
    curl_easy_setopt(transfer, CURLOPT_CLOSESOCKETDATA, client);
    return true;
}

SHARED_DEFINITION bool sen_http_client_start(struct sen_http_client *client,
                                             const struct sen_http_client_request *request)
{
    if (!client->multi) {
        client->multi = sen_create_multi_handle();
        if (!client->multi)
            return false;
        curl_multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, set_poll_events);
        curl_multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
        curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, 1L);
    }
    free(client->response.body.data);
    client->response = (struct sen_http_client_response){ 0 };
    client->request = *request;

    client->transfer = curl_easy_init();
    if (sen_buffer_append_string(&client->response.body, "") && client->transfer &&
        add_header(client, "Expect:") && add_header(client, request->headers[0]) &&
        add_header(client, request->headers[1]) && set_options(client, request) &&
        curl_multi_add_handle(client->multi, client->transfer) == CURLM_OK)
        return true;
    free_transfer(client);
    return false;
}

/* Returns true if the transfer has ended. */
static bool advance_transfer(struct sen_http_client *client)
{
    struct sen_http_client_response *response = &client->response;
    int unused_count;
    long sent_size = 0;

    for (size_t i = 0; i < SEN_WAIT_MAX; i++)
        if (client->polled[i].events)
            curl_multi_socket_action(client->multi, client->polled[i].fd, 0, &unused_count);
    CURLMcode code = curl_multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &unused_count);
    const CURLMsg *completion = curl_multi_info_read(client->multi, &unused_count);
    if (!completion && code == CURLM_OK)
        return false;

    response->result = completion ? completion->data.result : CURLE_OUT_OF_MEMORY;
    curl_easy_getinfo(client->transfer, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(client->transfer, CURLINFO_REQUEST_SIZE, &sent_size);
    response->was_sent = sent_size > 0;
    char *message = response->error_message;
    if (response->body.failed)
        snprintf(message, CURL_ERROR_SIZE, "out of memory");
    else if (response->result == CURLE_WRITE_ERROR)
        snprintf(message, CURL_ERROR_SIZE, "the reply is too large: over %zu MiB",
                 client->request.max_body_size >> 20);
    else if (!message[0])
        snprintf(message, CURL_ERROR_SIZE, "%s", curl_easy_strerror(response->result));
    free_transfer(client);
    return true;
}

SHARED_DEFINITION bool sen_http_client_poll(struct sen_http_client *client, sen_wait_t *wait)
{
    const sigset_t blocked = block_sigpipe();
    const bool is_done = advance_transfer(client);
    unblock_sigpipe(&blocked);
    if (is_done)
        return true;

    long timeout_ms = -1;
    curl_multi_timeout(client->multi, &timeout_ms);
    sen_wait_at_most(wait, timeout_ms < 0 ? DEFAULT_POLL_MS : timeout_ms);
    for (size_t i = 0; i < SEN_WAIT_MAX; i++)
        if (client->polled[i].events)
            sen_wait_for_fd(wait, client->polled[i].fd, client->polled[i].events & CURL_POLL_IN,
                            client->polled[i].events & CURL_POLL_OUT);
    return false;
}

SHARED_DEFINITION void sen_http_client_close(struct sen_http_client *client)
{
    const sigset_t blocked = block_sigpipe();
    free_transfer(client);
    curl_multi_cleanup(client->multi);
    unblock_sigpipe(&blocked);
    free(client->response.body.data);
    *client = (struct sen_http_client){ 0 };
}

SHARED_DEFINITION void sen_http_client_abandon(struct sen_http_client *client)
{
    /* The libcurl handles are leaked: freeing them would end the parent's TLS sessions, and could
     * join a resolver thread that the child does not have. */
    for (size_t i = 0; i < SEN_WAIT_MAX; i++)
        if (client->sockets_plus_one[i])
            close(client->sockets_plus_one[i] - 1);
    client->multi = nullptr;
    client->transfer = nullptr;
    sen_http_client_close(client);
}

SHARED_DEFINITION void sen_http_append_escaped(struct sen_buffer *buffer, const char *prefix,
                                               const char *value)
{
    if (value)
        sen_url_append_encoded(buffer, prefix, value, strlen(value));
    else
        buffer->failed = true;
}
