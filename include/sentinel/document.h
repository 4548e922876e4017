/*
 * Parsing JSON or YAML into a tree, for programs that have their own rule formats. The limits of a
 * rule document apply. Aliases and merge keys are resolved, and duplicate keys are rejected.
 */
#ifndef SENTINEL_DOCUMENT_H
#define SENTINEL_DOCUMENT_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

typedef struct sen_items sen_items_t;

typedef enum sen_item_type {
    SEN_ITEM_NONE, /* the requested item does not exist */
    SEN_ITEM_NULL,
    SEN_ITEM_SCALAR,
    SEN_ITEM_LIST,
    SEN_ITEM_MAP
} sen_item_type_t;

/* One value in the tree. Its pointers are valid until sen_items_free. */
typedef struct sen_item {
    sen_item_type_t type;
    uint32_t line;
    const char *key;  /* the item's key, if its parent is a map */
    const char *text; /* a scalar's text, also for a number or a boolean */
    bool quoted;      /* the YAML syntax marks the scalar as a string */
    const void *opaque;
} sen_item_t;

/*
 * Parses `text`. `options` may be NULL, and its `kind` is ignored.
 *
 * Ownership: the caller frees the result with sen_items_free.
 * Failure:   returns NULL if `text` is malformed or exceeds a limit.
 */
SEN_API sen_items_t *sen_items_parse(const char *text, size_t length, sen_format_t format,
                                     const sen_parse_options_t *options, sen_error_t *error);
SEN_API void sen_items_free(sen_items_t *items);

/* Returns the root of the first document. In YAML, sen_item_next returns the later documents. */
SEN_API sen_item_t sen_items_first(const sen_items_t *items);

/*
 * Return the first child of a list or map, and the next sibling of `item`. If there is none, the
 * result has the type SEN_ITEM_NONE.
 */
SEN_API sen_item_t sen_item_first(sen_item_t parent);
SEN_API sen_item_t sen_item_next(sen_item_t item);

/* Convert a scalar as the rule parser converts a field. Return false if `item` is not valid. */
SEN_API bool sen_item_number(sen_item_t item, double *number);
SEN_API bool sen_item_bool(sen_item_t item, bool *truth);

SEN_END_DECLS

#endif
