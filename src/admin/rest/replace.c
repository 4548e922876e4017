/* Selecting the target source's rules from a list that may contain the rules of every source. */
#include "admin/rest/replace.h"

#include "admin/source_writes.h"
#include "base/hash.h"
#include "base/hash_table.h"
#include "rules/diff.h"

#include <inttypes.h>

enum { ANY_ID = -1, ANY_CONTENT = 0 };

/* Describes the rules that have one id, one content, or both. */
struct index_entry {
    uint64_t hash;
    struct rule_key {
        int64_t id;
        uint64_t content;
    } key;
    bool in_target;           /* the target source has such an active rule */
    size_t other_count;       /* active rules in other sources */
    const char *other_source; /* of the first of those */
    size_t submitted_count;   /* rules in the client's list; counted only by id */
};

/* The replacement of the rules of one kind. */
struct replacement {
    sen_admin_request_t *request;
    const struct sen_active_rules *active;
    const struct sen_active_kind *group;
    const char *target; /* NULL if no source is writable */
    struct sen_hash_secret secret;
    struct sen_hash_table index;
    struct index_entry *next_entry; /* in an array with capacity for every entry */
};

static bool has_key(const uint64_t *item, const void *key)
{
    return memcmp(&sen_container_of(item, struct index_entry, hash)->key, key,
                  sizeof(struct rule_key)) == 0;
}

static struct index_entry *get_or_create_entry(struct replacement *replacement, int64_t id,
                                               uint64_t content)
{
    const struct rule_key key = { id, content };
    const uint64_t hash = sen_hash_combine(&replacement->secret, (uint64_t)id, content);
    uint64_t *item = sen_hash_table_find(&replacement->index, hash, has_key, &key);
    if (item)
        return sen_container_of(item, struct index_entry, hash);

    struct index_entry *entry = replacement->next_entry++;
    *entry = (struct index_entry){ .hash = hash, .key = key };
    sen_hash_table_insert(&replacement->index, &entry->hash);
    return entry;
}

struct rule_entries {
    struct index_entry *by_id, *by_content, *by_both;
};

static struct rule_entries get_entries(struct replacement *replacement, const sen_rule_t *rule)
{
    sen_rule_t without_id = *rule;
    without_id.id = 0;
    const uint64_t content = sen_rules_revision(&without_id, 1, rule->kind);

    return (struct rule_entries){ get_or_create_entry(replacement, rule->id, ANY_CONTENT),
                                  get_or_create_entry(replacement, ANY_ID, content),
                                  get_or_create_entry(replacement, rule->id, content) };
}

static bool is_in_target(const struct replacement *replacement, const sen_rule_t *rule)
{
    return replacement->target && strcmp(rule->source, replacement->target) == 0;
}

/* Returns false if memory ran out. */
static bool build_index(struct replacement *replacement, const sen_rules_t *submitted)
{
    const size_t max_entries = 3 * (replacement->group->count + sen_rules_count(submitted));

    replacement->next_entry =
        sen_request_alloc(replacement->request, max_entries, sizeof(struct index_entry));
    if (!replacement->next_entry || !sen_init_hash_secret(&replacement->secret) ||
        !sen_hash_table_init_fixed(&replacement->index, max_entries))
        return false;
    for (size_t i = 0; i < replacement->group->count; i++) {
        const sen_rule_t *rule = replacement->group->rules[i];
        const struct rule_entries entries = get_entries(replacement, rule);
        if (is_in_target(replacement, rule)) {
            entries.by_id->in_target = entries.by_both->in_target = true;
            continue;
        }
        entries.by_content->other_count++;
        entries.by_both->other_count++;
        if (!entries.by_id->other_source)
            entries.by_id->other_source = rule->source;
    }
    for (size_t i = 0; i < sen_rules_count(submitted); i++)
        get_or_create_entry(replacement, sen_rules_array(submitted)[i].id, ANY_CONTENT)
            ->submitted_count++;
    return true;
}

