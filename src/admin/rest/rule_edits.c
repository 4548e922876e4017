/* REST: adding, updating, deleting and replacing rules. */
#include "admin/handlers.h"
#include "admin/rest/replace.h"
#include "admin/rest/rule_listing.h"
#include "admin/rule_json.h"

#include <inttypes.h>

/* Uses the body's revision, unless If-Match gave one. */
static int parse_body_revision(sen_admin_request_t *request, struct sen_rule_selector *selector)
{
    const json_t *revision = json_object_get(request->json_body, "revision");

    if (revision && json_integer_value(revision) <= 0)
        return sen_reject(request, 400, "revision",
                          "revision: must be the number that a listing gave");
    if (selector->options.revision == 0)
        selector->options.revision = (uint64_t)json_integer_value(revision);
    return 0;
}

static const sen_rules_t *parse_rules(sen_admin_request_t *request, const json_t *array,
                                      sen_kind_t kind)
{
    /* A listing adds these to each rule, and a client may send them back. */
    static const char *const annotations[] = { "revision", "writable", "unmatched" };

    for (size_t i = 0; i < json_array_size(array); i++) {
        for (size_t j = 0; j < sizeof annotations / sizeof *annotations; j++)
            json_object_del(json_array_get(array, i), annotations[j]);
    }
    return sen_rules_from_json(request, array, kind, true);
}

static void log_edit(const sen_admin_request_t *request, const char *verb,
                     const struct sen_rule_selector *selector)
{
    sen_request_log_change(request, "%s %s rule %" PRId64, verb, sen_kind_name(selector->kind),
                           selector->id);
}

static int update_rule(sen_admin_request_t *request, const struct sen_rule_selector *selector,
                       sen_rule_t rule)
{
    if (rule.id != 0 && rule.id != selector->id)
        return sen_reject(request, 400, "id", "id: differs from the path's");
    rule.id = selector->id;
    return sen_rule_update(request->engine, &rule, &selector->options, &request->error);
}

/* Updates the rule whose id is in the path, or adds one if the path has no id. */
int sen_rest_save_rule(sen_admin_request_t *request)
{
    const bool is_update = request->path_arguments[1] != nullptr;
    struct sen_rule_selector selector;

    if (sen_parse_rule_selector(request, &selector) != 0 || sen_request_parse_body(request) != 0)
        return -1;
    if (!json_is_object(request->json_body))
        return sen_reject(request, 400, nullptr, "the body must be one rule");
    if (is_update && parse_body_revision(request, &selector) != 0)
        return -1;
    json_auto_t *array = json_pack("[O]", request->json_body);
    const sen_rules_t *rules = parse_rules(request, array, selector.kind);
    if (!rules)
        return -1;

    const int result = is_update ? update_rule(request, &selector, *sen_rules_array(rules))
                                 : sen_rule_add(request->engine, sen_rules_array(rules),
                                                &selector.options, &selector.id, &request->error);
    if (result != 0)
        return -1;
    log_edit(request, is_update ? "updated" : "added", &selector);
    if (sen_reply_with_rule(request, &selector) != 0)
        return -1;
    request->http.status = is_update ? 200 : 201;
    return 0;
}

int sen_rest_delete_rule(sen_admin_request_t *request)
{
    struct sen_rule_selector selector;

    if (sen_parse_rule_selector(request, &selector) != 0 ||
        sen_rule_delete(request->engine, selector.kind, selector.id, &selector.options,
                        &request->error) != 0)
        return -1;
    log_edit(request, "deleted", &selector);
    sen_admin_reply(request, 204, nullptr, "", 0);
    return 0;
}

/* A listing of one source names that source, and is written back to it. */
static int parse_body_source(sen_admin_request_t *request, struct sen_rule_selector *selector)
{
    const json_t *field = json_object_get(request->json_body, "source");
    const char *name = json_string_value(field);

    if (!field)
        return 0;
    if (!name || (selector->options.source && strcmp(selector->options.source, name) != 0))
        return sen_reject(request, 400, "source",
                          "source: must be a name, and the same as any in the query");
    selector->options.source = name;
    return 0;
}

