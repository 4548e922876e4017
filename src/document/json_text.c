/*
 * Parsing and printing JSON with jansson 2.14, which ignores some allocation failures.
 *
 * If its token buffer cannot grow, the parser drops a byte from a string, aborts, or reads past the
 * buffer. That buffer never shrinks, so TEXT is parsed as ["xx...x",TEXT], in which the padding
 * string is longer than any token of TEXT, and errno is checked before the padding ends. Error
 * positions are then converted back to positions in TEXT.
 */
#include "document/json_text.h"

#include "base/integer.h"

#include <errno.h>
#include <stdio.h>

enum { SEGMENT_COUNT = 5 };

/* The input that jansson reads, as consecutive segments. */
struct padded_input {
    struct segment {
        const char *bytes; /* NULL for the padding */
        size_t size;
    } segments[SEGMENT_COUNT];
    size_t index;
};

/* The first value of a text, measured by its quotes and brackets. It is exact up to any error. */
struct value_scan {
    size_t length;
    size_t max_token_length; /* an upper bound: the longest distance between two commas */
    size_t value_count;
    bool is_closed; /* no string or bracket is open at its end */
};

static size_t read_padded_input(void *buffer, size_t capacity, void *user)
{
    struct padded_input *input = user;
    while (input->index < SEGMENT_COUNT && input->segments[input->index].size == 0)
        input->index++;
    if (input->index == SEGMENT_COUNT || errno == ENOMEM)
        return 0;

    struct segment *segment = &input->segments[input->index];
    const size_t size = sen_min(capacity, segment->size);
    if (segment->bytes) {
        memcpy(buffer, segment->bytes, size);
        segment->bytes += size;
    } else {
        memset(buffer, 'x', size);
    }
    segment->size -= size;
    return size;
}

/* Returns the first quote in [start, end) that is not escaped, or `end`. start[-1] is a quote. */
static const char *find_closing_quote(const char *start, const char *end)
{
    for (const char *quote = start; (quote = memchr(quote, '"', (size_t)(end - quote))); quote++) {
        const char *first_backslash = quote;
        while (first_backslash[-1] == '\\')
            first_backslash--;
        if ((quote - first_backslash) % 2 == 0)
            return quote;
    }
    return end;
}

static struct value_scan scan_first_value(const char *text, size_t length)
{
    struct value_scan scan = { .is_closed = true };
    size_t last_comma = 0;
    size_t depth = 0;
    size_t i = 0;

    for (bool has_ended = false; i < length && !has_ended; i++) {
        const char c = text[i];
        if (c == '"') {
            i = (size_t)(find_closing_quote(text + i + 1, text + length) - text);
            scan.is_closed = i < length;
            has_ended = depth == 0;
        } else if (c == '[' || c == '{') {
            depth++;
            scan.value_count++;
        } else if (depth == 0 && (c == ',' || c == ']' || c == '}')) {
            break;
        } else if (c == ']' || c == '}') {
            has_ended = --depth == 0;
        } else if (c == ',') {
            scan.max_token_length = sen_max(scan.max_token_length, i - last_comma);
            last_comma = i;
            scan.value_count++;
        }
    }
    scan.length = sen_min(i, length);
    scan.max_token_length = sen_max(scan.max_token_length, scan.length - last_comma);
    scan.is_closed &= depth == 0;
    return scan;
}

size_t sen_json_count_values(const char *text, size_t length)
{
    return scan_first_value(text, length).value_count;
}

static size_t skip_whitespace(const char *text, size_t length, size_t offset)
{
    while (offset < length && text[offset] && strchr(" \t\r\n", text[offset]))
        offset++;
    return offset;
}

/* Fills in `error` in jansson's format, for the byte at `offset`. Returns NULL. */
static json_t *set_syntax_error(const char *text, size_t length, size_t offset, const char *cause,
                                json_error_t *error)
{
    *error = (json_error_t){ .line = 1, .position = (int)offset + (offset < length) };
    for (int i = 0; i < error->position; i++) {
        error->line += text[i] == '\n';
        error->column = text[i] == '\n' ? 0 : error->column + ((text[i] & 0xC0) != 0x80);
    }
    if (offset == length)
        (void)snprintf(error->text, sizeof error->text, "%s near end of file", cause);
    else
        (void)snprintf(error->text, sizeof error->text, "%s near '%c'", cause,
                       text[offset] > ' ' && text[offset] <= '~' ? text[offset] : '?');
    return nullptr;
}

static json_t *parse_first_value(const char *text, struct value_scan scan, size_t flags,
                                 json_error_t *error)
{
    /* The token buffer grows at powers of two, so never for the closing quote of an odd length. */
    const size_t padding_size = (scan.max_token_length + 1) | 1;
    const int prefix_size = (int)padding_size + 4;
    struct padded_input input = { .segments = { { "[\"", 2 },
                                                { nullptr, padding_size },
                                                { "\",", 2 },
                                                { text, scan.length },
                                                { "]", scan.is_closed } } };
    errno = 0;
    json_t *array = json_load_callback(read_padded_input, &input, flags, error);
    if (!array && errno == ENOMEM) {
        *error = (json_error_t){ 0 };
    } else if (!array) {
        error->position -= prefix_size;
        error->column -= error->line == 1 ? prefix_size : 0;
    }
    json_t *value = json_incref(json_array_get(array, 1));
    json_decref(array);
    return value;
}

json_t *sen_json_parse(const char *text, size_t length, size_t flags, json_error_t *error)
{
    json_error_t ignored_error;
    error = error ? error : &ignored_error;

    const struct value_scan scan = scan_first_value(text, length);
    const size_t start = skip_whitespace(text, length, 0);
    const bool is_scalar = start == length || (text[start] != '[' && text[start] != '{');
    if (is_scalar && !(flags & JSON_DECODE_ANY))
        return set_syntax_error(text, length, start, "'[' or '{' expected", error);
    if (start == scan.length)
        return set_syntax_error(text, length, start, "unexpected token", error);

    json_t *value = parse_first_value(text, scan, flags, error);
    size_t trailing_offset = skip_whitespace(text, length, scan.length);
    if (!value && is_scalar && strncmp(error->text, "']' expected", 12) == 0)
        trailing_offset = (size_t)error->position - 1; /* the bracket is not part of `text` */
    else if (!value || trailing_offset == length)
        return value;
    json_decref(value);
    return set_syntax_error(text, length, trailing_offset, "end of file expected", error);
}

/* Always reports success: jansson would ignore a failure inside a key. The buffer records it. */
static int append_output(const char *bytes, size_t size, void *buffer)
{
    sen_buffer_append(buffer, bytes, size);
    return 0;
}

void sen_json_append(struct sen_buffer *buffer, const json_t *value, size_t flags)
{
    if (json_dump_callback(value, append_output, buffer, flags) != 0)
        buffer->failed = true;
}

char *sen_json_print(const json_t *value, size_t flags)
{
    struct sen_buffer buffer = { 0 };
    sen_json_append(&buffer, value, flags);
    return sen_buffer_detach(&buffer);
}
