/* One connection to a Redis server: command queues, login, TLS and reply limits. */
#include "io/redis/connection.h"

#include "base/error.h"
#include "io/redis/connector.h"

#include <sentinel/rules.h>

#include <openssl/err.h>

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MAX_REPLY_SIZE (SEN_DOCUMENT_MAX + 65536)
#define CHUNK_SIZE 16384

/* hiredis allocates about 70 bytes for each value. CLUSTER SLOTS returns far fewer values. */
#define MAX_REPLY_VALUES 1000000

#if HIREDIS_MAJOR >= 1
typedef size_t element_count_t;
#else
typedef int element_count_t;
#endif

struct sen_redis_connection {
    struct sen_redis_address address;
    struct sen_redis_connector connector;
    redisReader *reader;
    redisReplyObjectFunctions reader_functions; /* hiredis's defaults, except createArray */
    void *(*default_create_array)(const redisReadTask *task, element_count_t element_count);
    SSL *ssl;

    /* Commands are sent only after the login succeeds, or they could run in the wrong database. */
    BIO *login_queue;
    BIO *command_queue;
    char chunk[CHUNK_SIZE]; /* the bytes from chunk_start to chunk_end are still to be sent */
    size_t chunk_start, chunk_end;

    bool is_out_of_memory; /* a command could not be queued */
    bool is_login_rejected;
    size_t pending_login_replies;
    size_t pending_replies;               /* including pending_login_replies */
    size_t reply_size, reply_value_count; /* of the reply that is being read */
    int64_t timeout_ms;
    int64_t deadline_ms;
};

static int set_io_error(const struct sen_redis_connection *connection, sen_error_t *error,
                        const char *reason)
{
    return sen_error_set(error, SEN_ERROR_IO, "%s: %s", connection->address.label, reason);
}

/* After a failed send() or recv(), returns 0 if the call would have blocked, or else -1. */
static int check_socket_error(const struct sen_redis_connection *connection, sen_error_t *error)
{
    if (errno == EAGAIN)
        return 0;
    return sen_error_set(error, SEN_ERROR_IO, "%s: %m", connection->address.label);
}

static void extend_deadline(struct sen_redis_connection *connection)
{
    connection->deadline_ms = sen_task_now_ms() + connection->timeout_ms;
}

void sen_redis_queue_command(struct sen_redis_connection *connection, const char *format, ...)
{
    char *command = nullptr;
    va_list args;

    va_start(args);
    const int length = redisvFormatCommand(&command, format, args);
    va_end(args);
    if (length < 0 || BIO_write(connection->command_queue, command, length) != length)
        connection->is_out_of_memory = true;
    redisFreeCommand(command);
    if (connection->pending_replies++ == 0)
        extend_deadline(connection);
}

static bool queue_login(struct sen_redis_connection *connection)
{
    const struct sen_redis_address *address = &connection->address;

    connection->command_queue = BIO_new(BIO_s_mem());
    if (!connection->command_queue)
        return false;
    if (address->user[0])
        sen_redis_queue_command(connection, "AUTH %s %s", address->user, address->password);
    else if (address->password[0])
        sen_redis_queue_command(connection, "AUTH %s", address->password);
    if (address->db[0])
        sen_redis_queue_command(connection, "SELECT %s", address->db);

    connection->pending_login_replies = connection->pending_replies;
    connection->login_queue = connection->command_queue;
    connection->command_queue = BIO_new(BIO_s_mem());
    return connection->command_queue != nullptr;
}

/* OpenSSL gets memory BIOs, so that every write to the socket can use MSG_NOSIGNAL. */
static bool start_tls(struct sen_redis_connection *connection)
{
    struct sen_redis_address *address = &connection->address;
    char *name = address->tls_name[0] ? address->tls_name : address->host;
    SSL *ssl = connection->ssl = SSL_new(address->tls);

    if (!ssl)
        return false;
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl);
    return SSL_get_rbio(ssl) && SSL_get_wbio(ssl) &&
           (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name) == 1 ||
            (SSL_set1_host(ssl, name) == 1 && SSL_set_tlsext_host_name(ssl, name)));
}

static void *create_bounded_array(const redisReadTask *task, element_count_t element_count)
{
    struct sen_redis_connection *connection = task->privdata;

    connection->reply_value_count += (size_t)element_count;
    if (connection->reply_value_count > MAX_REPLY_VALUES)
        return nullptr;
    return connection->default_create_array(task, element_count);
}

static bool create_reader(struct sen_redis_connection *connection)
{
    redisReader *reader = connection->reader = redisReaderCreate();

    if (!reader)
        return false;
    connection->default_create_array = reader->fn->createArray;
    connection->reader_functions = *reader->fn;
    connection->reader_functions.createArray = create_bounded_array;
    reader->fn = &connection->reader_functions;
    reader->privdata = connection;
    return true;
}

