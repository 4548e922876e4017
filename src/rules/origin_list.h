/* The comma-separated list of an authority rule: names, and address ranges in CIDR form. */
#ifndef SEN_RULES_ORIGIN_LIST_H
#define SEN_RULES_ORIGIN_LIST_H

#include <sentinel/entry.h>

struct sen_origin_list;

/* Returns the next name in `*text`, trimmed, and advances `*text`. Its size is 0 at the end. */
sen_arg_t sen_origin_list_read_name(const char **text);

/* Returns -1, and fills in `error`, if `text` is not a valid list. */
int sen_origin_list_validate(const char *text, sen_error_t *error);

/* Returns NULL, and fills in `error`, if `text` is invalid or memory ran out. */
struct sen_origin_list *sen_origin_list_new(const char *text, sen_error_t *error);
void sen_origin_list_free(struct sen_origin_list *list);

/*
 * Returns whether `origin` is one of the names, or an address in one of the ranges. No list
 * contains the empty origin.
 *
 * Threads: any; it neither locks nor allocates.
 */
bool sen_origin_list_contains(const struct sen_origin_list *list, const char *origin,
                              size_t length);

#endif
