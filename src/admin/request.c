/* Decoding a request's parameters and body, and building its reply. */
#include "admin/request.h"

#include <sentinel/engine.h>

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define FORM_TYPE "application/x-www-form-urlencoded"

struct sen_adopted_object {
    struct sen_adopted_object *next;
    json_t *value; /* one of these two is NULL */
    sen_rules_t *rules;
};

void *sen_request_alloc(sen_admin_request_t *request, size_t count, size_t element_size)
{
    void *array = sen_arena_alloc(&request->scratch, count * element_size);

    if (!array)
        sen_set_out_of_memory(&request->error);
    return array;
}

static bool adopt_object(sen_admin_request_t *request, json_t *value, sen_rules_t *rules)
{
    struct sen_adopted_object *object = sen_arena_alloc(&request->scratch, sizeof *object);

    if (!object || (!value && !rules)) {
        json_decref(value);
        sen_rules_free(rules);
        sen_set_out_of_memory(&request->error);
        return false;
    }
    *object = (struct sen_adopted_object){ request->adopted_objects, value, rules };
    request->adopted_objects = object;
    return true;
}

json_t *sen_request_adopt_json(sen_admin_request_t *request, json_t *value)
{
    return adopt_object(request, value, nullptr) ? value : nullptr;
}

const sen_rules_t *sen_request_adopt_rules(sen_admin_request_t *request, sen_rules_t *rules)
{
    return rules && adopt_object(request, nullptr, rules) ? rules : nullptr;
}

int sen_request_parse_parameters(sen_admin_request_t *request)
{
    const char *type = sen_http_get_header(&request->http, "Content-Type");
    const bool has_form =
        !request->is_rest && (!type || strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) == 0);

    if (!sen_http_parse_parameters(&request->http, has_form ? request->http.body : SEN_EMPTY_ARG,
                                   &request->parameters))
        return sen_set_out_of_memory(&request->error);
    for (size_t i = 0; i < request->parameters.count; i++) {
        if (i == SEN_HTTP_MAX_PARAMETERS)
            return sen_reject(request, 400, nullptr, "more than %zu parameters", i);
        const struct sen_http_parameter *parameter = &request->parameters.items[i];
        const char *name = parameter->name.data;
        if (strlen(name) != parameter->name.size ||
            strlen(parameter->value.data) != parameter->value.size)
            return sen_reject(request, 400, name, "%s: contains a NUL byte", name);
    }
    return 0;
}

const char *sen_admin_parameter(const sen_admin_request_t *request, const char *name)
{
    for (size_t i = 0; i < request->parameters.count; i++) {
        if (strcmp(request->parameters.items[i].name.data, name) == 0)
            return request->parameters.items[i].value.data;
    }
    return nullptr;
}

sen_arg_t sen_admin_body(const sen_admin_request_t *request)
{
    return request->http.body.data ? request->http.body : SEN_EMPTY_ARG;
}

bool sen_parse_integer(const char *text, int64_t *value)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    *value = strtoll(text, nullptr, 10);
    return errno == 0;
}

int sen_request_get_integer(sen_admin_request_t *request, const char *name, int64_t *value)
{
    const char *text = sen_admin_parameter(request, name);

    if (!text || sen_parse_integer(text, value))
        return 0;
    return sen_reject(request, 400, name, "%s: must be an integer >= 0, got \"%s\"", name, text);
}

int sen_request_parse_json(sen_admin_request_t *request, const char *name, sen_arg_t text)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const size_t skipped_size = strncmp(text.data, byte_order_mark, 3) == 0 ? 3 : 0;
    const char *json = (const char *)text.data + skipped_size;
    const size_t size = text.size - skipped_size;
    json_error_t syntax_error;

    /* A parsed value takes about 100 bytes however short its text is, so count them first. */
    if (sen_json_count_values(json, size) > SEN_MAX_BODY_VALUES)
        return sen_error_set(&request->error, SEN_ERROR_LIMIT, "%s has more than %d values", name,
                             SEN_MAX_BODY_VALUES);
    request->json_body = sen_json_parse(json, size, JSON_REJECT_DUPLICATES, &syntax_error);
    if (request->json_body)
        return 0;
    if (sen_json_is_out_of_memory(&syntax_error))
        return sen_set_out_of_memory(&request->error);
    return sen_error_set(&request->error, SEN_ERROR_INVALID,
                         "%s is not JSON: line %d, column %d: %s", name, syntax_error.line,
                         syntax_error.column, syntax_error.text);
}

int sen_request_parse_body(sen_admin_request_t *request)
{
    return sen_request_parse_json(request, "the body", sen_admin_body(request));
}