struct sen_redis_connection *sen_redis_open_connection(const struct sen_redis_address *address,
                                                       const char *endpoint, int64_t timeout_ms,
                                                       sen_error_t *error)
{
    struct sen_redis_connection *connection = calloc(1, sizeof *connection);

    if (!connection) {
        sen_set_out_of_memory(error);
        return nullptr;
    }
    connection->address = *address;
    connection->connector.fd = -1;
    connection->timeout_ms = timeout_ms;
    if (endpoint[0] && !sen_redis_address_set_endpoint(&connection->address, endpoint))
        set_io_error(connection, error, "the server returned a malformed address");
    else if (create_reader(connection) && queue_login(connection) &&
             (!address->tls || start_tls(connection)))
        return connection;
    else
        sen_set_out_of_memory(error);
    sen_redis_close_connection(connection);
    return nullptr;
}

void sen_redis_close_connection(struct sen_redis_connection *connection)
{
    if (!connection)
        return;
    sen_redis_connector_close(&connection->connector);
    if (connection->reader)
        redisReaderFree(connection->reader);
    SSL_free(connection->ssl);
    BIO_free(connection->login_queue);
    BIO_free(connection->command_queue);
    OPENSSL_cleanse(connection, sizeof *connection);
    free(connection);
}

/* After an OpenSSL call returned `result` <= 0, returns 0 if it only needs more input, or -1. */
static int check_tls_error(const struct sen_redis_connection *connection, int result,
                           sen_error_t *error)
{
    const int code = SSL_get_error(connection->ssl, result);
    const long verify_result = SSL_get_verify_result(connection->ssl);
    const char *reason = verify_result == X509_V_OK ? ERR_reason_error_string(ERR_peek_error())
                                                    : X509_verify_cert_error_string(verify_result);

    ERR_clear_error();
    if (code == SSL_ERROR_WANT_READ)
        return 0;
    return sen_error_set(error, SEN_ERROR_IO, "%s: TLS: %s", connection->address.label,
                         reason ? reason : "the server closed the connection");
}

/* Refills `chunk` with the next bytes to send, if there are any. */
static int fill_chunk(struct sen_redis_connection *connection, sen_error_t *error)
{
    BIO *source =
        connection->pending_login_replies > 0 ? connection->login_queue : connection->command_queue;

    if (connection->ssl) {
        ERR_clear_error();
        int result = SSL_do_handshake(connection->ssl);
        const int length = result == 1 ? BIO_read(source, connection->chunk, CHUNK_SIZE) : 0;
        if (length > 0)
            result = SSL_write(connection->ssl, connection->chunk, length);
        if (result <= 0 && check_tls_error(connection, result, error) != 0)
            return -1;
        source = SSL_get_wbio(connection->ssl);
    }
    const int length = BIO_read(source, connection->chunk, CHUNK_SIZE);
    connection->chunk_start = 0;
    connection->chunk_end = length > 0 ? (size_t)length : 0;
    return 0;
}

static int flush_output(struct sen_redis_connection *connection, sen_error_t *error)
{
    for (;;) {
        if (connection->chunk_start == connection->chunk_end && fill_chunk(connection, error) != 0)
            return -1;
        if (connection->chunk_start == connection->chunk_end)
            return 0;
        ssize_t sent = send(connection->connector.fd, connection->chunk + connection->chunk_start,
                            connection->chunk_end - connection->chunk_start, MSG_NOSIGNAL);
        if (sent < 0)
            return check_socket_error(connection, error);
        connection->chunk_start += (size_t)sent;
        /* The kernel buffers a short command even if the server is dead, so that is no progress. */
        if (connection->chunk_end == CHUNK_SIZE)
            extend_deadline(connection);
    }
}

/* Returns 1, or -1 on failure. */
static int feed_reader(struct sen_redis_connection *connection, const char *bytes, size_t size,
                       sen_error_t *error)
{
    connection->reply_size += size;
    if (connection->reply_size > MAX_REPLY_SIZE)
        return sen_error_set(error, SEN_ERROR_LIMIT, "%s: a reply is over %zu MiB",
                             connection->address.label, MAX_REPLY_SIZE >> 20);
    if (redisReaderFeed(connection->reader, bytes, size) != REDIS_OK)
        return sen_set_out_of_memory(error);
    return 1;
}

