/* Building the response to a request that has been decided. */
#ifndef SEN_RLS_SERVICE_RESPONSE_H
#define SEN_RLS_SERVICE_RESPONSE_H

#include "rls/service/decision.h"

/* Sets `response` and `metadata`, and updates the metrics and access log. Returns the status. */
struct rls_status sen_rls_build_response(struct rls_decision *decision);

/* Sets `metadata` from the statuses of `decision`. Returns false if memory ran out. */
bool sen_rls_build_metadata(struct rls_decision *decision);

/* Writes a line per descriptor to standard output, in the format of Sentinel's token server. */
void sen_rls_write_access_log(const struct rls_decision *decision);

#endif