void sen_request_log_change(const sen_admin_request_t *request, const char *format, ...)
{
    char peer[INET6_ADDRSTRLEN];
    char change[1024];
    va_list args;

    va_start(args);
    (void)vsnprintf(change, sizeof change, format, args);
    va_end(args);
    sen_log(request->engine, SEN_LOG_INFO, "admin: %s %s", sen_address_format(&request->peer, peer),
            change);
}

struct sen_buffer *sen_reply_begin(sen_admin_request_t *request, const char *content_type)
{
    sen_text_free(&request->http.response);
    request->http.status = 200;
    (void)snprintf(request->content_type, sizeof request->content_type, "%s", content_type);
    return &request->http.response;
}

void sen_admin_reply(sen_admin_request_t *request, unsigned status, const char *content_type,
                     const void *body, size_t size)
{
    sen_buffer_append(sen_reply_begin(request, content_type ? content_type : SEN_CONTENT_TEXT),
                      body, size);
    request->http.status = status >= 200 && status <= 599 ? status : 500;
}

int sen_reply_text(sen_admin_request_t *request, const char *text)
{
    sen_buffer_append_string(sen_reply_begin(request, SEN_CONTENT_TEXT), text);
    return 0;
}

int sen_reply_json(sen_admin_request_t *request, json_t *value)
{
    sen_append_exact_json(sen_reply_begin(request, SEN_CONTENT_JSON), value);
    sen_buffer_append_string(&request->http.response, "\n");
    return 0;
}

static void set_error_reply(sen_admin_request_t *request, unsigned status, const char *code,
                            const char *field, const char *message)
{
    if (request->is_rest) {
        sen_reply_json(request, json_pack("{s:{s:s, s:o, s:o*}}", "error", "code", code, "message",
                                          sen_json_from_string(message), "field",
                                          field && *field ? sen_json_from_string(field) : nullptr));
    } else {
        struct sen_buffer *text = sen_reply_begin(request, SEN_CONTENT_TEXT);
        sen_append_escaped(text, sen_arg_from_string(message), SEN_ESCAPE_PLAIN);
        sen_buffer_append_string(text, "\n");
    }
    request->revision = 0;
    request->http.status = status;
}

int sen_reject(sen_admin_request_t *request, unsigned status, const char *field, const char *format,
               ...)
{
    const char *code = status == 401   ? "unauthorized"
                       : status == 403 ? "forbidden"
                       : status == 404 ? "notFound"
                       : status == 413 ? "limit"
                                       : "invalid";
    char message[1024];
    va_list args;

    va_start(args);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    set_error_reply(request, status, code, field, message);
    return -1;
}

static void reply_with_stored_error(sen_admin_request_t *request)
{
    static const struct {
        unsigned status;
        const char *code;
    } replies[] = {
        [SEN_OK] = { 500, "internal" },
        [SEN_ERROR_INVALID] = { 400, "invalid" },
        [SEN_ERROR_LIMIT] = { 400, "limit" },
        [SEN_ERROR_MEMORY] = { 500, "internal" },
        [SEN_ERROR_IO] = { 503, "store" },
        [SEN_ERROR_NOT_FOUND] = { 404, "notFound" },
        [SEN_ERROR_CONFLICT] = { 409, "conflict" },
        [SEN_ERROR_READ_ONLY] = { 403, "readOnly" },
    };
    const sen_error_t *error = &request->error;
    const size_t i = error->code < sizeof replies / sizeof *replies ? error->code : SEN_OK;

    set_error_reply(request, replies[i].status, replies[i].code, error->field, error->message);
}

void sen_request_finish(sen_admin_request_t *request, int result)
{
    struct sen_http_exchange *http = &request->http;

    json_decref(request->json_body);
    for (struct sen_adopted_object *object = request->adopted_objects; object;
         object = object->next) {
        json_decref(object->value);
        sen_rules_free(object->rules);
    }
    sen_arena_free(&request->scratch);
    if (result != 0 && http->status < 400)
        reply_with_stored_error(request);
    if (http->response.failed) {
        sen_set_out_of_memory(&request->error);
        reply_with_stored_error(request);
    }

    (void)snprintf(request->etag, sizeof request->etag, "\"%" PRIu64 "\"", request->revision);
    const typeof(http->headers) headers = {
        { "Cache-Control", "no-store" },
        { "Cross-Origin-Resource-Policy", "same-origin" },
        { "Content-Security-Policy",
          "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
          "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'" },
        { http->status == 401 ? "WWW-Authenticate" : nullptr, "Bearer" },
        { request->revision != 0 ? "ETag" : nullptr, request->etag },
    };
    memcpy(http->headers, headers, sizeof headers);
    http->content_type = request->content_type;
}