/* Returns 1 if bytes were received, 0 if none are available, or -1. */
static int receive_input(struct sen_redis_connection *connection, sen_error_t *error)
{
    char bytes[CHUNK_SIZE];

    const ssize_t size = recv(connection->connector.fd, bytes, sizeof bytes, 0);
    if (size < 0)
        return check_socket_error(connection, error);
    if (size == 0)
        return set_io_error(connection, error, "the server closed the connection");
    extend_deadline(connection);
    if (!connection->ssl)
        return feed_reader(connection, bytes, (size_t)size, error);

    if (BIO_write(SSL_get_rbio(connection->ssl), bytes, (int)size) != size)
        return sen_set_out_of_memory(error);
    for (;;) {
        ERR_clear_error();
        const int length = SSL_read(connection->ssl, bytes, sizeof bytes);
        if (length <= 0)
            return check_tls_error(connection, length, error) == 0 ? 1 : -1;
        if (feed_reader(connection, bytes, (size_t)length, error) < 0)
            return -1;
    }
}

bool sen_redis_is_auth_failure(const struct sen_redis_connection *connection)
{
    return connection->is_login_rejected ||
           (connection->ssl && SSL_get_verify_result(connection->ssl) != X509_V_OK);
}

bool sen_redis_is_message(const redisReply *reply)
{
    return reply->type == REDIS_REPLY_ARRAY && reply->elements == 3 &&
           reply->element[0]->type == REDIS_REPLY_STRING &&
           strcmp(reply->element[0]->str, "message") == 0;
}

/* `error` never quotes `reply`, because a server may echo the password in it. */
static int check_login_reply(struct sen_redis_connection *connection, const redisReply *reply,
                             sen_error_t *error)
{
    const bool is_select = --connection->pending_login_replies == 0 && connection->address.db[0];

    if (reply->type != REDIS_REPLY_ERROR)
        return 0;
    /* A server that is only at maxclients, or busy with a script, also fails the login. */
    connection->is_login_rejected =
        !sen_redis_has_error_prefix(reply, "ERR max") && !sen_redis_has_error_prefix(reply, "BUSY");
    if (is_select && !sen_redis_has_error_prefix(reply, "NOAUTH"))
        return set_io_error(connection, error, "the server rejected the database number");
    return set_io_error(connection, error, "the server rejected the user or password");
}

/* Returns 1 if a reply was complete, 0 if none was, or -1. A login reply does not set `*reply`. */
static int parse_reply(struct sen_redis_connection *connection, redisReply **reply,
                       sen_error_t *error)
{
    void *parsed = nullptr;

    if (redisReaderGetReply(connection->reader, &parsed) != REDIS_OK) {
        if (connection->reply_value_count > MAX_REPLY_VALUES)
            return sen_error_set(error, SEN_ERROR_LIMIT, "%s: a reply has more than %d values",
                                 connection->address.label, MAX_REPLY_VALUES);
        if (connection->reader->err == REDIS_ERR_OOM)
            return sen_set_out_of_memory(error);
        return set_io_error(connection, error, "the reply is not in the Redis protocol");
    }
    if (!parsed)
        return 0;
    connection->reply_size = connection->reply_value_count = 0;
    if (connection->pending_replies > 0 && !sen_redis_is_message(parsed))
        connection->pending_replies--;
    if (connection->pending_login_replies == 0) {
        *reply = parsed;
        return 1;
    }
    const int status = check_login_reply(connection, parsed, error);
    freeReplyObject(parsed);
    return status == 0 ? 1 : -1;
}

int sen_redis_poll_reply(struct sen_redis_connection *connection, redisReply **reply,
                         sen_error_t *error)
{
    *reply = nullptr;
    if (connection->is_out_of_memory)
        return sen_set_out_of_memory(error);
    if (sen_redis_connector_advance(&connection->connector, &connection->address, error) != 0)
        return -1;

    const bool is_connected = connection->connector.is_connected;
    for (int progress = is_connected; progress && !*reply;) {
        progress = parse_reply(connection, reply, error);
        if (progress == 0)
            progress = flush_output(connection, error) == 0 ? receive_input(connection, error) : -1;
        if (progress < 0)
            return -1;
    }
    if (!*reply && connection->pending_replies > 0 && sen_task_now_ms() >= connection->deadline_ms)
        return set_io_error(connection, error, is_connected ? "timed out" : "timed out connecting");
    return 0;
}

void sen_redis_add_wait(const struct sen_redis_connection *connection, sen_wait_t *wait)
{
    if (connection->connector.is_connected)
        sen_wait_for_fd(wait, connection->connector.fd, true,
                        connection->chunk_start < connection->chunk_end);
    else
        sen_redis_connector_add_wait(&connection->connector, wait);
    if (connection->pending_replies > 0)
        sen_wait_at_most(wait, connection->deadline_ms - sen_task_now_ms());
}

redisReply *sen_redis_await_reply(struct sen_redis_connection *connection, sen_error_t *error)
{
    redisReply *reply = nullptr;

    while (sen_redis_poll_reply(connection, &reply, error) == 0 && !reply) {
        sen_wait_t wait = { .timeout_ms = -1 };
        sen_redis_add_wait(connection, &wait);
        sen_wait_block(&wait);
    }
    return reply;
}
