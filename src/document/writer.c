/* Writing JSON directly, and block-style YAML through libyaml's emitter. */
#include "document/writer.h"

#include "base/error.h"
#include "document/json_text.h"
#include "document/key_normalization.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static int append_yaml_output(void *text, unsigned char *bytes, size_t length)
{
    sen_buffer_append(text, bytes, length);
    return 1;
}

/* `is_initialized` is the result of the call that initialized `event`. */
static void emit_event(struct sen_document_writer *writer, yaml_event_t *event, int is_initialized)
{
    if (is_initialized && writer->text.failed)
        yaml_event_delete(event);
    else if (!is_initialized || !yaml_emitter_emit(&writer->emitter, event))
        writer->text.failed = true;
}

static void emit_scalar(struct sen_document_writer *writer, const char *text, bool is_quoted)
{
    yaml_event_t event;
    emit_event(writer, &event,
               yaml_scalar_event_initialize(
                   &event, nullptr, nullptr, (const yaml_char_t *)text, -1, 1, 1,
                   is_quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE));
}

void sen_writer_init(struct sen_document_writer *writer, sen_format_t format, unsigned line_depth)
{
    *writer = (struct sen_document_writer){ .format = format,
                                            .line_depth = line_depth,
                                            .is_first = true };
    if (format != SEN_YAML)
        return;
    writer->text.failed = !yaml_emitter_initialize(&writer->emitter);
    if (writer->text.failed)
        return;
    yaml_emitter_set_output(&writer->emitter, append_yaml_output, &writer->text);
    yaml_emitter_set_unicode(&writer->emitter, 1);
    yaml_emitter_set_width(&writer->emitter, -1);
    yaml_event_t event;
    emit_event(writer, &event, yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING));
    emit_event(writer, &event,
               yaml_document_start_event_initialize(&event, nullptr, nullptr, nullptr, 1));
}

static void start_line(struct sen_document_writer *writer)
{
    sen_buffer_append_string(&writer->text, "\n");
    for (unsigned i = 0; i < writer->depth; i++)
        sen_buffer_append_string(&writer->text, "  ");
}

/* Writes the separator and `key` that precede a value. `key` must not need escaping. */
static void start_value(struct sen_document_writer *writer, const char *key)
{
    if (writer->format == SEN_YAML) {
        if (key)
            emit_scalar(writer, key, false);
        return;
    }
    bool starts_line = writer->depth > 0 && writer->depth <= writer->line_depth;
    if (!writer->is_first)
        sen_buffer_append_string(&writer->text, starts_line ? "," : ", ");
    writer->is_first = false;
    if (starts_line)
        start_line(writer);
    if (key) {
        sen_buffer_append_string(&writer->text, "\"");
        sen_buffer_append_string(&writer->text, key);
        sen_buffer_append_string(&writer->text, "\": ");
    }
}

void sen_writer_open(struct sen_document_writer *writer, const char *key, char bracket)
{
    start_value(writer, key);
    writer->depth++;
    writer->is_first = true;
    yaml_event_t event;
    if (writer->format != SEN_YAML)
        sen_buffer_append(&writer->text, &bracket, 1);
    else if (bracket == '{')
        emit_event(writer, &event,
                   yaml_mapping_start_event_initialize(&event, nullptr, nullptr, 1,
                                                       YAML_BLOCK_MAPPING_STYLE));
    else
        emit_event(writer, &event,
                   yaml_sequence_start_event_initialize(&event, nullptr, nullptr, 1,
                                                        YAML_BLOCK_SEQUENCE_STYLE));
}

void sen_writer_close(struct sen_document_writer *writer, char bracket)
{
    writer->depth--;
    yaml_event_t event;
    if (writer->format == SEN_YAML) {
        emit_event(writer, &event,
                   bracket == '}' ? yaml_mapping_end_event_initialize(&event)
                                  : yaml_sequence_end_event_initialize(&event));
        return;
    }
    if (!writer->is_first && writer->depth < writer->line_depth)
        start_line(writer);
    writer->is_first = false;
    sen_buffer_append(&writer->text, &bracket, 1);
}

/* Returns whether every YAML parser reads `text` as a string even without quotes. */
static bool is_plain_word(const char *text)
{
    return strspn(text, LETTERS "/") > 0 && text[strspn(text, LETTERS "0123456789/._-")] == '\0' &&
           !sen_key_matches_any(text, "null true false yes no on off y n");
}

void sen_writer_add_string(struct sen_document_writer *writer, const char *key, const char *text)
{
    start_value(writer, key);
    if (writer->format == SEN_YAML) {
        emit_scalar(writer, text, !is_plain_word(text));
        return;
    }
    json_t *string = json_string(text);
    sen_json_append(&writer->text, string, JSON_ENCODE_ANY);
    json_decref(string);
}

void sen_writer_add_literal(struct sen_document_writer *writer, const char *key, const char *text)
{
    start_value(writer, key);
    if (writer->format == SEN_YAML)
        emit_scalar(writer, text, false);
    else
        sen_buffer_append_string(&writer->text, text);
}

char *sen_writer_finish(struct sen_document_writer *writer, sen_error_t *error)
{
    if (writer->format == SEN_YAML) {
        yaml_event_t event;
        emit_event(writer, &event, yaml_document_end_event_initialize(&event, 1));
        emit_event(writer, &event, yaml_stream_end_event_initialize(&event));
        yaml_emitter_delete(&writer->emitter);
    } else if (writer->line_depth > 0) {
        sen_buffer_append_string(&writer->text, "\n");
    }
    char *text = sen_buffer_detach(&writer->text);
    if (!text)
        sen_set_out_of_memory(error);
    return text;
}
