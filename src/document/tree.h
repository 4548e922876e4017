/*
 * A JSON or YAML document as a tree in which every value has a line number. Scalars stay text: the
 * field that receives one decides its type, so 8, "8" and 8.0 are equivalent.
 */
#ifndef SEN_DOCUMENT_TREE_H
#define SEN_DOCUMENT_TREE_H

#include "base/arena.h"
#include "base/hash_table.h"
#include "document/diagnostics.h"

#include <sentinel/document.h>

#define SEN_MAX_DEPTH 64
#define SEN_MAX_TEXT_SIZE ((size_t)16 << 20) /* of one key or scalar */
#define SEN_BYTE_ORDER_MARK "\xEF\xBB\xBF"

struct sen_element {
    const char *key; /* of a member of a map */
    union {
        const char *text;          /* of a scalar */
        struct sen_element *first; /* of a list or map; an alias shares its anchor's children */
    };
    struct sen_element *next;
    uint32_t line;
    uint8_t type;          /* a sen_item_type_t */
    bool is_inherited : 1; /* merged in with <<, so a member with an equivalent key overrides it */
    bool is_anchored : 1;
    bool is_quoted : 1; /* YAML marks the scalar as a string */
    bool is_block : 1;  /* a list or map without brackets */
};

/* The range of a value after any byte order mark: in bytes for JSON, in characters for YAML. */
struct sen_source_span {
    uint32_t start, end;
};

struct sen_name_entry {
    uint64_t hash;
    const char *name;
    const void *value;
    const struct sen_element *map; /* for a key: the last map that had it */
};

/* A zeroed table is empty. */
struct sen_name_table {
    struct sen_hash_table entries;
    struct sen_arena arena;
};

/* Before parsing, zero it and set `diagnostics` and, optionally, `has_spans`. */
struct sen_tree {
    struct sen_diagnostics *diagnostics;
    bool has_spans;            /* each element is followed by its sen_source_span */
    struct sen_element *first; /* the list of roots: YAML may have several documents */
    struct sen_arena arena;
    size_t value_count; /* these two count an alias as its expansion */
    size_t text_size;
    char *text_block; /* holds short texts without alignment padding */
    size_t text_block_available;
    const char *text_cache[256]; /* indexed by hash, so that rules share their keys */
    struct sen_name_table keys;
};

/* Returns whether `*text` started with a byte order mark. */
bool sen_skip_byte_order_mark(const char **text, size_t *length);

/* Fills in the error for a document larger than SEN_DOCUMENT_MAX, and returns -1. */
int sen_set_document_too_large(sen_error_t *error);

/* Returns false after reporting an error. Call sen_tree_free in either case. */
bool sen_tree_parse(struct sen_tree *tree, const char *text, size_t length, sen_format_t format);
void sen_tree_free(struct sen_tree *tree);

static inline bool sen_element_is(const struct sen_element *element, sen_item_type_t type)
{
    return element && element->type == type;
}

/* Returns the text of a scalar; NULL for any other `element`, including NULL. */
static inline const char *sen_element_get_text(const struct sen_element *element)
{
    return sen_element_is(element, SEN_ITEM_SCALAR) ? element->text : nullptr;
}

/* Returns the first child of a list or map; NULL for any other `element`, including NULL. */
static inline const struct sen_element *sen_element_get_first(const struct sen_element *element)
{
    return element && element->type >= SEN_ITEM_LIST ? element->first : nullptr;
}

/* Iterates a list, or a single value that stands for a list of one. `previous` starts as NULL. */
static inline const struct sen_element *sen_element_next_entry(const struct sen_element *list,
                                                               const struct sen_element *previous)
{
    if (list->type != SEN_ITEM_LIST)
        return previous ? nullptr : list;
    return previous ? previous->next : list->first;
}

size_t sen_element_count_children(const struct sen_element *element);

/* The tree of `element` must have `has_spans` set. */
static inline struct sen_source_span sen_element_get_span(const struct sen_element *element)
{
    return *(const struct sen_source_span *)(element + 1);
}

/* Returns the first member whose key matches one of `words`; NULL if none, or `map` is no map. */
const struct sen_element *sen_element_find_member(const struct sen_element *map, const char *words);

void sen_report_duplicate_key(struct sen_diagnostics *diagnostics, const struct sen_element *member,
                              const struct sen_element *first);

/* The rest is for parsers. Each function reports its own failure, and returns NULL or false. */

bool sen_tree_parse_json(struct sen_tree *tree, const char *text, size_t length);
bool sen_tree_parse_yaml(struct sen_tree *tree, const char *text, size_t length);

/* The results of these three last as long as `tree`. */
void *sen_tree_allocate(struct sen_tree *tree, size_t size);
struct sen_element *sen_tree_new_element(struct sen_tree *tree, sen_item_type_t type,
                                         uint32_t line);
const char *sen_tree_copy_text(struct sen_tree *tree, const char *text, size_t length,
                               uint32_t line);

void sen_tree_set_span(const struct sen_tree *tree, struct sen_element *element, size_t start,
                       size_t end);

/* Adds to tree->value_count and tree->text_size, and checks their limits. */
bool sen_tree_charge(struct sen_tree *tree, size_t value_count, size_t text_size, uint32_t line);

/* These two check the limits of one list or map, and of one key or scalar. */
bool sen_tree_check_container(struct sen_tree *tree, unsigned depth, size_t child_count,
                              uint32_t line);
bool sen_tree_check_text_size(struct sen_tree *tree, size_t size, uint32_t line);

/* Reports each duplicate key of a complete `map`. Returns false only if parsing must stop. */
bool sen_tree_check_duplicate_keys(struct sen_tree *tree, struct sen_element *map);

/* Returns the entry of `name`. A new entry borrows `name`, and is otherwise zeroed. */
struct sen_name_entry *sen_name_table_get_or_create(struct sen_name_table *table, const char *name,
                                                    struct sen_diagnostics *diagnostics);
void sen_name_table_clear(struct sen_name_table *table);

#endif
