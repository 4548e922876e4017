/* Enforcing max_resources for names from requests, and the cap on the keys of pattern rules. */
#ifndef SEN_CORE_OVERFLOW_H
#define SEN_CORE_OVERFLOW_H

#include "core/engine_impl.h"

/* Creates the resource that counts names without capacity or a pattern. False if memory ran out. */
bool sen_create_default_overflow_resource(sen_engine_t *engine);

/*
 * In a read section: returns the resource named `name` or, if there is no capacity for one, an
 * overflow resource. Returns NULL if a pattern matches and even that cannot be created.
 */
sen_resource_t *sen_get_resource_or_overflow(sen_engine_t *engine, sen_arg_t name, uint64_t now_ns);

/* In a read section, after a load: evicts idle resources that the rules no longer name. */
void sen_trim_resources(sen_engine_t *engine, uint64_t now_ns);

/* The evict_pooled_key hook of an engine's `keyed_states`. */
void sen_evict_pooled_key(struct sen_keyed_state_pool *pool, uint64_t now_ns);

#endif
