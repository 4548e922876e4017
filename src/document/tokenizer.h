/*
 * Splitting JSON with comments into tokens with line numbers; jansson supports neither, and has no
 * size limits. The grammar is not checked: unrecognized text becomes a token for jansson to reject.
 */
#ifndef SEN_DOCUMENT_TOKENIZER_H
#define SEN_DOCUMENT_TOKENIZER_H

#include "document/diagnostics.h"

/* A string, number, word or punctuation mark. */
struct sen_json_token {
    const char *text;
    uint32_t length; /* 0 at the end of the text */
    uint32_t line;
};

/* Returns false, after reporting an error, if `text` cannot be tokenized or exceeds a limit. */
bool sen_json_check_limits(const char *text, size_t length, struct sen_diagnostics *diagnostics);

/* The text must have passed sen_json_check_limits. */
struct sen_json_token sen_json_get_first_token(const char *text, const char *end);
struct sen_json_token sen_json_get_next_token(struct sen_json_token token, const char *end);

/* Returns the first byte of `token`, or 0 at the end of the text. */
static inline char sen_json_get_token_type(struct sen_json_token token)
{
    return (char)(token.length ? *token.text : 0);
}

static inline bool sen_json_is_opening(struct sen_json_token token)
{
    return sen_json_get_token_type(token) == '[' || sen_json_get_token_type(token) == '{';
}

static inline bool sen_json_is_closing(struct sen_json_token token)
{
    return sen_json_get_token_type(token) == ']' || sen_json_get_token_type(token) == '}';
}

static inline bool sen_json_is_separator(struct sen_json_token token)
{
    return sen_json_get_token_type(token) == ',' || sen_json_get_token_type(token) == ':';
}

#endif
