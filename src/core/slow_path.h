/* The slow path: deciding a call by running its slot chain. */
#ifndef SEN_CORE_SLOW_PATH_H
#define SEN_CORE_SLOW_PATH_H

#include "core/engine_impl.h"

/* Not a sen_verdict_t: the call needs a backend's answer first. See pending_entry.h. */
#define SEN_VERDICT_PENDING ((sen_verdict_t)(SEN_VERDICT_COUNT + 1))

SEN_INLINE void sen_init_entry_request(struct sen_entry_request *request, sen_engine_t *engine,
                                       sen_resource_t *resource, sen_arg_t name,
                                       const sen_call_t *call, bool is_async)
{
    request->engine = engine;
    request->call = call;
    request->resource_name = name;
    request->declared_resource = resource;
    request->permit_count = sen_get_permit_count(call);
    request->key = sen_make_path_key(&engine->nodes, call);
    request->partial_check = nullptr;
    request->pending_entry = nullptr;
    request->is_async = is_async;
}

/*
 * Runs the chain, fills in the entry, notifies the listeners, and sleeps if the call is queued.
 * Call it in a read section, which it ends. The caller sets `request`, `entry`, `thread` and
 * `now_ns`; and `resource`, `path` and `cache` as far as it has found them, or else to NULL.
 *
 * After SEN_VERDICT_PENDING, `backend_requests` is set and the caller must clear `events`.
 */
sen_verdict_t sen_run_chain(struct sen_entry_context *context);

/* As sen_run_chain, from outside a read section. The caller sets only `request` and `entry`. */
sen_verdict_t sen_restart_chain(struct sen_entry_context *context);

#endif
