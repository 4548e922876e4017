/* The HTTP endpoints of envoyproxy/ratelimit, and the rule listing of Sentinel's token server. */
#include "rls/service/endpoints.h"

#include "document/json_arena.h"
#include "document/json_text.h"
#include "rls/service/json_mapping.h"
#include "rls/service/response.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct rls_http_response sen_rls_make_text_response(unsigned status, const char *text)
{
    return (struct rls_http_response){ status, PLAIN_TEXT, strdup(text) };
}

/* Takes ownership of `json`, which may be NULL. */
static struct rls_http_response make_json_response(unsigned status, json_t *json)
{
    char *body = sen_json_print(json, JSON_COMPACT);
    json_decref(json);
    return (struct rls_http_response){ status, "application/json", body };
}

static struct rls_http_response decide_request(struct rls_decision *decision)
{
    sen_rls_advance_decision(decision);
    const struct rls_status status = sen_rls_build_response(decision);
    if (status.code != RLS_STATUS_OK)
        return sen_rls_make_text_response(status.code == RLS_STATUS_RESOURCE_EXHAUSTED ? 413 : 400,
                                          status.message);
    json_t *json = sen_rls_encode_json(&decision->response.base);
    /* json_object_set adds a reference, so json_decref never frees the arena's values. */
    if (decision->metadata && json_object_set(json, "dynamicMetadata", decision->metadata) != 0) {
        json_decref(json);
        json = nullptr;
    }
    return make_json_response(decision->response.overall_code == RLS_OK ? 200 : 429, json);
}

struct body_parser {
    rls_bytes body;
    struct sen_arena *arena;
    const void *request;
    sen_error_t error;
};

/* Runs under the arena's budget, because jansson expands 1 MB of "{}," to about 100 MB. */
static void parse_body(void *user)
{
    struct body_parser *parser = user;
    json_error_t error;
    json_t *json =
        json_loadb(rls_get_chars(parser->body), parser->body.len,
                   JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &error);
    if (json)
        parser->request = sen_rls_decode_json(json, &sen__rate_limit_request__descriptor,
                                              parser->arena, &parser->error);
    else
        sen_error_set(&parser->error, SEN_ERROR_INVALID, "line %d: invalid JSON: %s", error.line,
                      error.text);
}

static struct rls_http_response handle_json_request(struct rls_service *service, rls_bytes body)
{
    struct sen_arena_budget budget = { .max_bytes = RLS_MAX_CALL_MEMORY,
                                       .parent = &service->budget };
    alignas(SEN_ARENA_ALIGNMENT) uint8_t buffer[8192];
    struct sen_arena arena = sen_arena_from_buffer(buffer, sizeof buffer, &budget);
    struct body_parser parser = { .body = body, .arena = &arena };
    sen_json_run_in_arena(&arena, parse_body, &parser);

    struct rls_decision decision = { .service = service,
                                     .rules = sen_rls_acquire_rules(service),
                                     .arena = &arena,
                                     .request = parser.request };
    struct rls_http_response response =
        parser.request        ? decide_request(&decision)
        : arena.out_of_memory ? sen_rls_make_text_response(413, RLS_OUT_OF_MEMORY.message)
                              : sen_rls_make_text_response(400, parser.error.message);
    sen_rls_decision_free(&decision);
    sen_arena_free(&arena);
    return response;
}

static struct rls_http_response check_health(struct rls_service *service, rls_bytes)
{
    return service->is_healthy ? sen_rls_make_text_response(200, "OK")
                               : sen_rls_make_text_response(500, "NOT_SERVING");
}

/* Returns the next node after `node` whose rule comes from a file, or NULL. */
static const struct rls_node *get_next_rule_node(const struct rls_node *node)
{
    do
        node = node->next;
    while (node && (!node->rule || node->depth == 0));
    return node;
}

static struct rls_http_response list_rules(struct rls_service *service, rls_bytes)
{
    struct sen_buffer body = { 0 };
    struct rls_rule_tree *rules = sen_rls_acquire_rules(service);
    for (const struct rls_node *node = &rules->root; (node = get_next_rule_node(node));) {
        const struct rls_rule *rule = node->rule;
        const rls_bytes name = sen_rls_get_rule_name(rule);
        char line[SEN_NAME_MAX + 128];
        (void)snprintf(line, sizeof line,
                       "%.*s: unit=%s requests_per_unit=%.15g, shadow_mode: %s, quota_mode: %s\n",
                       (int)name.len, rls_get_chars(name), rls_get_unit_name(rule->unit),
                       rule->count, rule->shadow_mode ? "true" : "false",
                       rule->quota_mode ? "true" : "false");
        sen_buffer_append_string(&body, line);
    }
    sen_rls_release_rules(rules);
    return (struct rls_http_response){ 200, PLAIN_TEXT, sen_buffer_detach(&body) };
}

const struct rls_endpoint sen_rls_endpoints[RLS_ENDPOINT_COUNT] = {
    { "json", "ShouldRateLimit, with the request as a JSON body", handle_json_request },
    { "healthcheck", "200 while the server accepts calls", check_health },
    { "rlconfig", "the active rate limits", list_rules },
};

/* The resource is "domain|key|value|key|value". `id` only numbers the list. */
static json_t *make_flow_rule(const struct rls_node *const *path, const struct rls_rule *rule,
                              size_t id)
{
    struct sen_buffer resource = { 0 };
    sen_buffer_append_string(&resource, rls_get_chars(path[0]->key));
    for (size_t i = 1; i <= rule->node->depth; i++) {
        sen_buffer_append_string(&resource, "|");
        sen_buffer_append_string(&resource, rls_get_chars(path[i]->key));
        sen_buffer_append_string(&resource, "|");
        sen_buffer_append_string(&resource, rls_get_chars(path[i]->value));
    }
    json_t *json = json_pack(
        "{ss sf si ss si si sb sb s{sI si si sI sb}}", "resource",
        resource.failed ? nullptr : resource.data, "count", rule->count, "grade", 1, "limitApp",
        "default", "strategy", 0, "controlBehavior", 0, "shadow", rule->shadow_mode, "clusterMode",
        true, "clusterConfig", "flowId", (json_int_t)id, "thresholdType", 1, "sampleCount", 1,
        "windowIntervalMs", (json_int_t)rls_get_unit_seconds(rule->unit) * 1000,
        "fallbackToLocalWhenFail", false);
    free(resource.data);
    return json;
}

struct rls_http_response sen_rls_list_flow_rules(struct rls_service *service, const char *domain)
{
    json_t *list = json_array();
    struct rls_rule_tree *rules = sen_rls_acquire_rules(service);
    size_t id = 0;
    for (const struct rls_node *node = &rules->root; list && (node = get_next_rule_node(node));) {
        const struct rls_node *path[RLS_MAX_DEPTH + 1];
        sen_rls_get_node_path(node, path);
        id++;
        if (node->rule->unlimited || (domain && !rls_equals_string(path[0]->key, domain)))
            continue;
        if (json_array_append_new(list, make_flow_rule(path, node->rule, id)) != 0) {
            json_decref(list);
            list = nullptr;
        }
    }
    sen_rls_release_rules(rules);
    return make_json_response(200, list);
}
