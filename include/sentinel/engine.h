/* The engine, which owns the resources, the rules and the counters. Two engines share nothing. */
#ifndef SENTINEL_ENGINE_H
#define SENTINEL_ENGINE_H

#include <sentinel/base.h>

SEN_BEGIN_DECLS

typedef enum sen_log_level { SEN_LOG_INFO, SEN_LOG_WARNING, SEN_LOG_ERROR } sen_log_level_t;

typedef struct sen_config {
    /* The name of the service in rule stores, shared counters and the dashboard. Default: the name
     * of the program. */
    const char *app;

    /* Receives each log message, as one line without control characters. Default: messages are
     * discarded. */
    void (*log)(void *user, sen_log_level_t level, const char *message);
    void *log_user;

    /* Replaces the monotonic clock. It must not call the library. */
    uint64_t (*clock_ns)(void *user);
    void *clock_user;

    /* The maximum number of resources that only sen_entry_named has created. Default 50,000. */
    uint32_t max_resources;
    /* The maximum number of call paths, which are the combinations of resource, origin, entrance,
     * parent and direction. This also bounds the number of origins and entrances. Default
     * 100,000. */
    uint32_t max_routes;
    /* The maximum number of values of one param rule, or of origins of one `limitApp: other` rule,
     * on one resource. All resources that patterns match may together have twice as many. Default
     * 100,000. */
    uint32_t max_values;
    /* The maximum number of thread caches. A thread cache holds one thread's counters for one call
     * path that the thread uses frequently. Beyond this number, calls use shared counters, which
     * are slower. Default 200,000. */
    uint32_t max_lanes;

    uint64_t reserved[16];
} sen_config_t;

/*
 * Creates an engine with no rules.
 *
 * Ownership: `config` is copied, and may be NULL. The caller frees the result with sen_engine_free.
 * Failure:   returns NULL.
 */
SEN_API sen_engine_t *sen_engine_new(const sen_config_t *config, sen_error_t *error);

/*
 * Frees `engine`, which may be NULL, with its resources and sources.
 *
 * Threads:   no other function may use the engine during or after this call, including sen_exit.
 */
SEN_API void sen_engine_free(sen_engine_t *engine);

/* Returns the configuration with its defaults filled in. It is valid until sen_engine_free. */
SEN_API const sen_config_t *sen_engine_config(const sen_engine_t *engine);

/* Sends a message to the log callback, with control characters escaped. */
SEN_API void sen_log(const sen_engine_t *engine, sen_log_level_t level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/*
 * Return the resource `name`, and create it if it does not exist. Use these for names that are
 * fixed in the program, because the resource is never evicted. For names that come from requests,
 * use sen_entry_named.
 *
 * Ownership: the engine owns the result, which is valid until sen_engine_free.
 * Failure:   returns NULL if `name` is empty or longer than SEN_NAME_MAX, or if allocation fails.
 */
SEN_API sen_resource_t *sen_resource(sen_engine_t *engine, const char *name);
SEN_API sen_resource_t *sen_resource_sized(sen_engine_t *engine, const char *name, size_t length);
SEN_API const char *sen_resource_name(const sen_resource_t *resource);

/* While an engine is disabled, no rule blocks or delays a call. Statistics are still recorded. */
SEN_API void sen_engine_set_enabled(sen_engine_t *engine, bool enabled);
SEN_API bool sen_engine_enabled(const sen_engine_t *engine);

typedef enum sen_switch {
    SEN_SWITCH_DEFAULT, /* each rule is on, unless it has `runtime_off` */
    SEN_SWITCH_ON,
    SEN_SWITCH_OFF
} sen_switch_t;

/*
 * Turns the rules whose `runtime_key` is `key` on or off. The setting persists across reloads.
 *
 * Failure:   `key` is empty or longer than SEN_NAME_MAX, or 100,000 other keys have been set.
 */
SEN_API int sen_switch_set(sen_engine_t *engine, const char *key, sen_switch_t position,
                           sen_error_t *error);
SEN_API sen_switch_t sen_switch_get(sen_engine_t *engine, const char *key);

/* Calls `visit` for each key that has been set, or that a rule names. */
SEN_API int sen_switch_each(sen_engine_t *engine,
                            void (*visit)(void *user, const char *key, sen_switch_t position),
                            void *user);

/* The system metrics that system rules read. A negative value means unknown, and blocks no call. */
typedef struct sen_readings {
    double load; /* the one-minute load average */
    double cpu;  /* CPU usage from 0 to 1, relative to the CPU time available to the process */
} sen_readings_t;

/* Makes system rules use `readings` from now on. NULL restores sampling from the kernel. */
SEN_API void sen_readings_set(sen_engine_t *engine, const sen_readings_t *readings);
SEN_API sen_readings_t sen_readings_get(sen_engine_t *engine);

SEN_END_DECLS

#endif