/* Returns 1 if `rule` is for the target, 0 if it is an unchanged rule of another source, or -1. */
static int classify_rule(struct replacement *replacement, const sen_rule_t *rule)
{
    const struct rule_entries entries = get_entries(replacement, rule);
    const char *owner = entries.by_id->other_source;

    /* Two sources can have the same id, and even the same rule under it. */
    if (entries.by_id->in_target) {
        if (entries.by_both->other_count == 0 ||
            (entries.by_both->in_target && entries.by_id->submitted_count <= 1))
            return 1;
        entries.by_both->other_count--;
        entries.by_id->submitted_count--;
        return 0;
    }
    if (entries.by_content->other_count > 0)
        return 0;
    if (rule->id == 0 || !owner)
        return 1;
    return sen_error_set(
        &replacement->request->error, SEN_ERROR_READ_ONLY,
        "%s rule %" PRId64 " comes from %s, which %s", sen_kind_name(rule->kind), rule->id, owner,
        sen_is_source_writable(replacement->active, owner) ? "is not the source being replaced"
                                                           : "is read-only");
}

static bool differs_from_target(const struct replacement *replacement, const sen_rule_t *rules,
                                size_t count)
{
    size_t next = 0;

    for (size_t i = 0; i < replacement->group->count; i++) {
        const sen_rule_t *rule = replacement->group->rules[i];
        if (is_in_target(replacement, rule) &&
            (next == count || !sen_rule_equals(rule, &rules[next++])))
            return true;
    }
    return next < count;
}

/*
 * Adds the target's part of `submitted` to the target's element of `writes`, or to the first unused
 * one. An unchanged kind is skipped, so it needs no writable source and no current revision.
 */
static int plan_write(struct replacement *replacement, sen_kind_t kind,
                      const sen_rules_t *submitted, struct sen_source_write *writes)
{
    sen_admin_request_t *request = replacement->request;
    struct sen_source_write *write = writes;
    while (write->source &&
           !(replacement->target && strcmp(write->source, replacement->target) == 0))
        write++;

    /* The rules of kinds already planned for this source go first. */
    size_t count = write->rule_count;
    sen_rule_t *rules =
        sen_request_alloc(request, count + sen_rules_count(submitted), sizeof *rules);
    if (!rules || !build_index(replacement, submitted))
        return sen_set_out_of_memory(&request->error);
    for (size_t i = 0; i < count; i++)
        rules[i] = write->rules[i];

    for (size_t i = 0; i < sen_rules_count(submitted); i++) {
        const int is_for_target = classify_rule(replacement, &sen_rules_array(submitted)[i]);
        if (is_for_target < 0)
            return -1;
        if (is_for_target)
            rules[count++] = sen_rules_array(submitted)[i];
    }
    if (!differs_from_target(replacement, rules + write->rule_count, count - write->rule_count))
        return 0;
    if (!replacement->target)
        return sen_error_set(&request->error, SEN_ERROR_READ_ONLY,
                             "no writable source holds %s rules", sen_kind_name(kind));
    *write = (struct sen_source_write){ replacement->target, write->kind_mask | 1U << kind, rules,
                                        count };
    return 0;
}

int sen_replace_source_rules(sen_admin_request_t *request, const struct sen_active_rules *active,
                             const sen_rules_t *const lists[SEN_KIND_COUNT],
                             const sen_edit_options_t *options)
{
    struct sen_source_write writes[SEN_KIND_COUNT] = { 0 };
    size_t write_count = 0;
    uint32_t changed_kind_mask = 0;

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        const char *target = options->source ? options->source : active->kinds[kind].write_target;
        struct replacement replacement = { request, active, &active->kinds[kind],
                                           .target = target };
        const int result = lists[kind] ? plan_write(&replacement, kind, lists[kind], writes) : 0;
        sen_hash_table_clear(&replacement.index);
        if (result != 0)
            return -1;
    }
    while (writes[write_count].source)
        changed_kind_mask |= writes[write_count++].kind_mask;
    if (sen_commit_source_writes(request->engine, writes, write_count, active->list,
                                 options->revision, &request->error) != 0)
        return -1;

    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        if (changed_kind_mask & 1U << kind)
            sen_request_log_change(request, "replaced the %s rules", sen_kind_name(kind));
    }
    return 0;
}
