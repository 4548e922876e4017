/*
 * Reading and overriding the state of circuit breakers. A degrade rule defines one breaker for each
 * resource to which it applies.
 */
#ifndef SENTINEL_BREAKER_H
#define SENTINEL_BREAKER_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

typedef enum sen_breaker_state {
    SEN_BREAKER_CLOSED,
    SEN_BREAKER_OPEN,
    SEN_BREAKER_HALF_OPEN
} sen_breaker_state_t;

/* Returns "closed", "open" or "half-open". */
SEN_API const char *sen_breaker_state_name(sen_breaker_state_t state);

/* Only the library creates this struct, so later versions may append members. */
typedef struct sen_breaker_info {
    const char *resource;
    size_t index; /* among the resource's breakers, in document order */
    const sen_rule_t *rule;
    sen_breaker_state_t state;
    bool forced;
} sen_breaker_info_t;

/*
 * Calls `visit` for each breaker of `resource`, or of all resources if `resource` is NULL. `info`
 * is valid until `visit` returns.
 */
SEN_API int sen_breaker_each(sen_engine_t *engine, const char *resource,
                             void (*visit)(void *user, const sen_breaker_info_t *info), void *user);

/* An `index` that selects every breaker of the resource. */
#define SEN_BREAKER_ALL SIZE_MAX

/*
 * Stores the state of one breaker in `state`. For SEN_BREAKER_ALL, the state is open if any breaker
 * is open, otherwise half-open if any is half-open, and otherwise closed.
 */
SEN_API int sen_breaker_get(sen_engine_t *engine, const char *resource, size_t index,
                            sen_breaker_state_t *state, sen_error_t *error);

/*
 * Forces a breaker open or closed. It keeps that state, regardless of traffic and across reloads,
 * until sen_breaker_release.
 */
SEN_API int sen_breaker_force(sen_engine_t *engine, const char *resource, size_t index,
                              sen_breaker_state_t state, sen_error_t *error);

/* Returns a forced breaker to the control of its rule. It restarts closed, with an empty window. */
SEN_API int sen_breaker_release(sen_engine_t *engine, const char *resource, size_t index,
                                sen_error_t *error);

SEN_END_DECLS

#endif
