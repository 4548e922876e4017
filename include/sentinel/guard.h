/*
 * Two convenient ways to guard a call: a scoped guard that calls sen_exit automatically, and a
 * wrapper with a block handler and a fallback. Both are inline, so they are compiled in the
 * caller's language. In C++, an exception that leaves the work counts as a failure, and propagates
 * to the caller.
 */
#ifndef SENTINEL_GUARD_H
#define SENTINEL_GUARD_H

#include <sentinel/entry.h>

#ifdef __cplusplus
#include <exception>
#endif

typedef struct sen_guard {
    sen_verdict_t verdict;
    sen_outcome_t outcome; /* passed to sen_exit; initially SEN_SUCCESS */
    sen_entry_t entry;
    int opaque_exceptions;
} sen_guard_t;

/*
 * Declare the sen_guard_t `name`, call sen_entry or sen_entry_named, and call sen_exit when
 * execution leaves the block in any way except longjmp. The last argument is the sen_call_t
 * pointer, or NULL.
 *
 *     SEN_GUARD(guard, orders, &(sen_call_t){ .origin = "web" });
 *     if (guard.verdict != SEN_PASS)
 *         return reply_429(guard.entry.retry_after_ms);
 *     if (submit_order() != 0)
 *         guard.outcome = SEN_FAILURE;
 *
 * To exit earlier, pass `&name.entry` to sen_exit. Do not jump past a guard into its scope.
 */
#define SEN_GUARD(name, resource, ...)                                                             \
    SEN_GUARD_SCOPE(name, sen_entry(resource, __VA_ARGS__, &(name).entry))
#define SEN_GUARD_NAMED(name, engine, text, length, ...)                                           \
    SEN_GUARD_SCOPE(name, sen_entry_named(engine, text, length, __VA_ARGS__, &(name).entry))

/*
 * For use only by SEN_GUARD and SEN_GUARD_NAMED. The cleanup attribute is on a pointer that is
 * initialized after the entry, so the guard needs no zeroing, and no cleanup runs if an argument
 * throws.
 */
#define SEN_GUARD_SCOPE(name, entering)                                                            \
    sen_guard_t name;                                                                              \
    sen_guard_t *const sen_scope_of_##name __attribute__((cleanup(sen_guard_close), unused)) =     \
        sen_guard_open(&(name), entering)

static inline int sen_guard_exceptions(void)
{
#if defined(__cplusplus) && __cplusplus >= 201703L
    return std::uncaught_exceptions();
#elif defined(__cplusplus)
    return std::uncaught_exception() ? 1 : 0;
#else
    return 0;
#endif
}

static inline sen_guard_t *sen_guard_open(sen_guard_t *guard, sen_verdict_t verdict)
{
    guard->verdict = verdict;
    guard->outcome = SEN_SUCCESS;
    guard->opaque_exceptions = sen_guard_exceptions();
    return guard;
}

static inline void sen_guard_close(sen_guard_t *const *scope)
{
    sen_guard_t *guard = *scope;

    if (guard->outcome == SEN_SUCCESS && sen_guard_exceptions() > guard->opaque_exceptions)
        guard->outcome = SEN_FAILURE;
    sen_exit(&guard->entry, guard->outcome);
}

/* The result of a blocked call that has no `on_block` handler. `work` must not return it. */
#define SEN_REFUSED INT32_MIN

typedef struct sen_handlers {
    /* Required. Does the work. It can use `entry` as the parent of its nested calls. */
    int (*work)(void *user, const sen_entry_t *entry);
    /* Handles a blocked call. Default: `fallback` handles it, with the result SEN_REFUSED. */
    int (*on_block)(void *user, sen_verdict_t verdict, const sen_entry_t *entry);
    /* Handles a failed call, after sen_exit. Default: `result` is returned unchanged. */
    int (*fallback)(void *user, int result);
    /* Converts a result of `work` to an outcome. Default: 0 is a success, and any other result is a
     * failure. */
    sen_outcome_t (*classify)(void *user, int result);
    void *user;
} sen_handlers_t;

/*
 * Runs `work` if the call passes, and returns the result of whichever of `work`, `on_block` and
 * `fallback` ran last. Breakers count a failure even if `fallback` hides it from the caller.
 */
__attribute__((always_inline)) static inline int
sen_guard_call(sen_resource_t *resource, const sen_call_t *call, const sen_handlers_t *handlers)
{
    int result = SEN_REFUSED;
    {
        SEN_GUARD(guard, resource, call);
        if (guard.verdict == SEN_PASS) {
            result = handlers->work(handlers->user, &guard.entry);
            if (handlers->classify)
                guard.outcome = handlers->classify(handlers->user, result);
            else if (result != 0)
                guard.outcome = SEN_FAILURE;
            if (guard.outcome != SEN_FAILURE)
                return result;
        } else if (handlers->on_block) {
            return handlers->on_block(handlers->user, guard.verdict, &guard.entry);
        }
    }
    return handlers->fallback ? handlers->fallback(handlers->user, result) : result;
}

#endif
