/* Tokenizing JSON, and checking the limits of a document before it is parsed. */
#include "document/tokenizer.h"

#include "base/integer.h"
#include "document/tree.h"

#include <limits.h>
#include <string.h>

enum byte_class { IN_WORD, PUNCTUATION, ENDS_WORD };

/* 0xC2 is the first byte of a no-break space. */
static const uint8_t byte_classes[UCHAR_MAX + 1] = {
    ['['] = PUNCTUATION, [']'] = PUNCTUATION, ['{'] = PUNCTUATION, ['}'] = PUNCTUATION,
    [','] = PUNCTUATION, [':'] = PUNCTUATION, [' '] = ENDS_WORD,   ['\t'] = ENDS_WORD,
    ['\r'] = ENDS_WORD,  ['\n'] = ENDS_WORD,  ['"'] = ENDS_WORD,   ['/'] = ENDS_WORD,
    ['#'] = ENDS_WORD,   [0xC2] = ENDS_WORD,
};

static bool starts_with_pair(const char *cursor, const char *end, const char pair[2])
{
    return cursor[0] == pair[0] && cursor + 1 < end && cursor[1] == pair[1];
}

static bool is_line_end(const char *cursor, const char *end)
{
    return *cursor == '\n' || (*cursor == '\r' && !starts_with_pair(cursor, end, "\r\n"));
}

/* Skips a comment, or a no-break space, which text copied from a web page often has. */
static const char *skip_ignored_text(const char *cursor, const char *end, uint32_t *line)
{
    if (*cursor == '#' || starts_with_pair(cursor, end, "//")) {
        while (cursor < end && *cursor != '\r' && *cursor != '\n')
            cursor++;
    } else if (starts_with_pair(cursor, end, "/*")) {
        const char *terminator = memmem(cursor + 2, (size_t)(end - cursor - 2), "*/", 2);
        for (; terminator && cursor < terminator + 2; cursor++)
            *line += is_line_end(cursor, end);
    } else if (starts_with_pair(cursor, end, "\xC2\xA0")) {
        cursor += 2;
    }
    return cursor;
}

static const char *find_token_end(const char *cursor, const char *end)
{
    const char first = *cursor++;
    if (first == '"') {
        while (cursor < end && *cursor != '"' && *cursor != '\n')
            cursor += *cursor == '\\' && cursor + 1 < end ? 2 : 1;
        return cursor + (cursor < end && *cursor == '"');
    }
    if (byte_classes[(unsigned char)first] != PUNCTUATION)
        while (cursor < end && byte_classes[(unsigned char)*cursor] == IN_WORD)
            cursor++;
    return cursor;
}

struct sen_json_token sen_json_get_next_token(struct sen_json_token token, const char *end)
{
    const char *cursor = token.text + token.length;
    uint32_t line = token.line;

    while (cursor < end) {
        if (*cursor == ' ' || *cursor == '\t') {
            cursor++;
        } else if (*cursor == '\n' || *cursor == '\r') {
            line += is_line_end(cursor++, end);
        } else {
            const bool may_be_ignored =
                *cursor != '"' && byte_classes[(unsigned char)*cursor] == ENDS_WORD;
            const char *after = may_be_ignored ? skip_ignored_text(cursor, end, &line) : cursor;
            if (after == cursor)
                return (struct sen_json_token){ cursor,
                                                (uint32_t)(find_token_end(cursor, end) - cursor),
                                                line };
            cursor = after;
        }
    }
    return (struct sen_json_token){ cursor, 0, line };
}

struct sen_json_token sen_json_get_first_token(const char *text, const char *end)
{
    return sen_json_get_next_token((struct sen_json_token){ .text = text, .line = 1 }, end);
}

bool sen_json_check_limits(const char *text, size_t length, struct sen_diagnostics *diagnostics)
{
    const char *end = text + length;
    struct sen_tree counter = { .diagnostics = diagnostics }; /* only its limits are used */
    size_t child_counts[SEN_MAX_DEPTH + 2] = { 0 };
    unsigned depth = 0;

    if (memchr(text, '\0', length))
        return sen_report_problem(
            diagnostics, SEN_ERROR_INVALID, 0, nullptr,
            "invalid JSON: it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    for (struct sen_json_token token = sen_json_get_first_token(text, end), next; token.length;
         token = next) {
        if (starts_with_pair(token.text, end, "/*"))
            return sen_report_problem(diagnostics, SEN_ERROR_INVALID, token.line, nullptr,
                                      "invalid JSON: this comment is never closed");
        if (!sen_tree_check_text_size(&counter, sen_saturating_sub(token.length, 2), token.line))
            return false; /* the two quotes do not count */
        next = sen_json_get_next_token(token, end);
        const bool is_key = sen_json_get_token_type(next) == ':' && !sen_json_is_opening(token);
        depth -= sen_json_is_closing(token) && depth > 0;
        if (sen_json_is_closing(token) || sen_json_is_separator(token) || is_key)
            continue;

        const size_t sibling_count = ++child_counts[depth];
        if (sen_json_is_opening(token))
            child_counts[++depth] = 0;
        if (!sen_tree_charge(&counter, 1, 0, token.line) ||
            !sen_tree_check_container(&counter, depth, sibling_count, token.line))
            return false;
    }
    return true;
}
