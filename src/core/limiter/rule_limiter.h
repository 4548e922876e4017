/*
 * A rule limiter is a limiter that belongs to one rule, with a single state or one for each key.
 * A rule needs one unless it can count in the statistic nodes.
 */
#ifndef SEN_CORE_LIMITER_RULE_LIMITER_H
#define SEN_CORE_LIMITER_RULE_LIMITER_H

#include "core/limiter/keyed_state.h"
#include "limit/warm_up.h"

/* The part of a rule limiter that survives reloads. */
struct sen_limiter_state {
    sen_token_limit_t last_limit;     /* only the loading thread uses it */
    bool counts_in_flight;            /* each state is a gauge */
    _Atomic uint64_t retain_until_ns; /* it is not idle before then, whatever retention_ns says */
    struct sen_keyed_state keys;
    sen_atomic_pair_t single_state[]; /* in a keyed limiter, the table's fallback state */
};

/* A key that has its own limit. */
struct sen_limit_override {
    uint64_t hash;
    double threshold;
    sen_token_limit_t limit;
    size_t key_size;
    unsigned char key[];
};

enum sen_key_source { SEN_UNKEYED, SEN_KEYED_BY_ORIGIN, SEN_KEYED_BY_ARGUMENT };

struct sen_rule_limiter {
    /* A slot sets these before it calls sen_open_rule_limiter. */
    const struct sen_resolved_rule *rule;
    sen_verdict_t verdict; /* of the calls that it blocks */
    enum sen_key_source key_source;
    int64_t argument_index; /* a negative index counts from the end */
    sen_token_limit_t limit;
    double threshold;  /* the limit as the rule states it */
    uint32_t max_keys; /* 0 for the engine's max_values */
    bool uses_precise_clock;
    bool counts_rate_limited; /* its blocks also count in sen_stats_t.rate_limited */
    bool is_count_only;       /* it counts this resource's calls for a rule of another resource */
    bool has_warm_up;         /* each state is followed by the state of warm_up_curve */
    struct sen_warm_up_curve warm_up_curve;

    /* sen_open_rule_limiter sets the rest. */
    const struct sen_limiter_ops *ops; /* local, or those of the token backend */
    struct sen_remote_limiter *remote; /* the data of the backend's ops, which the limiter frees */
    struct sen_keyed_state_pool *pool;
    struct sen_limiter_state *state;
    struct sen_hash_table overrides;
    bool is_pooled;           /* see keyed_state.h */
    bool has_fallback_marker; /* each state ends with a pair for the cluster fallback */
    bool supports_fast_path;
    uint64_t retention_ns;               /* the maximum over `limit` and `overrides` */
    const struct sen_rule_limiter *next; /* in its slot chain */
};

/* Returns the size of one key's state, in pairs. */
static inline size_t sen_limiter_get_pair_count(const struct sen_rule_limiter *limiter)
{
    return sen_limit_get_pair_count(&limiter->limit) + limiter->has_warm_up +
           limiter->has_fallback_marker;
}

/*
 * Gives `limiter` its state, which is zeroed if `is_new`, and otherwise is adapted from the limit
 * that it last had. `now_ns` is the coarse time of the load.
 */
void sen_limiter_attach_state(struct sen_rule_limiter *limiter, struct sen_limiter_state *state,
                              bool is_new, const struct sen_clock *clock, uint64_t now_ns);

/* The life cycle of a sen_limiter_state: the hooks of a sen_rule_state_type. */
void sen_limiter_state_destroy(void *state);
bool sen_limiter_state_is_busy(void *state);
void sen_limiter_state_reset_in_flight(void *state);

/* Frees what `limiter` owns, which does not include its state. */
void sen_limiter_close(struct sen_rule_limiter *limiter);

/* Returns false if memory ran out. */
bool sen_limiter_add_override(struct sen_rule_limiter *limiter, sen_arg_t key, double threshold,
                              sen_token_limit_t limit);
bool sen_limiter_has_override(const struct sen_rule_limiter *limiter, sen_arg_t key);

SEN_INLINE bool sen_override_has_key(const uint64_t *item, const void *key)
{
    const struct sen_limit_override *override =
        sen_container_of(item, struct sen_limit_override, hash);
    return sen_bytes_equal(*(const sen_arg_t *)key, override->key, override->key_size);
}

/* `key` is in its stored form. Returns NULL if it has no override. */
SEN_INLINE struct sen_limit_override *
sen_limiter_find_override(const struct sen_rule_limiter *limiter, sen_arg_t key, uint64_t hash)
{
    uint64_t *item = sen_hash_table_find(&limiter->overrides, hash, sen_override_has_key, &key);
    return item ? sen_container_of(item, struct sen_limit_override, hash) : nullptr;
}

/* Returns the limit of `entry`, which may be NULL. */
const sen_token_limit_t *sen_limiter_get_entry_limit(const struct sen_rule_limiter *limiter,
                                                     const struct sen_keyed_entry *entry);

/* Returns the call's key: `origin` or an argument. The data of a missing argument is NULL. */
SEN_INLINE sen_arg_t sen_limiter_get_key(const struct sen_rule_limiter *limiter,
                                         const sen_call_t *call, sen_arg_t origin)
{
    if (limiter->key_source != SEN_KEYED_BY_ARGUMENT)
        return origin;
    const uint64_t index =
        (uint64_t)limiter->argument_index + (limiter->argument_index < 0 ? call->arg_count : 0);
    return call->args && index < call->arg_count ? call->args[index] : (sen_arg_t){ nullptr, 0 };
}

/* For a key without an open entry. Returns NULL if it has to use sen_limiter_get_overflow_state. */
struct sen_keyed_entry *sen_limiter_create_entry(const struct sen_rule_limiter *limiter,
                                                 struct sen_hashed_key key, bool has_override,
                                                 uint64_t now_ns);
sen_atomic_pair_t *sen_limiter_get_overflow_state(const struct sen_rule_limiter *limiter,
                                                  uint64_t hash);

/* Keeps `state` from being idle before `until_ns`. */
void sen_limiter_state_retain(struct sen_limiter_state *state, uint64_t until_ns);

/* See sen_slot_chain_is_idle. */
bool sen_limiter_is_idle(const struct sen_rule_limiter *limiter, uint64_t idle_ns, uint64_t now_ns);

/* See sen_keyed_state_shrink. */
bool sen_limiter_shrink(const struct sen_rule_limiter *limiter, uint64_t now_ns);

#endif
