/* Building the requests of Nacos's v1 and v3 HTTP APIs, and interpreting their responses. */
#include "datasource/nacos/operation.h"

#include "base/error.h"
#include "document/json_text.h"

#define LISTEN_HEADER "Long-Pulling-Timeout: 30000"
#define LISTEN_TIMEOUT_MS 45000
#define CODE_NOT_FOUND 20004
#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.~+/="

/* A server holds documents of up to 10 MiB by default, and the v3 API wraps them in JSON. */
#define MAX_RESPONSE_SIZE ((size_t)16 << 20)

/* jansson allocates about a hundred bytes for each value, and Nacos sends few. */
#define MAX_REPLY_VALUES 10000

/* Matches no content, so a publish succeeds only if the document does not exist. */
#define ABSENT_MD5 "00000000000000000000000000000000"

/* Indexes into a response's saved_headers. */
enum { HEADER_MD5, HEADER_TYPE };

enum outcome { SUCCEEDED, REJECTED, RETRY, SERVER_FAILED };

/* Indexed by request type, and then by is_v3. */
static const char *const api_paths[][2] = {
    [SEN_NACOS_GET] = { "/v1/cs/configs?", "/v3/client/cs/config?" },
    [SEN_NACOS_LISTEN] = { "/v1/cs/configs/listener" },
    [SEN_NACOS_PUBLISH] = { "/v1/cs/configs", "/v3/admin/cs/config" },
    [SEN_NACOS_VERSION] = { "/v1/console/server/state", "/v1/console/server/state" },
    [SEN_NACOS_LOGIN] = { "/v1/auth/users/login", "/v3/auth/user/login" },
};

static void append_parameters(const struct sen_nacos_operation *operation,
                              struct sen_buffer *parameters)
{
    const sen_nacos_config_t *config = &operation->client->config;
    char text[600];

    if (operation->request_type == SEN_NACOS_VERSION)
        return;
    if (operation->request_type == SEN_NACOS_LOGIN) {
        sen_http_append_escaped(parameters, "username=", config->username);
        sen_http_append_escaped(parameters, "&password=", config->password);
        return;
    }
    if (operation->request_type == SEN_NACOS_LISTEN) {
        sen_buffer_append_string(parameters, "Listening-Configs=");
        sen_buffer_append_string(parameters, operation->payload);
    } else {
        snprintf(text, sizeof text, "dataId=%s&%s=%s", operation->data_id,
                 operation->is_v3 ? "groupName" : "group", config->group);
        sen_buffer_append_string(parameters, text);
    }
    if (config->namespace_id[0]) {
        sen_buffer_append_string(parameters, operation->is_v3 ? "&namespaceId=" : "&tenant=");
        sen_buffer_append_string(parameters, config->namespace_id);
    }
    if (operation->request_type == SEN_NACOS_PUBLISH) {
        sen_buffer_append_string(parameters, operation->is_yaml ? "&type=yaml" : "&type=json");
        sen_http_append_escaped(parameters, "&content=", operation->payload);
    }
}

/* Returns false if memory ran out. */
static bool send_request(const struct sen_nacos_operation *operation)
{
    const sen_nacos_config_t *config = &operation->client->config;
    const enum sen_nacos_request_type type = operation->request_type;
    struct sen_buffer url = { 0 };
    struct sen_buffer form = { 0 };
    char cas_header[48];

    sen_buffer_append_string(&url, operation->server);
    sen_buffer_append_string(&url, api_paths[type][operation->is_v3]);
    append_parameters(operation, type == SEN_NACOS_GET ? &url : &form);

    struct sen_http_client_request request = {
        .url = url.data,
        .body = form.data,
        .headers = { type == SEN_NACOS_LOGIN ? nullptr : operation->client->authorization },
        .saved_headers = { [HEADER_MD5] = "Content-MD5:", [HEADER_TYPE] = "Config-Type:" },
        .ca_file = config->ca_file,
        .cert_file = config->cert_file,
        .key_file = config->key_file,
        .timeout_ms = type == SEN_NACOS_LISTEN ? LISTEN_TIMEOUT_MS : config->timeout_ms,
        .connect_timeout_ms = config->timeout_ms,
        .max_body_size = MAX_RESPONSE_SIZE,
    };
    if (type == SEN_NACOS_LISTEN) {
        request.headers[1] = LISTEN_HEADER;
    } else if (type == SEN_NACOS_PUBLISH && operation->base_md5) {
        snprintf(cas_header, sizeof cas_header, "casMd5: %s",
                 operation->base_md5[0] ? operation->base_md5 : ABSENT_MD5);
        request.headers[1] = cas_header;
    }
    const bool has_started =
        !url.failed && !form.failed && sen_http_client_start(operation->http, &request);
    free(url.data);
    free(form.data);
    return has_started;
}

