/* Operations on the rule lists of sources. SEN_KIND_ANY means every kind; a NULL list is empty. */
#ifndef SEN_DATASOURCE_LISTS_H
#define SEN_DATASOURCE_LISTS_H

#include <sentinel/rules.h>

size_t sen_lists_count(const sen_rules_t *rules, sen_kind_t kind);
const sen_rule_t *sen_lists_find(const sen_rules_t *rules, sen_kind_t kind, int64_t id);
const sen_rule_t *sen_lists_find_first(const sen_rules_t *rules, sen_kind_t kind);
bool sen_lists_equal(const sen_rules_t *a, const sen_rules_t *b, sen_kind_t kind);

/* Returns a mask with bit (1 << kind) set, or with every bit set for SEN_KIND_ANY. */
static inline uint32_t sen_get_kind_mask(sen_kind_t kind)
{
    return kind == SEN_KIND_ANY ? UINT32_MAX : 1U << kind;
}

/* The next two return a new list, or NULL if memory ran out. */

/* Takes the kinds in `kind_mask` from `rules` and the others from `base`; stably sorted by kind. */
sen_rules_t *sen_lists_merge(const sen_rules_t *base, uint32_t kind_mask, const sen_rules_t *rules);

/* Copies `rules`, and derives an id for each that has none or repeats an id of its kind. */
sen_rules_t *sen_lists_assign_ids(const sen_rules_t *rules);

/* Calls sen_rules_write for options->kind, but fails if the text could not be parsed again. */
char *sen_lists_write(const sen_rules_t *rules, sen_format_t format,
                      const sen_parse_options_t *options, sen_error_t *error);

/* A multiset of (kind, id) pairs, allocated at once so that adding to it cannot fail. */
struct sen_id_set {
    struct sen_id_entry *entries;
    size_t mask;
};

/* `capacity` bounds the number of distinct pairs. Call sen_id_set_free even after a failure. */
bool sen_id_set_init(struct sen_id_set *set, size_t capacity);
void sen_id_set_free(struct sen_id_set *set);

bool sen_id_set_has(const struct sen_id_set *set, sen_kind_t kind, int64_t id);

/* Adds an id, and returns how many times it had been added before. */
size_t sen_id_set_add(struct sen_id_set *set, sen_kind_t kind, int64_t id);

#endif
