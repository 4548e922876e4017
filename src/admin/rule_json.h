/* Converting rules to and from jansson values, through the library's own parser and writer. */
#ifndef SEN_ADMIN_RULE_JSON_H
#define SEN_ADMIN_RULE_JSON_H

#include "admin/request.h"

/* Returns the array of the rules of `kind`, with their defaults filled in. `request` owns it. */
json_t *sen_rules_to_json(sen_admin_request_t *request, const sen_rules_t *rules, sen_kind_t kind);

/* Returns `rule` with its kind and source, JSON null if `rule` is NULL, or NULL on failure. */
json_t *sen_rule_to_json(const sen_rule_t *rule);

/* Parses rules of `kind` into a list that `request` owns. `strict` rejects unknown fields. */
const sen_rules_t *sen_rules_from_json(sen_admin_request_t *request, const json_t *array,
                                       sen_kind_t kind, bool strict);

/* Returns "flow, degrade, ... or param", for error messages. */
struct sen_kind_names {
    char text[256];
} sen_list_kind_names(void);

#endif
