/* Edits: read the store, check for conflicts, write the new document, and then activate it. */
#include <sentinel/edit.h>

#include "base/error.h"
#include "datasource/lists.h"
#include "datasource/source_impl.h"
#include "platform/clock.h"

#include <sentinel/load.h>

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* How long an edit is retried while it conflicts with other writers. */
#define CONTENTION_TIMEOUT_MS 5000

struct rule_edit {
    enum { ADD, UPDATE, DELETE, REPLACE } action;
    uint32_t kind_mask;
    sen_kind_t kind; /* SEN_KIND_ANY if kind_mask has several */
    int64_t id;
    sen_rules_t *input_rules; /* validated */
    sen_edit_options_t options;
    uint64_t base_revision; /* of the affected rules, before the store was read */
};

enum edit_result { STORED, FAILED, CONTENDED };

static bool targets_id(const struct rule_edit *edit)
{
    return edit->action == UPDATE || edit->action == DELETE;
}

/* Returns SEN_KIND_ANY unless `kind_mask` has exactly one kind. */
static sen_kind_t get_only_kind(uint32_t kind_mask)
{
    sen_kind_t kind = SEN_KIND_COUNT - 1;
    while (kind != SEN_KIND_ANY && kind_mask != 1U << kind)
        kind--;
    return kind;
}

static uint64_t get_revision(const sen_rules_t *rules, sen_kind_t kind)
{
    return sen_rules_revision(sen_rules_array(rules), sen_rules_count(rules), kind);
}

/* Returns the revision of the source's rules that `edit` would overwrite. */
static uint64_t get_affected_revision(const sen_source_t *source, const struct rule_edit *edit)
{
    if (edit->action == REPLACE)
        return get_revision(source->active_rules, edit->kind);
    const sen_rule_t *rule =
        targets_id(edit) ? sen_lists_find(source->active_rules, edit->kind, edit->id) : nullptr;
    return sen_rules_revision(rule, rule != nullptr, edit->kind);
}

static int check_document(const struct sen_cached_document *cached, sen_error_t *error)
{
    if (cached->parse_error.code == SEN_ERROR_MEMORY)
        return sen_set_out_of_memory(error);
    if (cached->parse_error.code != SEN_OK && !sen_is_blank_text(cached->text, cached->length))
        return sen_error_set(error, SEN_ERROR_CONFLICT,
                             "the edit would overwrite a document that is invalid: %s",
                             cached->parse_error.message);
    return 0;
}

static int check_conflicts(sen_source_t *source, const struct rule_edit *edit,
                           const sen_rules_t *engine_rules, sen_error_t *error)
{
    const uint64_t expected = edit->options.revision;
    const uint64_t affected = get_affected_revision(source, edit);

    for (sen_kind_t kind = 1; kind < SEN_KIND_COUNT; kind++)
        if (edit->kind_mask & 1U << kind &&
            check_document(sen_get_cached_document(source, kind), error) != 0)
            return -1;
    if (targets_id(edit) && !sen_lists_find(source->active_rules, edit->kind, edit->id))
        return sen_set_unknown_id_error(edit->kind, edit->id, error);

    const bool is_current = expected == 0
                                ? affected == edit->base_revision
                                : (targets_id(edit) && expected == affected) ||
                                      expected == get_revision(engine_rules, edit->kind) ||
                                      expected == get_revision(engine_rules, SEN_KIND_ANY);
    if (is_current)
        return 0;
    return sen_error_set(error, SEN_ERROR_CONFLICT,
                         "%s: the rules have changed since they were read; list them again",
                         source->name);
}

/* A document has no id counter, so ids are microsecond timestamps unless the store has one. */
static int64_t get_first_new_id(const sen_source_t *source)
{
    if (source->next_id > 0)
        return source->next_id;
    const int64_t now_us = (int64_t)(sen_read_clock_ns(CLOCK_REALTIME) / 1000);
    return now_us > source->last_id ? now_us : source->last_id + 1;
}

