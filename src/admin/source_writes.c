/* Writing to sources in order, and rolling back the earlier writes if a later one fails. */
#include "admin/source_writes.h"

#include "admin/active_rules.h"

#include <sentinel/load.h>

#include <stdlib.h>
#include <string.h>

static bool is_replaced(const sen_rule_t *rule, const struct sen_source_write *write)
{
    return write->kind_mask & 1U << rule->kind && strcmp(rule->source, write->source) == 0;
}

static uint64_t hash_replaced_rules(const sen_rules_t *rules, const struct sen_source_write *write)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < sen_rules_count(rules); i++) {
        const sen_rule_t *rule = &sen_rules_array(rules)[i];
        if (is_replaced(rule, write))
            hash = hash * 31 + sen_rules_revision(rule, 1, rule->kind);
    }
    return hash;
}

static int perform_write(sen_engine_t *engine, const struct sen_source_write *write,
                         uint64_t revision, sen_error_t *error)
{
    sen_edit_options_t options = { .revision = revision, .source = write->source };
    return sen_rules_replace_kinds(engine, write->kind_mask, write->rules, write->rule_count,
                                   &options, error);
}

/* Fails if the active rules that `write` replaces differ from those in `expected`. */
static int write_if_unchanged(sen_engine_t *engine, const struct sen_source_write *write,
                              const sen_rules_t *expected, sen_error_t *error)
{
    sen_rules_t *current = sen_rules_get(engine, nullptr, error);
    if (!current)
        return -1;
    const bool changed =
        hash_replaced_rules(current, write) != hash_replaced_rules(expected, write);
    const uint64_t revision = sen_get_list_revision(current, SEN_KIND_ANY);

    sen_rules_free(current);
    if (changed)
        return sen_error_set(error, SEN_ERROR_CONFLICT,
                             "%s: the rules have changed since they were read; list them again",
                             write->source);
    return perform_write(engine, write, revision, error);
}

/* Restores the rules of `base`, unless the source has changed since it held `written`. */
static bool roll_back_write(sen_engine_t *engine, const struct sen_source_write *write,
                            const sen_rules_t *base, const sen_rules_t *written)
{
    sen_rule_t *rules = written ? calloc(sen_rules_count(base) + 1, sizeof *rules) : nullptr;
    if (!rules)
        return false;
    struct sen_source_write inverse = { write->source, write->kind_mask, rules, 0 };

    for (size_t i = 0; i < sen_rules_count(base); i++) {
        if (is_replaced(&sen_rules_array(base)[i], write))
            rules[inverse.rule_count++] = sen_rules_array(base)[i];
    }
    const bool rolled_back = write_if_unchanged(engine, &inverse, written, nullptr) == 0;
    free(rules);
    return rolled_back;
}

/* writes[0] has been performed already. */
static int commit_remaining_writes(sen_engine_t *engine, const struct sen_source_write *writes,
                                   size_t count, const sen_rules_t *base, sen_error_t *error)
{
    if (count == 1)
        return 0;
    sen_rules_t *written = sen_rules_get(engine, writes->source, error);
    const bool committed = written && write_if_unchanged(engine, writes + 1, base, error) == 0 &&
                           commit_remaining_writes(engine, writes + 1, count - 1, base, error) == 0;

    if (!committed && !roll_back_write(engine, writes, base, written))
        sen_error_set(error, error->code, "%s has the change, but not every source does: %s",
                      writes->source, error->message);
    sen_rules_free(written);
    return committed ? 0 : -1;
}

int sen_commit_source_writes(sen_engine_t *engine, const struct sen_source_write *writes,
                             size_t count, const sen_rules_t *base, uint64_t revision,
                             sen_error_t *error)
{
    if (count == 0)
        return 0;
    if (perform_write(engine, writes, revision, error) != 0)
        return -1;
    return commit_remaining_writes(engine, writes, count, base, error);
}
