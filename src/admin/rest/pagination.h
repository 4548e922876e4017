/* Searching and paging a REST listing, so that a client fetches only the items that it shows. */
#ifndef SEN_ADMIN_REST_PAGINATION_H
#define SEN_ADMIN_REST_PAGINATION_H

#include "admin/request.h"

struct sen_pagination {
    const char *search; /* NULL matches every item */
    int64_t offset;
    int64_t limit;
    int64_t match_count;
    int64_t item_count;
    struct sen_buffer items; /* as text, since JSON values would take ten times the memory */
};

/* Reads the parameters `search`, `offset` and `limit`. */
int sen_pagination_init(struct sen_pagination *page, sen_admin_request_t *request);

/* Counts an item if `name` matches the search, and returns whether it is on the page. */
bool sen_pagination_accept(struct sen_pagination *page, sen_arg_t name);

/* Takes ownership of `item`. */
void sen_pagination_add(struct sen_pagination *page, json_t *item);

/*
 * Replies with "total", the members of `fields` and the items under `key`, frees the items and
 * returns 0. `fields` may be NULL.
 */
int sen_pagination_reply(struct sen_pagination *page, sen_admin_request_t *request, const char *key,
                         json_t *fields);

#endif