/* Assigns a new id to each of `rules` whose id is not that of one of the source's rules. */
static int assign_ids(sen_source_t *source, sen_rule_t *rules, size_t count,
                      const sen_rules_t *engine_rules, sen_error_t *error)
{
    const size_t active_count = sen_rules_count(engine_rules);
    struct sen_id_set used_ids = { 0 };
    struct sen_id_set source_ids = { 0 };
    int status = 0;

    if (!sen_id_set_init(&used_ids, active_count + count) ||
        !sen_id_set_init(&source_ids, active_count + count))
        status = sen_set_out_of_memory(error);
    for (size_t i = 0; status == 0 && i < active_count; i++) {
        const sen_rule_t *active = &sen_rules_array(engine_rules)[i];
        sen_id_set_add(&used_ids, active->kind, active->id);
        if (active->id != 0 && strcmp(active->source, source->name) == 0)
            sen_id_set_add(&source_ids, active->kind, active->id);
    }

    int64_t next_id = get_first_new_id(source);
    for (sen_rule_t *rule = rules; status == 0 && rule < rules + count; rule++) {
        if (sen_id_set_has(&source_ids, rule->kind, rule->id)) {
            if (sen_id_set_add(&source_ids, rule->kind, rule->id) > 1)
                status = sen_error_set(error, SEN_ERROR_INVALID, "two rules have the id %" PRId64,
                                       rule->id);
            continue;
        }
        while (next_id < INT64_MAX && sen_id_set_add(&used_ids, rule->kind, next_id) > 0)
            next_id++;
        if (next_id == INT64_MAX)
            status = sen_error_set(error, SEN_ERROR_LIMIT, "%s: no ids are left", source->name);
        else
            rule->id = source->last_id = next_id++;
    }
    sen_id_set_free(&used_ids);
    sen_id_set_free(&source_ids);
    return status;
}

/* Returns the source's rules of the edited kinds, with `edit` applied. */
static sen_rules_t *build_edited_rules(sen_source_t *source, struct rule_edit *edit,
                                       const sen_rules_t *engine_rules, sen_error_t *error)
{
    const size_t old_count = sen_rules_count(source->active_rules);
    const size_t input_count = sen_rules_count(edit->input_rules);
    const sen_rule_t *input = sen_rules_array(edit->input_rules);
    sen_rule_t *rules = calloc(old_count + input_count + 1, sizeof *rules);
    size_t count = 0;
    int status = 0;
    if (!rules) {
        sen_set_out_of_memory(error);
        return nullptr;
    }

    for (size_t i = 0; edit->action != REPLACE && i < old_count; i++) {
        const sen_rule_t *old_rule = &sen_rules_array(source->active_rules)[i];
        if (old_rule->kind != edit->kind)
            continue;
        if (!targets_id(edit) || old_rule->id != edit->id)
            rules[count++] = *old_rule;
        else if (edit->action == UPDATE)
            rules[count++] = *input;
    }
    if (!targets_id(edit)) {
        sen_rule_t *added = rules + count;
        for (size_t i = 0; i < input_count; i++)
            rules[count++] = input[i];
        status = assign_ids(source, added, input_count, engine_rules, error);
        edit->id = added->id;
    }

    sen_rules_t *list = status == 0 ? sen_rules_new(rules, count, error) : nullptr;
    free(rules);
    return list;
}