/*
 * Rules that all come from other sources, without the rest of their listing, are ambiguous: they
 * may be a complete list or one source's. They are rejected if the write target has rules to lose.
 */
static int check_rule_sources(sen_admin_request_t *request, const struct sen_active_rules *active,
                              json_t *const arrays[SEN_KIND_COUNT])
{
    const char *other_source = nullptr;
    bool target_has_rules = false;

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        const struct sen_active_kind *group = &active->kinds[kind];
        if (!arrays[kind] || !group->write_target)
            continue;
        for (size_t i = 0; i < json_array_size(arrays[kind]); i++) {
            const char *source =
                json_string_value(json_object_get(json_array_get(arrays[kind], i), "source"));
            if (source && strcmp(source, group->write_target) == 0)
                return 0;
            if (!other_source && json_object_get(active->sources, source))
                other_source = source;
        }
        for (size_t i = 0; i < group->count; i++)
            target_has_rules |= strcmp(group->rules[i]->source, group->write_target) == 0;
    }
    if (!other_source || !target_has_rules)
        return 0;
    return sen_reject(request, 400, "source",
                      "source: these rules were listed from %s, and would delete those of the "
                      "writable source; give ?source= to say which to replace",
                      other_source);
}

/* `arrays` has the body's rules of each kind, or NULL for a kind that the body omits. */
static int replace_rules(sen_admin_request_t *request, json_t *const arrays[SEN_KIND_COUNT],
                         struct sen_rule_selector *selector)
{
    const sen_rules_t *lists[SEN_KIND_COUNT] = { 0 };
    struct sen_active_rules active;

    if (parse_body_revision(request, selector) != 0 || parse_body_source(request, selector) != 0 ||
        sen_active_rules_load(&active, request) != 0)
        return -1;
    if (!selector->options.source && !json_object_get(request->json_body, "total") &&
        check_rule_sources(request, &active, arrays) != 0)
        return -1;
    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (arrays[kind] && !(lists[kind] = parse_rules(request, arrays[kind], kind)))
            return -1;
    }
    if (sen_replace_source_rules(request, &active, lists, &selector->options) != 0)
        return -1;
    return sen_reply_with_rules(request, selector);
}

int sen_rest_replace_rules(sen_admin_request_t *request)
{
    json_t *arrays[SEN_KIND_COUNT] = { 0 };
    struct sen_rule_selector selector;

    if (sen_parse_rule_selector(request, &selector) != 0 || sen_request_parse_body(request) != 0)
        return -1;
    json_t *body = request->json_body;
    arrays[selector.kind] = json_is_object(body) ? json_object_get(body, "rules") : body;
    if (!json_is_array(arrays[selector.kind]))
        return sen_reject(request, 400, "rules", "rules: must be an array");
    if (json_object_get(body, "partial"))
        return sen_reject(request, 400, "partial",
                          "partial: a search or a page would delete the rules that it omits");
    return replace_rules(request, arrays, &selector);
}

int sen_rest_replace_kinds(sen_admin_request_t *request)
{
    json_t *arrays[SEN_KIND_COUNT] = { 0 };
    struct sen_rule_selector selector;
    const char *key;
    json_t *array;

    if (sen_parse_rule_selector(request, &selector) != 0 || sen_request_parse_body(request) != 0)
        return -1;
    if (!json_is_object(request->json_body))
        return sen_reject(request, 400, nullptr, "the body must map kinds to arrays");
    json_object_foreach (request->json_body, key, array) {
        const sen_kind_t kind = sen_kind_named(key);
        if (strcmp(key, "revision") == 0 || strcmp(key, "source") == 0)
            continue;
        if (kind == SEN_KIND_ANY || arrays[kind] || !json_is_array(array))
            return sen_reject(request, 400, key, "%s: must be a kind of rule, with an array", key);
        arrays[kind] = array;
    }
    return replace_rules(request, arrays, &selector);
}
