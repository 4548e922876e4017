/* Access control. docs/admin.md describes the same policy for operators. */
#ifndef SEN_ADMIN_ACCESS_H
#define SEN_ADMIN_ACCESS_H

#include "admin/request.h"

#include <limits.h>
#include <pthread.h>

#define SEN_MAX_DASHBOARD_RANGES 64
#define SEN_MAX_DASHBOARD_ADDRESSES 16

/* The addresses that the dashboard's host name resolves to. */
struct sen_dashboard_addresses {
    struct in6_addr addresses[SEN_MAX_DASHBOARD_ADDRESSES];
    size_t count;
};

struct sen_access {
    char *token;
    char *host_names;
    char machine_name[HOST_NAME_MAX + 1];
    bool on_loopback;
    bool open_metrics;
    bool has_dashboard; /* `dashboard` or `dashboard_ranges` is configured */
    struct sen_cidr ranges[SEN_MAX_DASHBOARD_RANGES];
    size_t range_count;

    pthread_mutex_t lock; /* guards `dashboard`, which each heartbeat updates */
    struct sen_dashboard_addresses dashboard;
};

/* Call sen_access_free afterwards, even if this fails. */
int sen_access_init(struct sen_access *access, const sen_admin_config_t *config, bool on_loopback,
                    sen_error_t *error);
void sen_access_free(struct sen_access *access);

/* Checks the peer and the headers against the route's permission, and sets request->has_token. */
int sen_access_check(struct sen_access *access, sen_admin_request_t *request);

#endif
