/* Turning matched rows into the new rules of each source, and rejecting stale pushes. */
#include "admin/dashboard/push.h"

#include "admin/active_rules.h"
#include "admin/dashboard/dashboard_rule.h"
#include "admin/dashboard/rule_matching.h"
#include "admin/rule_json.h"
#include "admin/source_writes.h"

#include <sentinel/source.h>

#define MAX_NAMES_IN_MESSAGE 5

struct push_plan {
    sen_admin_request_t *request;
    sen_error_t *error; /* that of `request` */
    sen_kind_t kind;
    uint64_t listed_revision;
    bool from_dashboard; /* the dashboard pushes its last listing with one change */
    struct sen_active_rules active;
    const struct sen_active_kind *group;
    uint64_t revision;
    struct sen_diff_items active_items;
    struct sen_diff_items pushed_items;

    json_t *updated_rules; /* what each of group->rules becomes; JSON null if it is removed */
    json_t *added_rules;
    struct sen_source_write writes[SEN_SOURCE_MAX]; /* one for each source that changes */
    size_t write_count;
    size_t edit_count;
    size_t removal_count;
    struct sen_buffer changed_names; /* the first MAX_NAMES_IN_MESSAGE */
};

static size_t count_changes(const struct push_plan *plan)
{
    return plan->edit_count + plan->removal_count + json_array_size(plan->added_rules);
}

static int record_change(struct push_plan *plan, const struct sen_diff_item *item,
                         const char *source)
{
    const char *name = sen_dashboard_rule_get_name(item->row);
    size_t i = 0;

    if (!source)
        return sen_error_set(plan->error, SEN_ERROR_READ_ONLY,
                             "the %s rule for \"%s\" cannot be added: no source is writable",
                             sen_kind_name(plan->kind), name);
    if (!sen_is_source_writable(&plan->active, source))
        return sen_error_set(plan->error, SEN_ERROR_READ_ONLY,
                             "the %s rule for \"%s\" comes from %s, which is read-only",
                             sen_kind_name(plan->kind), name, source);
    while (i < plan->write_count && strcmp(plan->writes[i].source, source) != 0)
        i++;
    if (i == plan->write_count && i < SEN_SOURCE_MAX)
        plan->writes[plan->write_count++] =
            (struct sen_source_write){ source, .kind_mask = 1U << plan->kind };
    if (count_changes(plan) < MAX_NAMES_IN_MESSAGE)
        sen_append_format(&plan->changed_names, "%s\"%.100s\"", count_changes(plan) > 0 ? ", " : "",
                          name);
    return plan->changed_names.failed ? sen_set_out_of_memory(plan->error) : 0;
}

static int plan_edit_or_removal(struct push_plan *plan, const struct sen_diff_item *item)
{
    const struct sen_diff_item *match = item->match;
    json_t *old_rule = json_array_get(plan->updated_rules, item->rule_index);
    bool is_deleted = false;

    if (match && json_object_size(match->extra_fields) == 0 && json_equal(item->row, match->row))
        return 0;
    json_auto_t *rule = json_deep_copy(old_rule);
    if (!rule)
        return sen_set_out_of_memory(plan->error);
    if (!match)
        is_deleted = !sen_dashboard_rule_remove(plan->kind, rule, item->row);
    else if (sen_dashboard_rule_apply_edit(plan->kind, rule, item->row, match->row, plan->error) !=
             0)
        return -1;
    else if (json_object_update(rule, match->extra_fields) != 0)
        return sen_set_out_of_memory(plan->error);

    if (!is_deleted && json_equal(rule, old_rule))
        return 0;
    if (record_change(plan, item, plan->group->rules[item->rule_index]->source) != 0)
        return -1;
    ++*(match ? &plan->edit_count : &plan->removal_count);
    json_array_set(plan->updated_rules, item->rule_index, is_deleted ? json_null() : rule);
    return 0;
}

static int plan_addition(struct push_plan *plan, const struct sen_diff_item *item)
{
    if (record_change(plan, item, plan->group->write_target) != 0)
        return -1;
    json_t *rule = plan->kind == SEN_KIND_SYSTEM
                       ? sen_dashboard_rule_expand(SEN_KIND_SYSTEM, item->rule, item->row)
                       : json_deep_copy(item->rule);
    json_object_del(rule, "id");
    if (!json_is_true(json_object_get(rule, "clusterMode")))
        json_object_del(rule, "clusterConfig");
    return json_array_append_new(plan->added_rules, rule) == 0 ? 0
                                                               : sen_set_out_of_memory(plan->error);
}

static bool has_stale_revision(const struct push_plan *plan)
{
    return plan->listed_revision != 0 && plan->listed_revision != plan->revision;
}

