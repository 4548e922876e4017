/* Applying the list that a client of setRules has pushed, as a difference from the active rules. */
#ifndef SEN_ADMIN_DASHBOARD_PUSH_H
#define SEN_ADMIN_DASHBOARD_PUSH_H

#include "admin/request.h"

/*
 * Writes each rule that the parameter `data` changes to its source. `listed_revision` is that of
 * the client's last listing, or 0 if unknown. Returns the number of changes, or -1.
 */
int sen_push_apply(sen_admin_request_t *request, sen_kind_t kind, uint64_t listed_revision);

#endif
