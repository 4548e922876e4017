/* The state of a running admin. */
#ifndef SEN_ADMIN_STATE_H
#define SEN_ADMIN_STATE_H

#include "admin/access.h"
#include "admin/dashboard/client_revisions.h"
#include "admin/edit_queue.h"
#include "admin/metrics/monitor.h"

struct sen_admin {
    sen_engine_t *engine;
    pid_t pid; /* of the process in which the threads run */
    sen_metrics_collect_t *collect;
    void *collect_user;
    struct sen_access access;
    _Atomic(struct sen_custom_command *) commands; /* newest first; immutable once published */
    struct sen_monitor *monitor;
    struct sen_client_revisions client_revisions;

    /* These serve the admin's own port. */
    struct in6_addr address;
    int port;
    int listen_fd; /* -1 if there is none */
    char url[80];
    struct sen_http_server_config server_config;
    struct sen_http_server *server;
    struct sen_edit_queue edit_queue;
    struct sen_heartbeat *heartbeat; /* NULL without a dashboard */
};

#endif