/* Replaces the source's rules of `kind_mask` with `rules` in one document, and activates them. */
static int write_document(sen_source_t *source, uint32_t kind_mask, const sen_rules_t *rules,
                          sen_error_t *error)
{
    const sen_kind_t kind = get_only_kind(kind_mask);
    struct sen_cached_document *cached = sen_get_cached_document(source, kind);
    sen_rules_t *merged = sen_lists_merge(source->active_rules, kind_mask, rules);
    if (!merged)
        return sen_set_out_of_memory(error);

    char *text = sen_compose_document(source, kind, merged, error);
    const sen_change_t change = { .kind = kind,
                                  .rules = merged,
                                  .text = text,
                                  .length = text ? strlen(text) : 0,
                                  .base_text = cached->text,
                                  .base_length = cached->length,
                                  .base_rules = source->active_rules,
                                  .base_version = cached->version };
    if (!text || source->type->write(source->state, &change, error) != 0) {
        free(text);
        sen_rules_free(merged);
        return -1;
    }
    free(cached->text);
    cached->text = text;
    cached->length = change.length;
    cached->was_delivered = cached->is_staged = true;
    sen_rules_free(source->staged_rules);
    source->staged_rules = merged;
    sen_commit_staged_rules(source);
    return 0;
}

static enum edit_result write_documents(sen_source_t *source, uint32_t kind_mask,
                                        const sen_rules_t *rules, sen_error_t *error)
{
    for (uint32_t remaining = kind_mask; remaining;) {
        const uint32_t document_mask = source->type->per_kind ? remaining & -remaining : remaining;
        if (write_document(source, document_mask, rules, error) == 0) {
            remaining &= ~document_mask;
        } else if (remaining == kind_mask) {
            return error->code == SEN_ERROR_CONFLICT ? CONTENDED : FAILED;
        } else {
            sen_error_set(error, error->code, "only the kinds before %s were replaced: %s",
                          sen_kind_name(get_only_kind(document_mask)), error->message);
            return FAILED;
        }
    }
    return STORED;
}

static enum edit_result attempt_edit(sen_source_t *source, struct rule_edit *edit,
                                     sen_error_t *error)
{
    const int status = source->type->read(source->state, source, error);
    if (status != 0 && error->code != SEN_ERROR_CONFLICT)
        sen_record_read_error(source, error);
    sen_commit_staged_rules(source);
    if (status != 0)
        return error->code == SEN_ERROR_CONFLICT ? CONTENDED : FAILED;
    if (source->read_error.code != SEN_OK) {
        *error = source->read_error;
        return FAILED;
    }

    sen_rules_t *engine_rules = sen_rules_get(source->engine, nullptr, error);
    sen_rules_t *rules = nullptr;
    if (engine_rules && check_conflicts(source, edit, engine_rules, error) == 0)
        rules = build_edited_rules(source, edit, engine_rules, error);
    const enum edit_result result =
        rules ? write_documents(source, edit->kind_mask, rules, error) : FAILED;
    sen_rules_free(rules);
    sen_rules_free(engine_rules);
    return result;
}

static int edit_source(sen_source_t *source, struct rule_edit *edit, sen_error_t *error)
{
    const int64_t deadline_ms = sen_task_now_ms() + CONTENTION_TIMEOUT_MS;

    for (int attempt = 1;; attempt++) {
        struct sen_source_transaction transaction;
        sen_begin_transaction(source, &transaction, true);
        if (attempt == 1)
            edit->base_revision = get_affected_revision(source, edit);
        const enum edit_result result = attempt_edit(source, edit, error);
        sen_end_transaction(source);

        const int64_t now_ms = sen_task_now_ms();
        if (result != CONTENDED || now_ms >= deadline_ms)
            return result == STORED ? 0 : -1;
        poll(nullptr, 0, (int)(now_ms % (4L * attempt)) + 1); /* a growing delay with jitter */
    }
}

/* The public API defines an unset kind as flow. */
static sen_kind_t get_rule_kind(const sen_rule_t *rule)
{
    return rule->kind == SEN_KIND_ANY ? SEN_KIND_FLOW : rule->kind;
}

/* Returns 0 for an invalid `kind`. */
static uint32_t get_kind_bit(sen_kind_t kind)
{
    return sen_kind_name(kind) ? 1U << kind : 0;
}

