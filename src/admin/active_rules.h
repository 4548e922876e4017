/* A consistent copy of the active rules, grouped by kind, with the status of their sources. */
#ifndef SEN_ADMIN_ACTIVE_RULES_H
#define SEN_ADMIN_ACTIVE_RULES_H

#include "admin/request.h"

#include <sentinel/edit.h>

struct sen_active_kind {
    const sen_rule_t **rules;
    size_t count;
    const char *write_target; /* the source to which new rules are added, or NULL */
};

struct sen_active_rules {
    const sen_rules_t *list;
    const sen_rule_t **sorted; /* the rules of `list` in kind order; kinds[].rules point into it */
    struct sen_active_kind kinds[SEN_KIND_COUNT];
    json_t *sources; /* maps each source that is watched or has rules to whether it is writable */
};

/* Returns a copy of the active rules, which belongs to `request`. */
const sen_rules_t *sen_request_get_active_list(sen_admin_request_t *request);

/* Fills in `active`, whose memory belongs to `request`. */
int sen_active_rules_load(struct sen_active_rules *active, sen_admin_request_t *request);

static inline bool sen_is_source_writable(const struct sen_active_rules *active, const char *source)
{
    return json_is_true(json_object_get(active->sources, source));
}

/* Returns the revision of the rules of `kind` in `list`, or 0 if `list` is NULL. */
static inline uint64_t sen_get_list_revision(const sen_rules_t *list, sen_kind_t kind)
{
    return list ? sen_rules_revision(sen_rules_array(list), sen_rules_count(list), kind) : 0;
}

#endif
