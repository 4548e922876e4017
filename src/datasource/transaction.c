/* Transactions: a source's rules are staged and activated under its lock; callbacks run after. */
#include "datasource/source_impl.h"

#include "base/error.h"
#include "core/rule_manager.h"
#include "datasource/lists.h"
#include "platform/clock.h"

#include <sentinel/engine.h>

#include <stdlib.h>
#include <string.h>

bool sen_begin_transaction(sen_source_t *source, struct sen_source_transaction *transaction,
                           bool may_block)
{
    if (may_block)
        pthread_mutex_lock(&source->transaction_lock);
    else if (pthread_mutex_trylock(&source->transaction_lock) != 0)
        return false;

    *transaction = (struct sen_source_transaction){ 0 };
    source->transaction = transaction;
    if (source->needs_fork_reset && source->type->forked)
        source->type->forked(source->state);
    source->needs_fork_reset = false;
    return true;
}

void sen_record_source_error(sen_source_t *source, const sen_error_t *error, bool is_new_error)
{
    if (is_new_error)
        source->transaction->new_error = *error;

    pthread_mutex_lock(&source->status_lock);
    source->status.errors++;
    source->status.failed_unix_ms = sen_read_clock_ms(CLOCK_REALTIME);
    source->status.last_error = *error;
    pthread_mutex_unlock(&source->status_lock);
}

void sen_record_read_error(sen_source_t *source, const sen_error_t *error)
{
    /* Only an outage's first error is logged: the messages vary with address and elapsed time. */
    sen_record_source_error(source, error, source->read_error.code == SEN_OK);
    source->read_error = *error;
    if (error->code == SEN_OK)
        sen_error_set(&source->read_error, SEN_ERROR_IO, "%s: cannot be read", source->name);
}

void sen_record_source_warning(sen_source_t *source, const char *message)
{
    const size_t index = source->transaction->warning_count++;
    if (index < SEN_MAX_TRANSACTION_WARNINGS)
        source->transaction->warnings[index] = strdup(message);
}

const sen_error_t *sen_get_source_error(const sen_source_t *source)
{
    if (source->read_error.code != SEN_OK)
        return &source->read_error;
    for (size_t i = 0; i < SEN_KIND_COUNT; i++)
        if (source->documents[i].parse_error.code != SEN_OK)
            return &source->documents[i].parse_error;
    return nullptr;
}

int sen_stage_rules(sen_source_t *source, sen_kind_t kind, sen_rules_t *parsed, sen_error_t *error)
{
    const sen_rules_t *newest = sen_source_get_newest_rules(source);
    sen_rules_t *with_ids = sen_lists_assign_ids(parsed);
    sen_rules_free(parsed);
    sen_rules_t *merged =
        with_ids ? sen_lists_merge(newest, sen_get_kind_mask(kind), with_ids) : nullptr;
    sen_rules_free(with_ids);
    if (!merged)
        return sen_set_out_of_memory(error);
    sen_rules_free(source->staged_rules);
    source->staged_rules = merged;
    return 0;
}

static int activate_staged_rules(sen_source_t *source, sen_error_t *error)
{
    sen_rules_t *staged = source->staged_rules;
    if (source->active_rules && sen_lists_equal(source->active_rules, staged, SEN_KIND_ANY))
        return 0;

    sen_rules_t *copy = sen_lists_merge(nullptr, sen_get_kind_mask(SEN_KIND_ANY), staged);
    if (!copy)
        return sen_set_out_of_memory(error);
    if (sen_commit_rules(source->engine, source->name, copy, error) != 0)
        return -1;

    sen_rules_free(source->active_rules);
    source->active_rules = staged;
    source->staged_rules = nullptr;
    source->transaction->has_loaded = true;

    pthread_mutex_lock(&source->status_lock);
    source->status.loads++;
    source->status.loaded_unix_ms = sen_read_clock_ms(CLOCK_REALTIME);
    source->status.rule_count = sen_rules_count(staged);
    pthread_mutex_unlock(&source->status_lock);
    return 0;
}

void sen_commit_staged_rules(sen_source_t *source)
{
    if (source->staged_rules) {
        sen_error_t error = { 0 };
        if (activate_staged_rules(source, &error) != 0)
            sen_record_source_error(source, &error, true);
        sen_rules_free(source->staged_rules);
        source->staged_rules = nullptr;
        for (size_t i = 0; i < SEN_KIND_COUNT; i++) {
            if (!source->documents[i].is_staged)
                continue;
            source->documents[i].is_staged = false;
            source->documents[i].parse_error = error;
            if (error.code == SEN_OK) {
                source->is_using_snapshot = false;
                source->transaction->needs_snapshot = source->snapshot_path != nullptr;
            }
        }
    }

    const sen_source_state_t error_state =
        source->is_using_snapshot ? SEN_SOURCE_SNAPSHOT : SEN_SOURCE_FAILING;
    pthread_mutex_lock(&source->status_lock);
    source->status.state = sen_get_source_error(source) ? error_state : SEN_SOURCE_OK;
    pthread_mutex_unlock(&source->status_lock);
}

void sen_end_transaction(sen_source_t *source)
{
    const struct sen_source_transaction *transaction = source->transaction;
    const size_t rule_count = sen_rules_count(source->active_rules);

    if (transaction->needs_snapshot)
        sen_save_snapshot(source);
    source->transaction = nullptr;
    pthread_mutex_unlock(&source->transaction_lock);

    for (size_t i = 0; i < SEN_MAX_TRANSACTION_WARNINGS; i++) {
        if (transaction->warnings[i])
            sen_log(source->engine, SEN_LOG_WARNING, "%s", transaction->warnings[i]);
        free(transaction->warnings[i]);
    }
    if (transaction->warning_count > SEN_MAX_TRANSACTION_WARNINGS)
        sen_log(source->engine, SEN_LOG_WARNING, "%s: %zu more warnings", source->name,
                transaction->warning_count - SEN_MAX_TRANSACTION_WARNINGS);
    if (transaction->new_error.code != SEN_OK)
        sen_report_load(source->engine, source->name, 0, &transaction->new_error);
    if (transaction->has_loaded)
        sen_report_load(source->engine, source->name, rule_count, nullptr);
}