static int check_staleness(const struct push_plan *plan)
{
    const char *reason;

    if (count_changes(plan) > 0 && has_stale_revision(plan))
        reason = "the rules have changed since";
    else if (plan->from_dashboard && plan->listed_revision == 0 &&
             plan->edit_count + plan->removal_count > 0)
        reason = "it is from before the service started";
    /* After a failed listing the dashboard shows no rules, and pushes only the new one. */
    else if (plan->from_dashboard && plan->removal_count > 0 &&
             json_array_size(plan->added_rules) > 0)
        reason = "it lacks rules that are active";
    else
        return 0;
    return sen_error_set(plan->error, SEN_ERROR_CONFLICT,
                         "the listing is stale: %s; reload the page and try again. Not changed: "
                         "the %s rules for %s%s",
                         reason, sen_kind_name(plan->kind), plan->changed_names.data,
                         count_changes(plan) > MAX_NAMES_IN_MESSAGE ? " and more" : "");
}

/* Java deletes all rules of the kind if `data` is missing; here that needs an empty array. */
static int load_pushed_items(struct push_plan *plan)
{
    sen_admin_request_t *request = plan->request;
    const char *data = sen_admin_parameter(request, "data");

    if (data && sen_request_parse_json(request, "data", sen_arg_from_string(data)) != 0)
        return -1;
    if (!json_is_array(request->json_body))
        return sen_error_set(plan->error, SEN_ERROR_INVALID, "data: must be a JSON array of rules");
    const sen_rules_t *list = sen_rules_from_json(request, request->json_body, plan->kind, false);
    const json_t *rules = list ? sen_rules_to_json(request, list, plan->kind) : nullptr;
    if (!rules)
        return -1;
    return sen_diff_items_init(&plan->pushed_items, plan->kind, rules, request->json_body,
                               plan->error);
}

static int load_active_items(struct push_plan *plan)
{
    sen_admin_request_t *request = plan->request;

    if (sen_active_rules_load(&plan->active, request) != 0)
        return -1;
    plan->group = &plan->active.kinds[plan->kind];
    plan->revision = sen_get_list_revision(plan->active.list, plan->kind);
    const json_t *rules = sen_rules_to_json(request, plan->active.list, plan->kind);
    plan->updated_rules = sen_request_adopt_json(request, json_deep_copy(rules));
    plan->added_rules = sen_request_adopt_json(request, json_array());
    if (!plan->updated_rules || !plan->added_rules)
        return -1;
    return sen_diff_items_init(&plan->active_items, plan->kind, rules, nullptr, plan->error);
}

static int plan_changes(struct push_plan *plan)
{
    int result = sen_match_rules(plan->request, &plan->active_items, &plan->pushed_items,
                                 plan->from_dashboard);

    for (size_t i = 0; result == 0 && i < plan->active_items.count; i++)
        result = plan_edit_or_removal(plan, &plan->active_items.items[i]);
    for (size_t i = 0; result == 0 && i < plan->pushed_items.count; i++) {
        if (!plan->pushed_items.items[i].match)
            result = plan_addition(plan, &plan->pushed_items.items[i]);
    }

    /* An apparent edit of a read-only rule may be only a newer version in that source. */
    if (result != 0 && plan->error->code == SEN_ERROR_READ_ONLY && has_stale_revision(plan))
        return sen_error_set(plan->error, SEN_ERROR_CONFLICT,
                             "the listing is stale: the rules have changed since; reload the page "
                             "and try again (%s)",
                             plan->error->message);
    return result == 0 ? check_staleness(plan) : -1;
}

static const sen_rules_t *build_source_rules(const struct push_plan *plan, const char *source)
{
    json_auto_t *rules = json_array();

    for (size_t i = 0; i < plan->group->count; i++) {
        json_t *rule = json_array_get(plan->updated_rules, i);
        if (!json_is_null(rule) && strcmp(plan->group->rules[i]->source, source) == 0)
            sen_json_push(&rules, json_incref(rule));
    }
    if (plan->group->write_target && strcmp(plan->group->write_target, source) == 0 &&
        json_array_extend(rules, plan->added_rules) != 0)
        sen_json_push(&rules, nullptr);
    return sen_rules_from_json(plan->request, rules, plan->kind, false);
}

/* The new rules of every source are parsed, and so validated, before the first write. */
static int commit_plan(struct push_plan *plan)
{
    for (size_t i = 0; i < plan->write_count; i++) {
        const sen_rules_t *list = build_source_rules(plan, plan->writes[i].source);
        if (!list)
            return -1;
        plan->writes[i].rules = sen_rules_array(list);
        plan->writes[i].rule_count = sen_rules_count(list);
    }
    return sen_commit_source_writes(plan->request->engine, plan->writes, plan->write_count,
                                    plan->active.list, plan->revision, plan->error);
}

int sen_push_apply(sen_admin_request_t *request, sen_kind_t kind, uint64_t listed_revision)
{
    struct push_plan plan = { request, &request->error, kind, listed_revision,
                              .from_dashboard = !request->has_token };
    const bool is_applied = load_pushed_items(&plan) == 0 && load_active_items(&plan) == 0 &&
                            plan_changes(&plan) == 0 && commit_plan(&plan) == 0;

    sen_diff_items_free(&plan.active_items);
    sen_diff_items_free(&plan.pushed_items);
    sen_text_free(&plan.changed_names);
    return is_applied ? (int)count_changes(&plan) : -1;
}
