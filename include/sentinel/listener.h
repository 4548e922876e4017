/*
 * Callbacks for blocked calls, breaker state changes and loads.
 *
 * Only the library creates the event structs, so later versions may append members to them.
 *
 * Ownership: an event and all that it points to are valid until the callback returns.
 * Threads:   a callback runs on the thread that caused the event, outside any lock, so it may
 *            sleep, make calls and load rules.
 */
#ifndef SENTINEL_LISTENER_H
#define SENTINEL_LISTENER_H

#include <sentinel/breaker.h>
#include <sentinel/entry.h>

SEN_BEGIN_DECLS

typedef struct sen_block_event {
    sen_verdict_t verdict;
    bool shadow;            /* a shadow rule would have blocked the call */
    const sen_rule_t *rule; /* NULL if a custom slot blocked the call */
    sen_arg_t resource;     /* `resource`, `origin` and `detail` need not be NUL-terminated */
    sen_arg_t origin;
    /* For a param rule, the value. For a system rule, "qps", "thread", "rt", "load" or "cpu". For a
     * custom slot, its name. */
    sen_arg_t detail;
    uint64_t count;
    uint32_t retry_after_ms;
} sen_block_event_t;

typedef struct sen_breaker_event {
    const char *resource;
    const sen_rule_t *rule;
    sen_breaker_state_t previous;
    sen_breaker_state_t state;
    /* The ratio or error count that opened the breaker, 1 after a failed or slow probe, and
     * otherwise 0. */
    double value;
    bool forced; /* caused by sen_breaker_force or sen_breaker_release */
} sen_breaker_event_t;

typedef struct sen_load_event {
    const char *source;
    const sen_error_t *error; /* NULL if the load succeeded */
    size_t rule_count;
} sen_load_event_t;

typedef struct sen_listener {
    void (*on_block)(void *user, const sen_block_event_t *event);
    void (*on_breaker)(void *user, const sen_breaker_event_t *event);
    void (*on_load)(void *user, const sen_load_event_t *event);
    void *user;
    uint64_t reserved[4];
} sen_listener_t;

#define SEN_LISTENER_MAX 16

/* Registers a copy of `listener`. Fails if the engine already has SEN_LISTENER_MAX listeners. */
SEN_API int sen_listener_add(sen_engine_t *engine, const sen_listener_t *listener,
                             sen_error_t *error);

/*
 * Removes the listener that has the same callbacks and `user` as `listener`.
 *
 * Threads:   waits until that listener's callbacks have returned, so it must not be called from one
 *            of them.
 */
SEN_API void sen_listener_remove(sen_engine_t *engine, const sen_listener_t *listener);

SEN_END_DECLS

#endif
