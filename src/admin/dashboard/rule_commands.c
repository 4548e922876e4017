/* The commands with which Sentinel's dashboard lists and pushes rules. */
#include "admin/active_rules.h"
#include "admin/dashboard/dashboard_rule.h"
#include "admin/dashboard/push.h"
#include "admin/handlers.h"
#include "admin/rule_json.h"
#include "admin/state.h"

#include <sentinel/engine.h>

/* Returns SEN_KIND_ANY after rejecting the request. Param rules have commands of their own. */
static sen_kind_t parse_kind(sen_admin_request_t *request)
{
    if (strstr(request->route->path, "ParamFlowRules"))
        return SEN_KIND_PARAM;
    const char *type = sen_admin_parameter(request, "type");
    const sen_kind_t kind = type ? sen_kind_named(type) : SEN_KIND_ANY;

    if (kind == SEN_KIND_ANY)
        sen_reject(request, 400, "type", "invalid type: must be %s", sen_list_kind_names().text);
    return kind;
}

int sen_command_get_rules(sen_admin_request_t *request)
{
    const sen_kind_t kind = parse_kind(request);
    if (kind == SEN_KIND_ANY)
        return -1;
    const sen_rules_t *active = sen_request_get_active_list(request);
    const json_t *rules = active ? sen_rules_to_json(request, active, kind) : nullptr;
    if (!rules)
        return -1;

    json_t *listing = json_array();
    for (size_t i = 0; listing && i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        json_auto_t *rows = sen_dashboard_rules_create(kind, rule);
        if (!rows)
            sen_json_push(&listing, nullptr);
        for (size_t j = 0; j < json_array_size(rows); j++)
            sen_json_push(&listing, sen_dashboard_rule_expand(kind, rule, json_array_get(rows, j)));
    }
    sen_client_revisions_set(&request->admin->client_revisions, request, kind,
                             sen_get_list_revision(active, kind));
    return sen_reply_json(request, listing);
}

int sen_command_set_rules(sen_admin_request_t *request)
{
    const sen_kind_t kind = parse_kind(request);
    if (kind == SEN_KIND_ANY)
        return -1;
    struct sen_client_revisions *clients = &request->admin->client_revisions;
    const uint64_t listed_revision = sen_client_revisions_get(clients, request, kind);
    const int change_count = sen_push_apply(request, kind, listed_revision);

    if (change_count < 0) {
        sen_log(request->engine, SEN_LOG_WARNING, "admin: %s rejected: %s", request->http.path + 1,
                request->error.message);
        sen_record_push_rejection(clients, &request->error);
        return -1;
    }
    if (change_count > 0)
        sen_request_log_change(request, "changed %d of the %s rules", change_count,
                               sen_kind_name(kind));
    /* A script that never lists sends the full desired state, so its pushes cannot be stale. */
    if (listed_revision != 0 || !request->has_token) {
        const sen_rules_t *active = sen_request_get_active_list(request);
        sen_client_revisions_set(clients, request, kind, sen_get_list_revision(active, kind));
    }
    return sen_reply_text(request, "success");
}
