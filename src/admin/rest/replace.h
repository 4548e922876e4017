/* Replacing a source's rules with a listing that a client has edited. */
#ifndef SEN_ADMIN_REST_REPLACE_H
#define SEN_ADMIN_REST_REPLACE_H

#include "admin/active_rules.h"

/*
 * Works like sen_rules_replace_kinds, with a list for each kind, or NULL to leave a kind unchanged.
 * A list may also contain other sources' rules: those are skipped if unchanged, and rejected
 * otherwise. Every list is checked before the first write, and each source is written once.
 */
int sen_replace_source_rules(sen_admin_request_t *request, const struct sen_active_rules *active,
                             const sen_rules_t *const lists[SEN_KIND_COUNT],
                             const sen_edit_options_t *options);

#endif
