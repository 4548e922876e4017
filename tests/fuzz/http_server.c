/* The libmicrohttpd functions that io/http_server calls, except for the real MHD_http_unescape. */
#include "http_server.h"

#include "fuzz.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <semaphore.h>
#include <stdarg.h>

#define MAX_HEADERS 16

struct MHD_Daemon {
    MHD_AccessHandlerCallback on_request;
    MHD_RequestCompletedCallback on_completed;
    void *user;
};

struct MHD_Connection {
    union MHD_ConnectionInfo info;
    struct sockaddr_in peer;
    char *query;
    struct {
        const char *name, *value;
    } headers[MAX_HEADERS];
    struct fake_response reply;
    bool suspended;
    sem_t resumed;
};

struct MHD_Response {
    struct fake_response reply;
};

static struct MHD_Daemon server;

struct MHD_Daemon *MHD_start_daemon(unsigned, uint16_t, MHD_AcceptPolicyCallback, void *,
                                    MHD_AccessHandlerCallback dh, void *dh_cls, ...)
{
    va_list options;

    va_start(options);
    require(va_arg(options, int) == MHD_OPTION_NOTIFY_COMPLETED);
    server = (struct MHD_Daemon){ dh, va_arg(options, MHD_RequestCompletedCallback), dh_cls };
    va_end(options);
    return &server;
}

void MHD_stop_daemon(struct MHD_Daemon *)
{
}

const union MHD_ConnectionInfo *MHD_get_connection_info(struct MHD_Connection *connection,
                                                        enum MHD_ConnectionInfoType info_type, ...)
{
    if (info_type == MHD_CONNECTION_INFO_CLIENT_ADDRESS)
        connection->info.client_addr = (struct sockaddr *)&connection->peer;
    else
        connection->info.connect_fd = -1;
    return &connection->info;
}

const union MHD_DaemonInfo *MHD_get_daemon_info(struct MHD_Daemon *, enum MHD_DaemonInfoType, ...)
{
    static const union MHD_DaemonInfo info = { .num_connections = 1 };
    return &info;
}

enum MHD_Result MHD_set_connection_option(struct MHD_Connection *, enum MHD_CONNECTION_OPTION, ...)
{
    return MHD_YES;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection, enum MHD_ValueKind,
                                        const char *key)
{
    for (size_t i = 0; i < MAX_HEADERS && connection->headers[i].name; i++)
        if (strcasecmp(connection->headers[i].name, key) == 0)
            return connection->headers[i].value;
    return nullptr;
}

int MHD_get_connection_values_n(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                MHD_KeyValueIteratorN iterator, void *iterator_cls)
{
    for (char *value; (value = split_text(&connection->query, "&"));) {
        char *name = split_text(&value, "=");
        size_t name_size = MHD_http_unescape(name);
        if (!iterator(iterator_cls, kind, name, name_size, value,
                      value ? MHD_http_unescape(value) : 0))
            break;
    }
    return 0;
}

struct MHD_Response *MHD_create_response_from_buffer(size_t size, void *buffer,
                                                     enum MHD_ResponseMemoryMode)
{
    static struct MHD_Response response;

    response.reply = (struct fake_response){ .body = calloc(1, size + 1), .size = size };
    require(response.reply.body);
    if (size)
        memcpy(response.reply.body, buffer, size);
    return &response;
}

enum MHD_Result MHD_add_response_header(struct MHD_Response *response, const char *header,
                                        const char *content)
{
    require(!strpbrk(content, "\r\n"));
    if (strcmp(header, MHD_HTTP_HEADER_CONTENT_TYPE) == 0)
        response->reply.content_type = strdup(content);
    return MHD_YES;
}

enum MHD_Result MHD_queue_response(struct MHD_Connection *connection, unsigned status_code,
                                   struct MHD_Response *response)
{
    connection->reply = response->reply;
    connection->reply.status = status_code;
    return MHD_YES;
}

void MHD_destroy_response(struct MHD_Response *)
{
}

void MHD_suspend_connection(struct MHD_Connection *connection)
{
    sem_init(&connection->resumed, 0, 0);
    connection->suspended = true;
}

void MHD_resume_connection(struct MHD_Connection *connection)
{
    sem_post(&connection->resumed);
}

static char *read_line(char **text)
{
    char *line = split_text(text, "\n");
    return split_text(&line, "\r");
}

static void read_headers(struct MHD_Connection *connection, char **text)
{
    size_t count = 0;

    for (char *line; (line = read_line(text)) && *line && count < MAX_HEADERS; count++) {
        connection->headers[count].name = split_text(&line, ": ");
        connection->headers[count].value = line ? line : "";
    }
    const char *peer = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Peer");
    connection->peer.sin_family = AF_INET;
    connection->peer.sin_addr.s_addr = inet_addr(peer ? peer : "127.0.0.1");
}

struct fake_response serve_request(char *request)
{
    struct MHD_Connection connection = { 0 };
    char *line = read_line(&request);
    const char *method = split_text(&line, " ");
    char empty[] = "";
    void *state = nullptr;

    connection.query = line ? split_text(&line, " ") : empty;
    char *path = split_text(&connection.query, "?");
    MHD_http_unescape(path);
    read_headers(&connection, &request);

    /* The headers, the body in two parts, and the end. */
    const char *body = request ? request : "";
    size_t sizes[] = { 0, strlen(body) / 2, strlen(body) - strlen(body) / 2, 0 };
    for (size_t i = 0; i < 4 && !connection.reply.status; i++) {
        const char *part = body;
        body += sizes[i];
        if (sizes[i] || i == 0 || i == 3)
            server.on_request(server.user, &connection, path, method, "HTTP/1.1", part, &sizes[i],
                              &state);
    }
    if (connection.suspended) {
        while (sem_wait(&connection.resumed) != 0) {
        }
        server.on_request(server.user, &connection, path, method, "HTTP/1.1", body, &sizes[3],
                          &state);
    }
    server.on_completed(server.user, &connection, &state, MHD_REQUEST_TERMINATED_COMPLETED_OK);
    return connection.reply;
}
