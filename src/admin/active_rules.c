/* Copying the active rules and the status of their sources. */
#include "admin/active_rules.h"

#include <sentinel/load.h>
#include <sentinel/source.h>

/* Returns the map's copy of `name`. If memory runs out, frees the map and returns NULL. */
static const char *add_source(struct sen_active_rules *active, const char *name, bool writable)
{
    if (json_object_set_new_nocheck(active->sources, name, json_boolean(writable)) == 0)
        return json_object_iter_key(json_object_iter_at(active->sources, name));
    json_decref(active->sources);
    active->sources = nullptr;
    return nullptr;
}

static void add_watched_source(void *user, const sen_source_status_t *status)
{
    struct sen_active_rules *active = user;
    const char *name = add_source(active, status->name, status->writable);

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (status->write_target & 1U << kind)
            active->kinds[kind].write_target = name;
    }
}

const sen_rules_t *sen_request_get_active_list(sen_admin_request_t *request)
{
    return sen_request_adopt_rules(request,
                                   sen_rules_get(request->engine, nullptr, &request->error));
}

int sen_active_rules_load(struct sen_active_rules *active, sen_admin_request_t *request)
{
    *active = (struct sen_active_rules){ .list = sen_request_get_active_list(request) };
    if (!active->list)
        return -1;
    const sen_rule_t *rules = sen_rules_array(active->list);
    const size_t count = sen_rules_count(active->list);
    const sen_rule_t **next = active->sorted = sen_request_alloc(request, count, sizeof(void *));
    if (!next)
        return -1;

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        struct sen_active_kind *group = &active->kinds[kind];
        group->rules = next;
        for (size_t i = 0; i < count; i++) {
            if (rules[i].kind == kind)
                group->rules[group->count++] = &rules[i];
        }
        next += group->count;
    }
    active->sources = json_object();
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || rules[i].source != rules[i - 1].source)
            add_source(active, rules[i].source, false);
    }
    sen_source_each(request->engine, add_watched_source, active);
    return sen_request_adopt_json(request, active->sources) ? 0 : -1;
}
