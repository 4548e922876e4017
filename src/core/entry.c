/*
 * sen_entry and its variants. A call looks up its resource, its call path and the thread's cache,
 * and tries the fast path. If that cannot decide, the call runs the slot chain.
 */
#include "core/fast_path.h"
#include "core/pending_entry.h"
#include "core/shared_state.h"

SEN_INLINE struct sen_call_path *find_path(sen_engine_t *engine, sen_resource_t *resource,
                                           const sen_call_t *call)
{
    const bool has_context = (uintptr_t)call->origin | (uintptr_t)call->entrance |
                             (uintptr_t)call->parent | call->inbound;
    if (!has_context && !sen_load_relaxed(&resource->unnamed_node_mask))
        return &resource->root_path;
    const struct sen_call_path_key key = sen_make_path_key(&engine->nodes, call);
    return sen_find_call_path(resource, &key);
}

/* In this file a resource is given either as `declared_resource` or, if that is NULL, by `name`. */
SEN_INLINE sen_arg_t get_name(const sen_resource_t *declared_resource, sen_arg_t name)
{
    return declared_resource ? sen_get_resource_name(declared_resource) : name;
}

/* `shared` may be NULL. */
SEN_INLINE sen_verdict_t decide_call(sen_engine_t *engine, sen_resource_t *declared_resource,
                                     sen_arg_t name, const sen_call_t *call,
                                     struct sen_entry_impl *entry, struct sen_shared_state *shared,
                                     bool is_async)
{
    const uint64_t now_ns = sen_clock_read_coarse(&engine->clock);
    struct sen_thread_record *thread = sen_begin_read_section();
    sen_resource_t *resource =
        declared_resource ? declared_resource : sen_find_resource(&engine->nodes, name);
    struct sen_call_path *path = resource ? find_path(engine, resource, call) : nullptr;
    struct sen_thread_cache *cache = path ? sen_get_thread_cache(path, thread) : nullptr;

    if (sen_likely(cache)) {
        struct sen_shared_counters *shared_counters =
            shared ? sen_get_shared_counters(shared, path, cache, thread) : nullptr;
        const sen_verdict_t verdict =
            sen_try_fast_path(engine, resource, path, cache, call, now_ns, entry, is_async);
        if (shared && verdict != SEN_VERDICT_UNDECIDED)
            sen_count_shared_entry(shared_counters, entry, verdict, sen_get_permit_count(call));
        if (sen_likely(verdict == SEN_PASS))
            return SEN_PASS;
        if (verdict != SEN_VERDICT_UNDECIDED) {
            sen_finish_fast_block(engine, cache, get_name(declared_resource, name), call, entry);
            return verdict;
        }
    }

    struct sen_entry_context context;
    sen_init_entry_request(&context.request, engine, declared_resource,
                           get_name(declared_resource, name), call, is_async);
    context.entry = entry;
    context.thread = thread;
    context.now_ns = now_ns;
    context.resource = resource;
    context.path = path;
    context.cache = cache;
    const sen_verdict_t verdict = sen_run_chain(&context);
    return sen_unlikely(verdict == SEN_VERDICT_PENDING) ? sen_suspend_entry(&context) : verdict;
}

/* The general case: custom slots, shared state, or an asynchronous call. */
SEN_INLINE sen_verdict_t decide_with_features(sen_engine_t *engine, sen_resource_t *resource,
                                              sen_arg_t name, const sen_call_t *call,
                                              struct sen_entry_impl *entry, bool is_async)
{
    sen_sync_controls(engine);
    if (sen_load_relaxed(&engine->custom_slots)) {
        struct sen_entry_request request;
        sen_init_entry_request(&request, engine, resource, get_name(resource, name), call,
                               is_async);
        return sen_decide_with_custom_slots(&request, entry);
    }
    return decide_call(engine, resource, name, call, entry, sen_load_acquire(&engine->shared_state),
                       is_async);
}

static SEN_NOINLINE sen_verdict_t enter_with_features(sen_engine_t *engine,
                                                      sen_resource_t *resource, sen_arg_t name,
                                                      const sen_call_t *call, sen_entry_t *entry)
{
    return decide_with_features(engine, resource, name, call, sen_get_entry_impl(entry), false);
}

SEN_INLINE sen_verdict_t enter(sen_engine_t *engine, sen_resource_t *resource, sen_arg_t name,
                               const sen_call_t *call, sen_entry_t *entry)
{
    static const sen_call_t default_call;
    call = call ? call : &default_call;
    if (sen_unlikely(sen_load_relaxed(&engine->slow_path_flags)))
        return enter_with_features(engine, resource, name, call, entry);
    return decide_call(engine, resource, name, call, sen_get_entry_impl(entry), nullptr, false);
}

static sen_arg_t make_name(const char *name, size_t length)
{
    return name ? (sen_arg_t){ name, length } : SEN_EMPTY_ARG;
}

sen_verdict_t sen_entry(sen_resource_t *resource, const sen_call_t *call, sen_entry_t *entry)
{
    if (sen_unlikely(!resource)) {
        *entry = (sen_entry_t){ .retry_after_ms = SEN_RETRY_NEVER };
        return SEN_BLOCK_SYSTEM;
    }
    return enter(sen_get_engine(resource->registry), resource, SEN_EMPTY_ARG, call, entry);
}

sen_verdict_t sen_entry_named(sen_engine_t *engine, const char *name, size_t length,
                              const sen_call_t *call, sen_entry_t *entry)
{
    return enter(engine, nullptr, make_name(name, length), call, entry);
}

static bool enter_async(sen_engine_t *engine, sen_resource_t *resource, sen_arg_t name,
                        const sen_call_t *call, struct sen_entry_impl *entry,
                        sen_verdict_t *verdict, sen_entry_done_t *done, void *user)
{
    sen_call_t async_call = call ? *call : (sen_call_t){ 0 };
    async_call.no_sleep = true;
    const sen_verdict_t first =
        decide_with_features(engine, resource, name, &async_call, entry, true);
    if (first == SEN_VERDICT_PENDING)
        return sen_continue_async_entry(entry->pending_entry, verdict, done, user);
    *verdict = first;
    return true;
}

bool sen_entry_async(sen_resource_t *resource, const sen_call_t *call, sen_entry_t *entry,
                     sen_verdict_t *verdict, sen_entry_done_t *done, void *user)
{
    if (!resource) {
        *verdict = sen_entry(resource, call, entry);
        return true;
    }
    return enter_async(sen_get_engine(resource->registry), resource, SEN_EMPTY_ARG, call,
                       sen_get_entry_impl(entry), verdict, done, user);
}

bool sen_entry_named_async(sen_engine_t *engine, const char *name, size_t length,
                           const sen_call_t *call, sen_entry_t *entry, sen_verdict_t *verdict,
                           sen_entry_done_t *done, void *user)
{
    return enter_async(engine, nullptr, make_name(name, length), call, sen_get_entry_impl(entry),
                       verdict, done, user);
}

const char *sen_verdict_name(sen_verdict_t verdict)
{
    static const char *const names[SEN_VERDICT_COUNT] = { "pass",      "flow",  "degrade", "system",
                                                          "authority", "param", "custom" };
    return verdict < SEN_VERDICT_COUNT ? names[verdict] : "unknown";
}
