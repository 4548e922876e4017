/* Searching, comparing and merging rule lists, and deriving ids for rules that have none. */
#include "datasource/lists.h"

#include "rules/list.h"

#include <sentinel/edit.h>

#include <stdlib.h>
#include <string.h>

/* Written text below this size cannot exceed a limit of the parser, unless it has patterns. */
#define MIN_VERIFIED_SIZE ((size_t)4 << 20)

/* Derived ids are above sequential ids, and below the ids that are taken from the clock. */
#define DERIVED_ID_MIN 1000000000000
#define DERIVED_ID_END 1000000000000000

struct sen_id_entry {
    int64_t id;
    sen_kind_t kind;
    uint32_t count; /* 0 if the entry is free */
};

static bool has_kind(const sen_rule_t *rule, sen_kind_t kind)
{
    return kind == SEN_KIND_ANY || rule->kind == kind;
}

size_t sen_lists_count(const sen_rules_t *rules, sen_kind_t kind)
{
    size_t count = 0;
    for (size_t i = 0; i < sen_rules_count(rules); i++)
        count += has_kind(&sen_rules_array(rules)[i], kind);
    return count;
}

const sen_rule_t *sen_lists_find(const sen_rules_t *rules, sen_kind_t kind, int64_t id)
{
    for (size_t i = 0; i < sen_rules_count(rules); i++) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        if (rule->id == id && has_kind(rule, kind))
            return rule;
    }
    return nullptr;
}

const sen_rule_t *sen_lists_find_first(const sen_rules_t *rules, sen_kind_t kind)
{
    for (size_t i = 0; i < sen_rules_count(rules); i++)
        if (has_kind(&sen_rules_array(rules)[i], kind))
            return &sen_rules_array(rules)[i];
    return nullptr;
}

bool sen_lists_equal(const sen_rules_t *a, const sen_rules_t *b, sen_kind_t kind)
{
    return sen_lists_count(a, kind) == sen_lists_count(b, kind) &&
           sen_rules_revision(sen_rules_array(a), sen_rules_count(a), kind) ==
               sen_rules_revision(sen_rules_array(b), sen_rules_count(b), kind);
}

sen_rules_t *sen_lists_merge(const sen_rules_t *base, uint32_t kind_mask, const sen_rules_t *rules)
{
    const sen_rule_t **selected =
        calloc(sen_rules_count(base) + sen_rules_count(rules) + 1, sizeof(const sen_rule_t *));
    size_t count = 0;
    if (!selected)
        return nullptr;

    for (sen_kind_t kind = SEN_KIND_FLOW; kind < SEN_KIND_COUNT; kind++) {
        const sen_rules_t *source_list = kind_mask & 1U << kind ? rules : base;
        for (size_t i = 0; i < sen_rules_count(source_list); i++)
            if (sen_rules_array(source_list)[i].kind == kind)
                selected[count++] = &sen_rules_array(source_list)[i];
    }
    sen_rules_t *merged = sen_rules_gather(selected, count);
    free(selected);
    return merged;
}

static bool has_patterns(const sen_rules_t *rules)
{
    for (size_t i = 0; i < sen_rules_count(rules); i++)
        if (sen_rules_array(rules)[i].regex)
            return true;
    return false;
}

char *sen_lists_write(const sen_rules_t *rules, sen_format_t format,
                      const sen_parse_options_t *options, sen_error_t *error)
{
    char *text = sen_rules_write(rules, options->kind, format, error);
    if (!text || (strlen(text) < MIN_VERIFIED_SIZE && !has_patterns(rules)))
        return text;

    /* A document that exceeds a limit of the parser would be stored, but fail to load. */
    sen_rules_t *parsed = sen_rules_parse(text, strlen(text), format, options, error);
    if (!parsed) {
        free(text);
        return nullptr;
    }
    sen_rules_free(parsed);
    return text;
}

bool sen_id_set_init(struct sen_id_set *set, size_t capacity)
{
    size_t size = 2;
    while (size < 2 * capacity)
        size *= 2;
    set->entries = calloc(size, sizeof *set->entries);
    set->mask = size - 1;
    return set->entries != nullptr;
}

void sen_id_set_free(struct sen_id_set *set)
{
    free(set->entries);
}

/* Returns the entry of the pair, or the free entry in which to insert it. */
static struct sen_id_entry *find_entry(const struct sen_id_set *set, sen_kind_t kind, int64_t id)
{
    for (size_t index = sen_stable_hash_word(kind, (uint64_t)id);; index++) {
        struct sen_id_entry *entry = &set->entries[index & set->mask];
        if (entry->count == 0 || (entry->id == id && entry->kind == kind))
            return entry;
    }
}

bool sen_id_set_has(const struct sen_id_set *set, sen_kind_t kind, int64_t id)
{
    return find_entry(set, kind, id)->count > 0;
}

size_t sen_id_set_add(struct sen_id_set *set, sen_kind_t kind, int64_t id)
{
    struct sen_id_entry *entry = find_entry(set, kind, id);
    entry->id = id;
    entry->kind = kind;
    return entry->count++;
}

/* The id does not depend on the rule's thresholds, so that tuning a rule keeps its id. */
static int64_t derive_id(const sen_rule_t *rule, struct sen_id_set *used_ids)
{
    for (uint64_t hash = sen_compute_rule_target_hash(rule);;) {
        int64_t id = DERIVED_ID_MIN + (int64_t)(hash % (DERIVED_ID_END - DERIVED_ID_MIN));
        size_t collision_count = sen_id_set_add(used_ids, rule->kind, id);
        if (collision_count == 0)
            return id;
        hash = sen_stable_hash_word(hash, collision_count);
    }
}

sen_rules_t *sen_lists_assign_ids(const sen_rules_t *rules)
{
    size_t count = sen_rules_count(rules);
    sen_rule_t *copies = calloc(count + 1, sizeof *copies);
    struct sen_id_set used_ids;
    sen_rules_t *result = nullptr;

    if (sen_id_set_init(&used_ids, count) && copies) {
        for (size_t i = 0; i < count; i++) {
            copies[i] = sen_rules_array(rules)[i];
            if (copies[i].id != 0 && sen_id_set_add(&used_ids, copies[i].kind, copies[i].id) > 0)
                copies[i].id = 0;
        }
        for (size_t i = 0; i < count; i++)
            if (copies[i].id == 0)
                copies[i].id = derive_id(&copies[i], &used_ids);
        result = sen_rules_copy(copies, count);
    }
    sen_id_set_free(&used_ids);
    free(copies);
    return result;
}
