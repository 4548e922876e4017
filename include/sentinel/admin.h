/*
 * The admin port, an HTTP server for Sentinel's dashboard commands, the REST API, Prometheus
 * metrics and a web console. It also sends heartbeats to the dashboard, and writes the metric log
 * and the block log. Link with sentinel-admin.
 */
#ifndef SENTINEL_ADMIN_H
#define SENTINEL_ADMIN_H

#include <sentinel/entry.h>

SEN_BEGIN_DECLS

typedef struct sen_admin sen_admin_t;
typedef struct sen_admin_request sen_admin_request_t;
typedef struct sen_metrics sen_metrics_t;

/* Adds the program's series to `metrics`, with sen_metrics_family and sen_metrics_sample. */
typedef void sen_metrics_collect_t(void *user, sen_metrics_t *metrics);

#define SEN_ADMIN_DEFAULT_PORT 8719
#define SEN_ADMIN_ANY_PORT (-1) /* the kernel chooses a free port */
#define SEN_ADMIN_NO_PORT (-2)  /* open no port, and only write the logs */

/* An empty string is equivalent to NULL. A list is a comma-separated string. */
typedef struct sen_admin_config {
    /* The IPv4 or IPv6 address to listen on. Default 127.0.0.1. */
    const char *host;
    /* The exact port to open; there is no fallback to another. Default: 8719, or the next free
     * port. */
    int port;
    /* The secret that a request must send as `Authorization: Bearer` to make a change. If `host` is
     * not a loopback address, reading requires it too. */
    const char *token;
    /* The names that are accepted in the Host header, in addition to IP addresses, localhost and
     * the machine's host name. */
    const char *host_names;
    /* Serve /metrics without the token, even if `host` is not a loopback address. */
    bool open_metrics;

    /* Sentinel's dashboard, as "host:port" or a URL. The library sends heartbeats to it, and
     * accepts dashboard commands from its address without the token. */
    const char *dashboard;
    /* Additional addresses or CIDR ranges from which dashboard commands are accepted. */
    const char *dashboard_ranges;
    /* The IPv4 address at which the dashboard should contact this service. Default: the local
     * address of the route to the dashboard. */
    const char *advertise;
    /* The interval between heartbeats to the dashboard. Default 10,000. */
    uint32_t heartbeat_ms;

    /* The directory for the metric log and the block log. It is created if it does not exist.
     * Default: no logs are written. */
    const char *log_dir;
    uint64_t log_file_size; /* the size at which a file is rotated. Default 50 MiB */
    uint32_t log_files;     /* the number of files to keep of each log. Default 6 */

    /* Optional. Called on the server thread for each request to /metrics. */
    sen_metrics_collect_t *collect;
    void *collect_user;

    uint64_t reserved[12];
} sen_admin_config_t;

/*
 * Opens the port, and starts a server thread, a thread that samples the statistics and, if
 * `dashboard` is set, a heartbeat thread. The first rule edit starts another thread, for edits.
 *
 * Ownership: `config` is copied, and may be NULL. The caller owns the result, and must pass it to
 *            sen_admin_stop before `engine` is freed.
 * Failure:   returns NULL if a setting is invalid, the port is in use or the logs cannot be opened.
 */
SEN_API sen_admin_t *sen_admin_start(sen_engine_t *engine, const sen_admin_config_t *config,
                                     sen_error_t *error);

/*
 * Closes the port, flushes the logs, stops the threads and frees `admin`, which may be NULL. In a
 * forked child, where those threads do not exist, it closes the child's copy of the socket, and the
 * parent continues to serve the port.
 *
 * Threads:   must not be called from a command, a metrics collector or a listener.
 */
SEN_API void sen_admin_stop(sen_admin_t *admin);

/* Returns the number of the open port, or 0 if there is none. */
SEN_API int sen_admin_port(const sen_admin_t *admin);

/* Returns the console's URL, such as "http://127.0.0.1:8719/". It is valid until sen_admin_stop. */
SEN_API const char *sen_admin_url(const sen_admin_t *admin);

typedef struct sen_admin_command {
    const char *name;        /* the URL path without its leading slash: "cache/flush" */
    const char *description; /* shown in the list of commands at /api */
    /* Handles a request. Called on the server thread, which serves one request at a time. */
    void (*run)(void *user, sen_admin_request_t *request);
    void *user;
    /* The command changes nothing, so any client that may read may run it. By default, a command
     * requires the token. */
    bool read_only;
    /* The dashboard may also run the command. It must use POST unless `read_only` is set. */
    bool dashboard;
    uint64_t reserved[4];
} sen_admin_command_t;

/* Registers a copy of `command` for GET and POST. Fails if its name is already registered. */
SEN_API int sen_admin_add_command(sen_admin_t *admin, const sen_admin_command_t *command,
                                  sen_error_t *error);

/*
 * Returns the decoded value of the query or form parameter `name`, or NULL if there is none. The
 * value is valid until the command returns.
 */
SEN_API const char *sen_admin_parameter(const sen_admin_request_t *request, const char *name);

/* Returns the request body, followed by a NUL. It is valid until the command returns. */
SEN_API sen_arg_t sen_admin_body(const sen_admin_request_t *request);

/*
 * Sets the reply to a copy of `body`. A NULL `content_type` means plain text. If a command sets no
 * reply, the reply has status 200 and the body "success".
 */
SEN_API void sen_admin_reply(sen_admin_request_t *request, unsigned status,
                             const char *content_type, const void *body, size_t size);

/* The Content-Type with which to serve sen_metrics_text. */
#define SEN_METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/*
 * Returns the text of /metrics, for a program that has its own HTTP server. It does not require
 * sen_admin_start. `collect` may be NULL.
 *
 * Ownership: the caller frees the result with free().
 * Failure:   returns NULL if allocation fails.
 */
SEN_API char *sen_metrics_text(sen_engine_t *engine, sen_metrics_collect_t *collect, void *user,
                               sen_error_t *error);

typedef enum sen_metric_type { SEN_METRIC_COUNTER, SEN_METRIC_GAUGE } sen_metric_type_t;

typedef struct sen_label {
    const char *name;
    const char *value; /* may contain any bytes */
    size_t length;     /* the length of `value`; 0 if it is NUL-terminated */
} sen_label_t;

/*
 * A collector calls sen_metrics_family once for each family, and then sen_metrics_sample for each
 * sample of that family. Family and label names must be valid Prometheus names.
 *
 * Ownership: a family's `name` must stay valid until the collector returns.
 */
SEN_API void sen_metrics_family(sen_metrics_t *metrics, const char *name, sen_metric_type_t type,
                                const char *help);
SEN_API void sen_metrics_sample(sen_metrics_t *metrics, const sen_label_t *labels,
                                size_t label_count, double value);

SEN_END_DECLS

#endif