static const char *get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static bool parse_token(struct sen_nacos_operation *operation)
{
    struct sen_nacos_client *client = operation->client;
    const char *token = get_string(operation->reply, "accessToken");
    const json_int_t ttl_s = json_integer_value(json_object_get(operation->reply, "tokenTtl"));

    if (!token || !token[0] || token[strspn(token, TOKEN_CHARACTERS)])
        return false;
    sen_nacos_client_drop_token(client);
    if (asprintf(&client->authorization, "Authorization: Bearer %s", token) < 0)
        client->authorization = nullptr;
    /* The token is renewed after 90% of its lifetime. */
    client->renew_at_ms = sen_task_now_ms() + (ttl_s > 0 && ttl_s < INT32_MAX ? ttl_s : 60) * 900;
    operation->has_logged_in = true;
    return client->authorization != nullptr;
}

static bool parse_document(struct sen_nacos_operation *operation,
                           const struct sen_http_client_response *response)
{
    const char *md5 = response->saved_headers[HEADER_MD5];
    const char *type = response->saved_headers[HEADER_TYPE];

    if (operation->is_v3) {
        if (json_integer_value(json_object_get(operation->reply, "code")) == CODE_NOT_FOUND)
            return true;
        const json_t *data = json_object_get(operation->reply, "data");
        md5 = get_string(data, "md5");
        type = get_string(data, "contentType");
        operation->text = get_string(data, "content");
        operation->length = json_string_length(json_object_get(data, "content"));
        operation->is_yaml = type && (strcmp(type, "yaml") == 0 || strcmp(type, "yml") == 0);
    } else {
        if (response->status == 404 && strstr(response->body.data, "config data not exist"))
            return true;
        operation->text = response->body.data;
        operation->length = response->body.size;
        operation->is_yaml = curl_strnequal(type, "yaml", 4) || curl_strnequal(type, "yml", 3);
    }
    /* A response without a digest comes from a proxy or a login page. */
    if (response->status != 200 || !operation->text || !md5 ||
        strspn(md5, "0123456789abcdef") != 32)
        return false;
    memcpy(operation->md5, md5, 32);
    return true;
}

/* Returns whether the request succeeded. */
static bool parse_result(struct sen_nacos_operation *operation,
                         const struct sen_http_client_response *response)
{
    const json_t *reply = operation->reply;

    switch (operation->request_type) {
    case SEN_NACOS_GET:
        return parse_document(operation, response);
    case SEN_NACOS_LISTEN:
        operation->text = response->body.data;
        return response->status == 200;
    case SEN_NACOS_PUBLISH:
        return response->status == 200 &&
               json_is_true(operation->is_v3 ? json_object_get(reply, "data") : reply);
    case SEN_NACOS_VERSION:
        operation->text = get_string(reply, "version");
        return operation->text || response->status == 404 || response->status == 410;
    case SEN_NACOS_LOGIN:
        return response->status == 200 && parse_token(operation);
    }
    return false;
}

static bool contains_secret(const struct sen_nacos_client *client, const char *text)
{
    return (client->config.password[0] && strstr(text, client->config.password)) ||
           (client->authorization && strstr(text, strrchr(client->authorization, ' ') + 1));
}

/* Fills in `error` for an HTTP response that is neither a success nor a reason to retry. */
static enum outcome describe_failure(const struct sen_nacos_operation *operation, long status,
                                     const char *body, sen_error_t *error)
{
    const bool is_publish = operation->request_type == SEN_NACOS_PUBLISH;
    const char *data_id = operation->data_id ? operation->data_id : "";

    /* Nacos 2.x reports a failed comparison in text, and the v1 API of 3.0 as a bare false. */
    if (status == 409 || (is_publish && status == 500 &&
                          (strstr(body, "Cas publish fail") || json_is_false(operation->reply)))) {
        sen_error_set(error, SEN_ERROR_CONFLICT, "%s: %s: keeps changing", operation->server,
                      data_id);
        return REJECTED;
    }
    /* The servlet container drops an oversized form, and Nacos reports its first field missing. */
    if (is_publish && (status == 413 || (strstr(body, "dataId") && strstr(body, "equired")))) {
        sen_error_set(error, SEN_ERROR_LIMIT,
                      "%s: %s: too large for the server, which by default takes forms of 2 MB",
                      operation->server, data_id);
        return REJECTED;
    }

    const char *reason = get_string(operation->reply, "data");
    reason = reason ? reason : get_string(operation->reply, "message");
    reason = reason ? reason : body;
    if (operation->request_type == SEN_NACOS_LOGIN)
        reason = "the login failed; check the user and the password";
    else if (status == 404)
        reason = "there is no Nacos API here; check the path";
    else if (contains_secret(operation->client, reason))
        reason = "the reply quotes a secret";
    sen_error_set(error, SEN_ERROR_IO, "%s: %s%sHTTP %ld: %.200s", operation->server, data_id,
                  data_id[0] ? ": " : "", status, reason);

    /* Every server would reject a bad request or bad credentials. A publish that failed with any
     * status but 503 may have been stored, and must not be repeated. */
    const bool is_client_error = status == 400 || status == 401 || status == 403;
    return is_client_error || (is_publish && status != 503) ? REJECTED : SERVER_FAILED;
}