/* Validates the caller's `rules`, whose kinds may be unset, and sets edit->input_rules. */
static int copy_input_rules(struct rule_edit *edit, const sen_rule_t *rules, size_t count,
                            sen_error_t *error)
{
    const uint32_t kind_mask = edit->kind_mask;
    if (kind_mask == 0 || kind_mask & 1U << SEN_KIND_ANY || kind_mask >> SEN_KIND_COUNT)
        return sen_error_set(error, SEN_ERROR_INVALID, "no such kind of rule");
    sen_rule_t *copies = calloc(count + 1, sizeof *copies);
    int status = copies ? 0 : sen_set_out_of_memory(error);

    for (size_t i = 0; status == 0 && i < count; i++) {
        copies[i] = rules[i];
        copies[i].kind = rules[i].kind == SEN_KIND_ANY ? edit->kind : rules[i].kind;
        copies[i].id = edit->action == ADD ? 0 : rules[i].id;
        if (!(kind_mask & get_kind_bit(get_rule_kind(&copies[i]))))
            status = sen_error_set(error, SEN_ERROR_INVALID, "rule %zu is not a %s rule", i,
                                   edit->kind ? sen_kind_name(edit->kind) : "listed kind of");
    }
    edit->input_rules = status == 0 ? sen_rules_new(copies, count, error) : nullptr;
    free(copies);
    return edit->input_rules ? 0 : -1;
}

static int run_edit(sen_engine_t *engine, struct rule_edit *edit, const sen_rule_t *rules,
                    size_t count, const sen_edit_options_t *options, sen_error_t *error)
{
    sen_error_t failure = { 0 };
    edit->kind = get_only_kind(edit->kind_mask);
    if (copy_input_rules(edit, rules, count, error) != 0)
        return -1;
    if (options)
        edit->options = *options;

    sen_source_t *source = sen_pin_edit_target(engine, edit->options.source, edit->kind_mask,
                                               targets_id(edit) ? &edit->id : nullptr, &failure);
    const int status = source ? edit_source(source, edit, &failure) : -1;
    if (source) {
        sen_task_wake(source->task); /* so that it recovers at once from an error of the edit */
        sen_registry_unpin(source);
    }
    sen_rules_free(edit->input_rules);
    if (status != 0 && error)
        *error = failure;
    return status;
}

int sen_rule_add(sen_engine_t *engine, const sen_rule_t *rule, const sen_edit_options_t *options,
                 int64_t *id, sen_error_t *error)
{
    struct rule_edit edit = { ADD, .kind_mask = get_kind_bit(get_rule_kind(rule)) };
    const int status = run_edit(engine, &edit, rule, 1, options, error);
    if (status == 0 && id)
        *id = edit.id;
    return status;
}

int sen_rule_update(sen_engine_t *engine, const sen_rule_t *rule, const sen_edit_options_t *options,
                    sen_error_t *error)
{
    struct rule_edit edit = { UPDATE, get_kind_bit(get_rule_kind(rule)), .id = rule->id };
    return run_edit(engine, &edit, rule, 1, options, error);
}

int sen_rule_delete(sen_engine_t *engine, sen_kind_t kind, int64_t id,
                    const sen_edit_options_t *options, sen_error_t *error)
{
    struct rule_edit edit = { DELETE, get_kind_bit(kind), .id = id };
    return run_edit(engine, &edit, nullptr, 0, options, error);
}

int sen_rules_replace(sen_engine_t *engine, sen_kind_t kind, const sen_rule_t *rules, size_t count,
                      const sen_edit_options_t *options, sen_error_t *error)
{
    return sen_rules_replace_kinds(engine, get_kind_bit(kind), rules, count, options, error);
}

int sen_rules_replace_kinds(sen_engine_t *engine, uint32_t kinds, const sen_rule_t *rules,
                            size_t count, const sen_edit_options_t *options, sen_error_t *error)
{
    struct rule_edit edit = { REPLACE, .kind_mask = kinds };
    return run_edit(engine, &edit, rules, count, options, error);
}
