/* Guarding a call: call sen_entry before the work, and sen_exit after it. */
#ifndef SENTINEL_ENTRY_H
#define SENTINEL_ENTRY_H

#include <sentinel/rules.h>

SEN_BEGIN_DECLS

typedef enum sen_verdict {
    SEN_PASS,
    SEN_BLOCK_FLOW,
    SEN_BLOCK_DEGRADE,
    SEN_BLOCK_SYSTEM,
    SEN_BLOCK_AUTHORITY,
    SEN_BLOCK_PARAM,
    SEN_BLOCK_CUSTOM
} sen_verdict_t;

#define SEN_VERDICT_COUNT (SEN_BLOCK_CUSTOM + 1)

/* SEN_VERDICT_COUNT may grow up to this without changing the layout of any struct. */
#define SEN_VERDICT_CAPACITY 16

/* Returns "pass", "flow", "degrade", "system", "authority", "param" or "custom". */
SEN_API const char *sen_verdict_name(sen_verdict_t verdict);

typedef enum sen_outcome {
    SEN_SUCCESS,
    SEN_FAILURE,
    SEN_CANCELLED /* the work was abandoned, so breakers do not count it */
} sen_outcome_t;

/* The `retry_after_ms` of a blocked call that would also be blocked after any wait. */
#define SEN_RETRY_NEVER UINT32_MAX

/*
 * The state of one call.
 *
 * Ownership: the caller allocates it, on the stack or in a request struct, and need not initialize
 *            it. It keeps no pointer to the caller's strings. It may be moved, and may outlive its
 *            parent and any number of reloads.
 * Threads:   entries may exit on any thread, and in any order.
 */
typedef struct sen_entry {
    /* The time that the call waited in a queue. With `no_sleep`, the time for which the caller must
     * wait. */
    uint64_t wait_ns;
    uint32_t retry_after_ms; /* 0 if the call passed, and at least 1 if it was blocked */
    uint32_t opaque_flags;
    uint64_t opaque[46];
} sen_entry_t;

/* A byte string, such as an argument for param rules. If `data` is NULL, the argument is absent. */
typedef struct sen_arg {
    const void *data;
    size_t size;
} sen_arg_t;

typedef struct sen_call {
    const char *origin;   /* the caller's name; NULL or empty if unknown */
    const char *entrance; /* the entry point of the request */
    /* The enclosing call, which must be in flight. It supplies the default origin and entrance, and
     * is this call's parent in the call tree. */
    const sen_entry_t *parent;
    uint64_t count;   /* the number of permits. Default 1 */
    bool inbound;     /* the call brings work into the process: system rules apply */
    bool prioritized; /* the call may wait for the next bucket instead of being blocked */
    /* Return at once from a queued call. The caller must then wait for the entry's `wait_ns`. */
    bool no_sleep;
    /* Block the call if it would wait longer than this. Default: only the rules limit the wait. */
    uint64_t max_wait_ns;
    /* The arguments that param rules limit. */
    const sen_arg_t *args;
    size_t arg_count;
    size_t origin_length; /* 0 if `origin` is NUL-terminated */
    size_t entrance_length;
    uint64_t reserved[6];
} sen_call_t;

/*
 * Checks a call against the rules of `resource`, and sleeps if a rule queues it. After SEN_PASS,
 * the caller does the work and then calls sen_exit. `call` may be NULL. If `resource` is NULL, as
 * after a failed sen_resource, the call is blocked with SEN_BLOCK_SYSTEM.
 *
 * Threads:   any, but not from a signal handler. It locks and allocates only for a name, origin or
 *            value that the engine has not seen, or when a thread starts to use one frequently.
 */
SEN_API sen_verdict_t sen_entry(sen_resource_t *resource, const sen_call_t *call,
                                sen_entry_t *entry);

/*
 * Like sen_entry, for a resource name that comes from a request. When `max_resources` is reached,
 * idle names are evicted.
 */
SEN_API sen_verdict_t sen_entry_named(sen_engine_t *engine, const char *name, size_t length,
                                      const sen_call_t *call, sen_entry_t *entry);

/*
 * Ends a call, and records its `outcome`. Does nothing if `entry` is zeroed, was blocked, has
 * already exited, or was created before a fork.
 */
SEN_API void sen_exit(sen_entry_t *entry, sen_outcome_t outcome);

typedef struct sen_explanation {
    sen_verdict_t verdict;
    sen_kind_t kind;    /* of the deciding rule; SEN_KIND_ANY if there is none */
    double limit;       /* the threshold that the rule applied */
    uint64_t remaining; /* the permits that remain under that threshold */
    /* The time from the entry until all of the rule's permits are available again, if it is
     * known. */
    uint64_t reset_ms;
    /* A copy of the rule, or NULL if a reload has since changed or removed it. */
    const sen_rule_t *rule;
    sen_rules_t *storage; /* owns the copy that `rule` points to */
    uint64_t reserved[12];
} sen_explanation_t;

/*
 * Fills in `info` with the rule that blocked or queued the call. For any other call that is in
 * flight, it reports the limit with the fewest permits remaining. Returns false if no rule applied
 * to the call. It is safe after any number of reloads.
 *
 * Ownership: the caller releases `info` with sen_explanation_free.
 */
SEN_API bool sen_entry_explain(const sen_entry_t *entry, sen_explanation_t *info);
SEN_API void sen_explanation_free(sen_explanation_t *info);

SEN_END_DECLS

#endif
