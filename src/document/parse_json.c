/*
 * Parsing JSON into a tree. jansson's values take many times the size of their text, so it parses
 * one chunk at a time. Tokens accumulate in a buffer. When an array or object reaches CHUNK_SIZE,
 * it is closed at its next comma and parsed, its children are added to the tree, and the buffer is
 * truncated to its opening bracket.
 */
#include "base/integer.h"
#include "document/json_text.h"
#include "document/tokenizer.h"
#include "document/tree.h"

/* Larger chunks are no faster, and fuzzer inputs would never fill one. */
enum { CHUNK_SIZE = 1024 };

/* In valid text each level buffers about one chunk at most, and a token has at least one byte. */
#define MAX_BUFFERED_TOKENS ((size_t)(SEN_MAX_DEPTH + 2) * CHUNK_SIZE)

/* jansson's values are in document order, so conversion reads these tokens in step with them. */
struct buffered_token {
    struct sen_json_token token;
    size_t offset;
    struct sen_element *element; /* of an opening bracket, once a chunk has been converted */
    struct sen_element **tail;   /* the link to the next child of `element` */
};

struct json_parser {
    struct sen_tree *tree;
    const char *text;
    struct sen_buffer buffer;
    struct buffered_token *tokens;
    size_t token_count;
    struct buffered_token *next;         /* the next token to convert */
    size_t open_brackets[SEN_MAX_DEPTH]; /* the indexes in `tokens` of the unclosed brackets */
    unsigned depth;
};

/* parse_buffer reports any failure to allocate. */
static void buffer_token(struct json_parser *parser, struct sen_json_token token,
                         struct sen_json_token next)
{
    parser->tokens[parser->token_count++] =
        (struct buffered_token){ .token = token, .offset = parser->buffer.size };
    sen_buffer_append(&parser->buffer, token.text, token.length);
    if (next.text > token.text + token.length && !sen_json_is_separator(token))
        sen_buffer_append(&parser->buffer, next.line > token.line ? "\n" : " ", 1);
}

static const char *get_hint(const json_error_t *error)
{
    if (json_error_code(error) == json_error_invalid_utf8)
        return "; save it as UTF-8";
    if (strncmp(error->text, "invalid escape", 14) == 0)
        return "; a backslash is written \\\\";
    if (json_error_code(error) != json_error_invalid_syntax)
        return "";
    if (strncmp(error->text, "string or '}' expected", 22) == 0)
        return "; a key takes double quotes";
    bool follows_value = strncmp(error->text, "'}' expected", 12) == 0 ||
                         strncmp(error->text, "']' expected", 12) == 0;
    return follows_value ? "; is a comma missing?" : "";
}

static void report_syntax_error(const struct json_parser *parser, const json_error_t *error)
{
    struct sen_diagnostics *diagnostics = parser->tree->diagnostics;
    const enum json_error_code code = json_error_code(error);

    /* jansson stops just after an unexpected token, and just before an invalid byte. */
    const size_t error_offset = (size_t)error->position + (code == json_error_invalid_utf8);
    const struct buffered_token *last = parser->tokens + parser->token_count - 1;
    while (last > parser->tokens && last->offset >= error_offset)
        last--;

    const struct sen_json_token token = last->token;
    if (code != json_error_duplicate_key) {
        sen_report_problem(diagnostics, SEN_ERROR_INVALID, token.line, nullptr,
                           "invalid JSON: %s%s", error->text, get_hint(error));
        return;
    }
    char key[80];
    (void)snprintf(key, sizeof key, "%.*s", (int)token.length - 2, token.text + 1);
    sen_report_problem(diagnostics, SEN_ERROR_INVALID, token.line, key, "%s: duplicate key", key);
}

/* Parses the buffer from `offset`. Returns NULL after reporting an error. */
static json_t *parse_buffer(struct json_parser *parser, size_t offset)
{
    if (parser->buffer.failed) {
        sen_report_out_of_memory(parser->tree->diagnostics);
        return nullptr;
    }
    json_error_t error;
    json_t *value = sen_json_parse(parser->buffer.data + offset, parser->buffer.size - offset,
                                   JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL |
                                       JSON_REJECT_DUPLICATES,
                                   &error);

    if (value)
        return value;
    if (sen_json_is_out_of_memory(&error))
        sen_report_out_of_memory(parser->tree->diagnostics);
    else if (offset > 0) /* the text before the chunk may have an earlier error */
        json_decref(parse_buffer(parser, 0));
    else
        report_syntax_error(parser, &error);
    return nullptr;
}

static struct sen_element *convert_value(struct json_parser *parser, json_t *value);

static struct sen_element *convert_member(struct json_parser *parser, void *member)
{
    const uint32_t line = parser->next->token.line;
    const char *name = json_object_iter_key(member);
    const char *key = sen_tree_copy_text(parser->tree, name, strlen(name), line);

    parser->next += 2; /* the key and the colon */
    struct sen_element *element =
        key ? convert_value(parser, json_object_iter_value(member)) : nullptr;
    if (element) {
        element->key = key;
        element->line = line;
    }
    return element;
}

