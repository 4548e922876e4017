/* Registering the port with Sentinel's dashboard, and tracking the dashboard's addresses. */
#ifndef SEN_ADMIN_DASHBOARD_HEARTBEAT_H
#define SEN_ADMIN_DASHBOARD_HEARTBEAT_H

#include "admin/request.h"

/* The dashboard selects its protocol by this version: below 1.6.0 it would push rules by GET. */
#define SEN_PROTOCOL_VERSION "1.8.9-libsentinel-" SEN_VERSION

/*
 * Resolves the dashboard's name and stores its addresses in admin->access, but sends nothing.
 * Returns NULL if a setting is invalid, or if the dashboard could never reach admin->address.
 */
struct sen_heartbeat *sen_heartbeat_new(sen_admin_t *admin, const sen_admin_config_t *config,
                                        sen_error_t *error);
int sen_heartbeat_start(struct sen_heartbeat *heartbeat, sen_error_t *error);
void sen_heartbeat_free(struct sen_heartbeat *heartbeat);

/* Returns the dashboard's host and the result of the last heartbeat, for /api/v1/status. */
json_t *sen_heartbeat_get_status(struct sen_heartbeat *heartbeat);

#endif
