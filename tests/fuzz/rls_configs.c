/*
 * The rule files of sentinel-rls, separated by lines of ###. If they are valid, the rules are
 * listed and a request is sent for each. The text after a line of === is a body for /json.
 */
#include "fuzz.h"
#include "rls.h"
#include "rls/service/endpoints.h"

#define MAX_FILES 3
#define MAX_REQUESTED_RULES 16

static void require_response(struct rls_http_response response)
{
    require(response.body && response.status < 500);
    free(response.body);
}

static void send_request_for_node(struct rls_service *service, const struct rls_node *node)
{
    const struct rls_node *path[RLS_MAX_DEPTH + 1];
    json_t *entries = json_array();

    sen_rls_get_node_path(node, path);
    for (size_t i = 1; i <= node->depth; i++)
        json_array_append_new(entries, json_pack("{ssss}", "key", rls_get_chars(path[i]->key),
                                                 "value", rls_get_chars(path[i]->value)));
    json_t *request = json_pack("{sss[{so}]}", "domain", rls_get_chars(path[0]->key), "descriptors",
                                "entries", entries);
    char *body = json_dumps(request, 0);
    require(body);
    for (int i = 0; i < 2; i++)
        require_response(sen_rls_endpoints[0].handle_request(service, rls_make_bytes(body)));
    free(body);
    json_decref(request);
}

static void exercise_service(struct rls_service *service, const char *body)
{
    const struct rls_node *node = service->rules->root.next;

    for (size_t i = 0; node && i < MAX_REQUESTED_RULES; i++, node = node->next)
        send_request_for_node(service, node);
    sen_rls_reload_rules(service);
    for (size_t i = 0; i < RLS_ENDPOINT_COUNT; i++)
        require_response(sen_rls_endpoints[i].handle_request(service, rls_make_bytes(body)));
    require_response(sen_rls_list_flow_rules(service, nullptr));
    char *metrics = sen_metrics_text(service->engine, sen_rls_collect_metrics, service, nullptr);
    require(metrics && service->event_counts[RLS_LOAD_FAILED] == 0);
    free(metrics);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[MAX_FILES] = { "a.yaml", "b", "c.json" };
    static struct rls_service service;
    sen_file_t files[MAX_FILES];
    size_t count = 0;
    char *text = strndup((const char *)data, size);
    char *body = text;

    require(text);
    for (char *rest = split_text(&body, "\n===\n"); rest && count < MAX_FILES; count++) {
        const char *file = split_text(&rest, "\n###\n");
        files[count] = (sen_file_t){ paths[count], file, strlen(file) };
    }
    if (open_service(&service, files, count))
        exercise_service(&service, body);
    close_service(&service);
    free(text);
    return 0;
}
