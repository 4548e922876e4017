/* Hashes of rules. Clients and stores keep ids and revisions, so these values must never change. */
#include "rules/kind.h"
#include "rules/list.h"

#include "base/bytes.h"
#include "base/integer.h"

#include <sentinel/edit.h>

static uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i += sizeof hash)
        hash = sen_stable_hash_word(hash, sen_load_word(bytes + i, sen_min(size - i, sizeof hash)));
    return hash;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    const size_t length = strlen(text);
    return hash_bytes(sen_stable_hash_word(hash, length), text, length);
}

uint64_t sen_compute_rule_fingerprint(const sen_rule_t *rule)
{
    const struct sen_rule_kind *kind = &sen_rule_kinds[rule->kind];
    uint64_t hash = sen_stable_hash_word(0, rule->kind);
    for (size_t i = 0; i < kind->field_count; i++) {
        const struct sen_field_descriptor *descriptor = &kind->fields[i];
        if (!sen_field_is_nonzero(descriptor, rule) || descriptor->field.type == SEN_FIELD_ITEMS)
            continue;
        hash = sen_stable_hash_word(hash, i);
        hash = descriptor->field.type == SEN_FIELD_TEXT
                   ? hash_text(hash, sen_field_get(&descriptor->field, rule).text)
                   : hash_bytes(hash, (const char *)rule + descriptor->offset, descriptor->size);
    }
    for (size_t i = 0; i < rule->item_count; i++) {
        const sen_param_item_t *item = &rule->items[i];
        hash = hash_text(hash_text(hash, item->object), item->class_type);
        hash = hash_bytes(hash, &item->count, sizeof item->count);
    }
    return hash;
}

uint64_t sen_rules_revision(const sen_rule_t *rules, size_t count, sen_kind_t kind)
{
    uint64_t hash = 1;
    for (size_t i = 0; i < count; i++)
        if (kind == SEN_KIND_ANY || rules[i].kind == kind)
            hash = sen_stable_hash_word(sen_stable_hash_word(hash, (uint64_t)rules[i].id),
                                        sen_compute_rule_fingerprint(&rules[i]));
    return hash >> 11 | 1;
}

/* `name` may be NULL. */
static uint64_t hash_name(uint64_t hash, const char *name)
{
    for (; name && *name; name++)
        hash = sen_stable_hash_word(hash, (unsigned char)*name);
    return sen_stable_hash_word(hash, 256);
}

uint64_t sen_compute_rule_target_hash(const sen_rule_t *rule)
{
    const sen_field_t *origin = sen_field_named(rule->kind, "limitApp");
    const bool has_origin_list = origin && sen_get_field_descriptor(origin)->is_origin_list;
    uint64_t hash = hash_name(sen_stable_hash_word(rule->kind, rule->regex), rule->resource);
    hash = hash_name(hash, has_origin_list ? nullptr : rule->limit_app);
    hash = hash_name(hash, rule->ref_resource);
    hash = sen_stable_hash_word(sen_stable_hash_word(hash, rule->grade), rule->strategy);
    hash = sen_stable_hash_word(hash, (uint64_t)rule->param_idx);
    return sen_stable_hash_word(hash, (uint64_t)rule->stat_interval_ms);
}
