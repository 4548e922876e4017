/* What the REST handlers that edit rules share with those that list them. */
#ifndef SEN_ADMIN_REST_RULE_LISTING_H
#define SEN_ADMIN_REST_RULE_LISTING_H

#include "admin/request.h"

#include <sentinel/edit.h>

/* The rules that a request refers to, from its path, its query and If-Match. */
struct sen_rule_selector {
    sen_kind_t kind; /* SEN_KIND_ANY selects every kind */
    int64_t id;
    sen_edit_options_t options;
};

int sen_parse_rule_selector(sen_admin_request_t *request, struct sen_rule_selector *selector);

/* These reply with a listing of the selected active rules, and with the one that has the id. */
int sen_reply_with_rules(sen_admin_request_t *request, const struct sen_rule_selector *selector);
int sen_reply_with_rule(sen_admin_request_t *request, const struct sen_rule_selector *selector);

#endif
