/* The server's settings. They do not change after options.c has filled them in. */
#ifndef SEN_RLS_CONFIG_SETTINGS_H
#define SEN_RLS_CONFIG_SETTINGS_H

#include "base/arena.h"

#include <sentinel/engine.h>

#include <stdio.h>

/* Port 0 selects any free port. */
#define RLS_PORT_OFF (-1)
#define RLS_PORT_UNSET (-2) /* the admin port then has the library's default */

#define RLS_MAX_THREADS 256

struct rls_address {
    const char *host;
    int port;
};

struct rls_tls_settings {
    const char *cert, *key;
    const char *client_ca, *client_san;
};

struct rls_settings {
    enum { RLS_SERVE, RLS_CHECK, RLS_HELP, RLS_VERSION } action;
    const char *rules_path;
    bool merge_domains;

    const char *host;
    struct rls_address grpc, http, debug, metrics;
    const char *grpc_socket;
    const char *metrics_path;
    struct rls_tls_settings tls;
    int admin_port;
    const char *admin_token;
    bool open_metrics;

    const char *redis_url;
    const char *redis_prefix;
    uint64_t redis_timeout_ms;
    const char *app;
    int replicas;
    sen_log_level_t log_level;
    int threads;
    int max_keys;
    int max_connections;
    uint64_t idle_timeout_ms, max_age_ms, max_age_grace_ms, drain_delay_ms;

    bool shadow_mode, quota_mode;
    bool peek_before_charge; /* if one descriptor is over its limit, the others are not charged */
    bool dynamic_metadata;
    bool response_headers;
    const char *header_names[3]; /* limit, remaining and reset */
    double near_limit_ratio;
    bool access_log;
    bool health_requires_rules, health_requires_redis;

    struct sen_arena strings; /* holds the values that are not in argv or the environment */
};

#endif