/* Appends the children of `value` to its element, and consumes its closing bracket. */
static struct sen_element *convert_children(struct json_parser *parser, json_t *value)
{
    struct buffered_token *bracket = parser->next++;
    const bool is_list = json_is_array(value);
    const size_t count = is_list ? json_array_size(value) : json_object_size(value);
    void *member = json_object_iter(value);

    if (!bracket->element) {
        bracket->element = sen_tree_new_element(
            parser->tree, is_list ? SEN_ITEM_LIST : SEN_ITEM_MAP, bracket->token.line);
        if (!bracket->element)
            return nullptr;
        bracket->tail = &bracket->element->first;
    }
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(value, member)) {
        parser->next += i > 0; /* the comma */
        *bracket->tail = is_list ? convert_value(parser, json_array_get(value, i))
                                 : convert_member(parser, member);
        if (!*bracket->tail)
            return nullptr;
        bracket->tail = &(*bracket->tail)->next;
    }
    parser->next++;
    return bracket->element;
}

static struct sen_element *convert_scalar(struct json_parser *parser, const json_t *value)
{
    const struct sen_json_token token = parser->next++->token;
    struct sen_element *element = sen_tree_new_element(parser->tree, SEN_ITEM_NULL, token.line);
    if (!element || json_is_null(value))
        return element;

    /* A number keeps its source text, because a double cannot represent every id. */
    element->type = SEN_ITEM_SCALAR;
    element->text = json_is_string(value)
                        ? sen_tree_copy_text(parser->tree, json_string_value(value),
                                             json_string_length(value), token.line)
                        : sen_tree_copy_text(parser->tree, token.text, token.length, token.line);
    return element->text ? element : nullptr;
}

static struct sen_element *convert_value(struct json_parser *parser, json_t *value)
{
    const struct sen_json_token first = parser->next->token;
    /* jansson has compared the keys only within each chunk. */
    const bool spans_chunks = parser->next->element && json_is_object(value);
    struct sen_element *element = sen_json_is_opening(first) ? convert_children(parser, value)
                                                             : convert_scalar(parser, value);
    if (!element || (spans_chunks && !sen_tree_check_duplicate_keys(parser->tree, element)))
        return nullptr;

    const struct sen_json_token last = parser->next[-1].token;
    sen_tree_set_span(parser->tree, element, (size_t)(first.text - parser->text),
                      (size_t)(last.text - parser->text) + last.length);
    return element;
}

/* Converts the buffered children of the innermost container. Called in place of a comma. */
static bool flush_chunk(struct json_parser *parser, uint32_t line)
{
    const size_t index = parser->open_brackets[parser->depth - 1];
    const size_t offset = parser->tokens[index].offset;
    const struct sen_json_token closing = { parser->buffer.data[offset] == '[' ? "]" : "}", 1,
                                            line };

    buffer_token(parser, closing, closing);
    json_t *chunk = parse_buffer(parser, offset);
    parser->next = &parser->tokens[index];
    const bool is_converted = chunk && convert_children(parser, chunk);
    json_decref(chunk);
    parser->token_count = index + 1;
    parser->buffer.size = offset + 1;
    return is_converted;
}

static bool process_token(struct json_parser *parser, struct sen_json_token token,
                          struct sen_json_token next)
{
    if (sen_json_is_opening(token)) {
        parser->open_brackets[parser->depth++] = parser->token_count;
    } else if (sen_json_is_closing(token)) {
        parser->depth -= parser->depth > 0;
    } else if (sen_json_get_token_type(token) == ',' && parser->depth > 0) {
        const struct sen_json_token last = parser->tokens[parser->token_count - 1].token;
        const bool follows_value = !sen_json_is_opening(last) && !sen_json_is_separator(last);
        const size_t size =
            parser->buffer.size - parser->tokens[parser->open_brackets[parser->depth - 1]].offset;
        if (follows_value && sen_json_is_closing(next)) /* a trailing comma */
            return true;
        if (follows_value && size >= CHUNK_SIZE)
            return flush_chunk(parser, token.line);
    }
    buffer_token(parser, token, next);
    return true;
}

static bool read_tokens(struct json_parser *parser, const char *end)
{
    struct sen_json_token token = sen_json_get_first_token(parser->text, end);
    if (!token.length)
        return true;
    /* At MAX_BUFFERED_TOKENS the text is invalid, and parsing the buffer reports the error. */
    for (struct sen_json_token next; token.length && parser->token_count < MAX_BUFFERED_TOKENS;
         token = next) {
        next = sen_json_get_next_token(token, end);
        if (!process_token(parser, token, next))
            return false;
    }
    json_t *root = parse_buffer(parser, 0);
    parser->next = parser->tokens;
    parser->tree->first = root ? convert_value(parser, root) : nullptr;
    json_decref(root);
    return parser->tree->first != nullptr;
}

bool sen_tree_parse_json(struct sen_tree *tree, const char *text, size_t length)
{
    if (!sen_json_check_limits(text, length, tree->diagnostics))
        return false;
    struct json_parser parser = { .tree = tree, .text = text };
    parser.tokens = malloc((sen_min(length, MAX_BUFFERED_TOKENS) + 1) * sizeof *parser.tokens);
    const bool is_parsed = parser.tokens ? read_tokens(&parser, text + length)
                                         : sen_report_out_of_memory(tree->diagnostics);
    free(parser.buffer.data);
    free(parser.tokens);
    return is_parsed;
}
