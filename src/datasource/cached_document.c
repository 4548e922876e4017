/* A store's documents: caching and staging a delivered one, and composing the text of an edit. */
#include "datasource/source_impl.h"

#include "base/error.h"
#include "datasource/document_editor.h"
#include "datasource/lists.h"
#include "document/key_normalization.h"
#include "document/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct sen_cached_document *sen_get_cached_document(sen_source_t *source, sen_kind_t kind)
{
    return &source->documents[source->type->per_kind && sen_kind_name(kind) ? kind : SEN_KIND_ANY];
}

/* Returns the only kind that `cached` may hold, or SEN_KIND_ANY. */
static sen_kind_t get_document_kind(const sen_source_t *source,
                                    const struct sen_cached_document *cached)
{
    return cached == source->documents ? source->kind : (sen_kind_t)(cached - source->documents);
}

bool sen_is_blank_text(const char *text, size_t length)
{
    sen_skip_byte_order_mark(&text, &length);
    return !text || sen_trim_whitespace(&text, length) == 0;
}

static void record_warning(void *source, const sen_error_t *diagnostic, bool is_warning)
{
    if (is_warning)
        sen_record_source_warning(source, diagnostic->message);
}

static int stage_text(sen_source_t *source, struct sen_cached_document *cached, const char *text,
                      sen_error_t *error)
{
    const sen_kind_t kind = get_document_kind(source, cached);
    const bool is_only_document = cached == source->documents;
    char name[512];

    if (is_only_document)
        snprintf(name, sizeof name, "%s", source->name);
    else
        snprintf(name, sizeof name, "%s (%s)", source->name, sen_kind_name(kind));

    if (sen_is_blank_text(text, cached->length)) {
        /* A document that has not been written yet is valid unless it would remove rules. */
        if (sen_lists_count(sen_source_get_newest_rules(source), kind) > 0 ||
            (text && !source->is_writable))
            return sen_error_set(error, text ? SEN_ERROR_INVALID : SEN_ERROR_NOT_FOUND,
                                 "%s: the document is %s; to have no rules, store an empty list",
                                 name, text ? "empty" : "missing");
        snprintf(name, sizeof name, "%s: holds no rules yet", source->name);
        if (is_only_document)
            sen_record_source_warning(source, name);
        return 0;
    }

    const sen_parse_options_t options = {
        .name = name, .kind = kind, .report = record_warning, .report_user = source
    };
    sen_rules_t *parsed = sen_rules_parse(text, cached->length, cached->format, &options, error);
    if (!parsed || sen_stage_rules(source, kind, parsed, error) != 0)
        return -1;
    cached->is_staged = true;
    return 0;
}

/* Stages `text`, and copies it to `cached` only once the parse tree is freed, to limit memory. */
static void load_text(sen_source_t *source, struct sen_cached_document *cached, const char *text)
{
    cached->is_staged = false;
    const int status = stage_text(source, cached, text, &cached->parse_error);
    if (text != cached->text)
        memcpy(cached->text, text, cached->length);

    if (status == 0) {
        cached->parse_error = (sen_error_t){ 0 };
        return;
    }
    if (source->type->explain && !sen_is_blank_text(text, cached->length))
        source->type->explain(source->state, cached->text, &cached->parse_error);
    sen_record_source_error(source, &cached->parse_error, true);
}

static bool is_unchanged(const struct sen_cached_document *cached, const sen_document_t *document)
{
    if (!cached->text || !document->text)
        return cached->was_delivered && cached->text == document->text;
    return cached->length == document->length &&
           memcmp(cached->text, document->text, cached->length) == 0;
}

/* Replaces the text of `cached` with an uninitialized buffer for that of `document`. */
static int allocate_text(const sen_source_t *source, struct sen_cached_document *cached,
                         const sen_document_t *document, sen_error_t *error)
{
    char *text = nullptr;

    if (document->text) {
        if (document->length > SEN_DOCUMENT_MAX)
            return sen_error_set(error, SEN_ERROR_LIMIT, "%s: the document is over %zu MiB",
                                 source->name, SEN_DOCUMENT_MAX >> 20);
        text = malloc(document->length + 1);
        if (!text)
            return sen_set_out_of_memory(error);
        text[document->length] = '\0';
    }
    free(cached->text);
    cached->text = text;
    cached->length = text ? document->length : 0;
    cached->was_delivered = true;
    return 0;
}

void sen_source_deliver(sen_source_t *source, const sen_document_t *document)
{
    struct sen_cached_document *cached = sen_get_cached_document(source, document->kind);
    const bool has_changed = !is_unchanged(cached, document);
    sen_error_t error;

    if (has_changed && allocate_text(source, cached, document, &error) != 0) {
        source->has_missed_delivery |= error.code == SEN_ERROR_MEMORY;
        sen_record_read_error(source, &error);
        return;
    }
    source->read_error.code = SEN_OK;
    source->next_id = document->next_id;
    cached->format = document->format ? document->format : SEN_JSON;
    snprintf(cached->version, sizeof cached->version, "%s",
             document->version ? document->version : "");
    if (has_changed)
        load_text(source, cached, document->text);
}

/* Generated text has no comments or layout to preserve, and is faster to rewrite than to edit. */
static bool is_generated(const struct sen_cached_document *cached, const sen_rules_t *rules,
                         sen_kind_t kind)
{
    char *generated = sen_rules_write(rules, kind, cached->format, nullptr);
    const bool is_equal = generated && strcmp(generated, cached->text) == 0;
    free(generated);
    return is_equal;
}

char *sen_compose_document(sen_source_t *source, sen_kind_t kind, const sen_rules_t *rules,
                           sen_error_t *error)
{
    const struct sen_cached_document *cached = sen_get_cached_document(source, kind);
    const char *text = cached->text;
    const sen_parse_options_t options = { .name = source->name,
                                          .kind = get_document_kind(source, cached) };

    /* The users of a store that has `explain` never see its text. */
    if (sen_is_blank_text(text, cached->length) || source->type->explain ||
        is_generated(cached, source->active_rules, options.kind))
        return sen_lists_write(rules, cached->format, &options, error);

    const bool has_nul = strlen(text) != cached->length;
    if (has_nul || (cached->format == SEN_YAML && strchr(text, '\r') && !strchr(text, '\n'))) {
        sen_error_set(error, SEN_ERROR_READ_ONLY, "%s: can be edited only once it is saved %s",
                      source->name, has_nul ? "as UTF-8" : "with LF or CRLF line ends");
        return nullptr;
    }
    return sen_edit_rule_document(text, cached->format, &options, source->active_rules, rules,
                                  error);
}

bool sen_retry_documents(sen_source_t *source)
{
    bool has_retried = false;
    for (size_t i = 0; i < SEN_KIND_COUNT; i++) {
        if (source->documents[i].parse_error.code == SEN_ERROR_MEMORY) {
            load_text(source, &source->documents[i], source->documents[i].text);
            has_retried = true;
        }
    }
    return has_retried;
}