static enum outcome handle_response(struct sen_nacos_operation *operation, sen_error_t *error)
{
    const struct sen_http_client_response *response = &operation->http->response;
    const struct sen_buffer *body = &response->body;
    const enum sen_nacos_request_type type = operation->request_type;
    const long status = response->status;

    if (response->result != CURLE_OK) {
        sen_error_set(error, SEN_ERROR_IO, "%s: %s", operation->server, response->error_message);
        return type == SEN_NACOS_PUBLISH && response->was_sent ? REJECTED : SERVER_FAILED;
    }

    const bool is_raw_document = !operation->is_v3 && type == SEN_NACOS_GET && status == 200;
    if (!is_raw_document && sen_json_count_values(body->data, body->size) <= MAX_REPLY_VALUES)
        operation->reply =
            sen_json_parse(body->data, body->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, nullptr);
    if (parse_result(operation, response))
        return type == SEN_NACOS_LOGIN ? RETRY : SUCCEEDED;

    if (!operation->is_v3 && (status == 404 || status == 410)) {
        operation->client->is_v3 = true;
        return RETRY;
    }
    if ((status == 401 || status == 403) && operation->client->config.username &&
        type != SEN_NACOS_LOGIN && !operation->has_logged_in) {
        sen_nacos_client_drop_token(operation->client);
        return RETRY;
    }
    return describe_failure(operation, status, body->data, error);
}

void sen_nacos_clear_result(struct sen_nacos_operation *operation)
{
    json_decref(operation->reply);
    operation->reply = nullptr;
    operation->text = nullptr;
    operation->length = 0;
}

/* Selects the next server. Returns false if this operation has tried them all. */
static bool fail_over(struct sen_nacos_operation *operation)
{
    struct sen_nacos_client *client = operation->client;

    client->server_index = (operation->server_index + 1) % client->server_count;
    client->is_v3 = false; /* the next server, or a restarted one, may run another version */
    operation->has_logged_in = false;
    return ++operation->failed_server_count < client->server_count;
}

enum sen_nacos_progress sen_nacos_poll_operation(struct sen_nacos_operation *operation,
                                                 sen_wait_t *wait, sen_error_t *error)
{
    const struct sen_nacos_client *client = operation->client;

    for (;;) {
        if (!operation->http->transfer) {
            sen_nacos_clear_result(operation);
            if (client->is_v3 && operation->type == SEN_NACOS_LISTEN)
                return SEN_NACOS_DONE;
            const bool has_token = client->authorization && sen_task_now_ms() < client->renew_at_ms;
            const bool needs_login =
                client->config.username && !operation->has_logged_in && !has_token;
            operation->request_type = needs_login ? SEN_NACOS_LOGIN : operation->type;
            operation->server_index = client->server_index;
            operation->server = client->servers[client->server_index];
            operation->is_v3 = client->is_v3;
            if (!send_request(operation)) {
                sen_set_out_of_memory(error);
                return SEN_NACOS_FAILED;
            }
        }
        if (!sen_http_client_poll(operation->http, wait))
            return SEN_NACOS_PENDING;

        const enum outcome outcome = handle_response(operation, error);
        if (outcome == SUCCEEDED)
            return SEN_NACOS_DONE;
        if (outcome == REJECTED || (outcome == SERVER_FAILED && !fail_over(operation)))
            return SEN_NACOS_FAILED;
    }
}

int sen_nacos_run_operation(struct sen_nacos_operation *operation, sen_error_t *error)
{
    for (;;) {
        sen_wait_t wait = { .timeout_ms = -1 };
        const enum sen_nacos_progress progress = sen_nacos_poll_operation(operation, &wait, error);
        if (progress != SEN_NACOS_PENDING)
            return progress == SEN_NACOS_DONE ? 0 : -1;
        sen_wait_block(&wait);
    }
}
