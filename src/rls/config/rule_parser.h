/* Parsing rule files, in Sentinel's format and in envoyproxy/ratelimit's. */
#ifndef SEN_RLS_CONFIG_RULE_PARSER_H
#define SEN_RLS_CONFIG_RULE_PARSER_H

#include "rls/config/rule_tree.h"

#include <sentinel/document.h>
#include <sentinel/engine.h>
#include <sentinel/files.h>

struct rls_parser {
    /* The caller sets these, and zeroes the rest. */
    sen_engine_t *engine;
    const struct rls_rule_tree *active_rules; /* to detect truncated files; may be NULL */
    bool merge_domains;                       /* several files may add to one domain */

    struct rls_rule_tree *tree;
    const char *file_path;
    size_t error_count, warning_count;
    size_t item_count, text_size; /* totals over all files */
    bool limit_exceeded;          /* one of those totals is too large, so parsing has stopped */
    bool out_of_memory;
};

/* Logs each error and warning. Returns a tree that the caller owns, or NULL after an error. */
struct rls_rule_tree *sen_rls_parse_rule_files(struct rls_parser *parser, const sen_file_t *files,
                                               size_t count);

/* The rest is for the two formats. */

void sen_rls_parse_sentinel_document(struct rls_parser *parser, sen_item_t document);
void sen_rls_parse_ratelimit_document(struct rls_parser *parser, sen_item_t document);

/* Logs a message with the line and key of `item`. */
[[gnu::format(printf, 4, 5)]] void sen_rls_report(struct rls_parser *parser, sen_log_level_t level,
                                                  sen_item_t item, const char *format, ...);
#define sen_rls_report_error(parser, ...) sen_rls_report(parser, SEN_LOG_ERROR, __VA_ARGS__)
#define sen_rls_report_warning(parser, ...) sen_rls_report(parser, SEN_LOG_WARNING, __VA_ARGS__)

/* Returns `memory`, after reporting an error if it is NULL. */
void *sen_rls_check_alloc(struct rls_parser *parser, void *memory);

/* A member that is absent or null is returned with no type, and with the line of `map`. */
sen_item_t sen_rls_get_member(sen_item_t map, const char *key);

/* Returns whether `item` is present and has `type`. Reports an error for another type. */
bool sen_rls_expect_type(struct rls_parser *parser, sen_item_t item, sen_item_type_t type);

/* Returns the text of a scalar member, or "" if there is none. */
const char *sen_rls_get_text(struct rls_parser *parser, sen_item_t map, const char *key);

/* `keys` is NULL-terminated. */
bool sen_rls_is_listed(const char *key, const char *const *keys);

/* Reports `member` with `cause`, and suggests the element of `keys` that is similar to its key. */
void sen_rls_report_unknown_key(struct rls_parser *parser, sen_log_level_t level, sen_item_t member,
                                const char *const *keys, const char *cause);

/* Adds one item with `text_size` bytes to the totals. Reports and returns false past a limit. */
bool sen_rls_charge_item(struct rls_parser *parser, sen_item_t item, size_t text_size);

/* These three add to the tree, or report an error and return NULL. */
struct rls_node *sen_rls_define_node(struct rls_parser *parser, sen_item_t item,
                                     struct rls_node *parent, const char *key, const char *value);
struct rls_rule *sen_rls_define_rule(struct rls_parser *parser, struct rls_node *node);
struct rls_node *sen_rls_define_domain(struct rls_parser *parser, sen_item_t document,
                                       bool is_sentinel_format);

#endif
