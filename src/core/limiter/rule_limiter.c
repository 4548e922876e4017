/* A rule limiter's state across reloads, its overrides, and the eviction of its keys. */
#include "core/limiter/rule_limiter.h"

#include "limit/gauge.h"

static bool visit_states(struct sen_limiter_state *state, sen_state_visitor_fn *visit, void *user)
{
    return visit(user, state->single_state, nullptr) &&
           sen_keyed_state_for_each(&state->keys, visit, user);
}

void sen_limiter_state_destroy(void *state)
{
    sen_keyed_state_free(&((struct sen_limiter_state *)state)->keys);
}

static bool is_gauge_empty(void *, sen_atomic_pair_t *gauge, struct sen_keyed_entry *)
{
    return sen_gauge_read(&gauge->value) == 0;
}

bool sen_limiter_state_is_busy(void *state)
{
    return ((struct sen_limiter_state *)state)->counts_in_flight &&
           !visit_states(state, is_gauge_empty, nullptr);
}

/* Writes only if needed, which saves a forked child from copying every page. */
static bool reset_gauge(void *, sen_atomic_pair_t *gauge, struct sen_keyed_entry *)
{
    if (sen_gauge_read(&gauge->value) != 0)
        sen_pair_store(gauge, 0, 0);
    return true;
}

void sen_limiter_state_reset_in_flight(void *state)
{
    if (((struct sen_limiter_state *)state)->counts_in_flight)
        visit_states(state, reset_gauge, nullptr);
}

void sen_limiter_state_retain(struct sen_limiter_state *state, uint64_t until_ns)
{
    uint64_t observed = sen_load_relaxed(&state->retain_until_ns);
    while (observed < until_ns &&
           !atomic_compare_exchange_weak(&state->retain_until_ns, &observed, until_ns)) {
    }
}

struct rate_change {
    const sen_token_limit_t *from, *to;
    uint64_t now_ns;
};

static bool change_rate(void *user, sen_atomic_pair_t *bucket, struct sen_keyed_entry *)
{
    const struct rate_change *change = user;
    sen_token_bucket_change_rate(bucket, change->from, change->to, change->now_ns);
    return true;
}

void sen_limiter_attach_state(struct sen_rule_limiter *limiter, struct sen_limiter_state *state,
                              bool is_new, const struct sen_clock *clock, uint64_t now_ns)
{
    const sen_token_limit_t *limit = &limiter->limit;
    const sen_token_limit_t *last = &state->last_limit;
    const uint64_t retention_ns = sen_limit_get_retention_ns(limit);
    if (is_new) {
        state->counts_in_flight = limit->shape == SEN_SHAPE_CONCURRENCY;
        sen_keyed_state_init(&state->keys, limiter->pool, sen_limiter_get_pair_count(limiter),
                             state->single_state);
    } else if (limit->shape == SEN_SHAPE_BUCKET &&
               (limit->refill != last->refill || limit->period_ns != last->period_ns ||
                limit->capacity != last->capacity)) {
        struct rate_change change = { last, limit, sen_clock_read_precise(clock, now_ns) };
        visit_states(state, change_rate, &change);
    } else if (limit->max_queue_ns < last->max_queue_ns) {
        /* Calls that are already queued keep their positions in the longer queue. */
        sen_limiter_state_retain(state, now_ns + last->max_queue_ns + retention_ns);
    }
    state->last_limit = *limit;
    limiter->state = state;
    limiter->retention_ns = retention_ns;
}

void sen_limiter_close(struct sen_rule_limiter *limiter)
{
    sen_hash_table_free_items(&limiter->overrides, offsetof(struct sen_limit_override, hash));
    free(limiter->remote);
}

bool sen_limiter_has_override(const struct sen_rule_limiter *limiter, sen_arg_t key)
{
    unsigned char buffer[SEN_MAX_KEY_SIZE + 1];
    key = sen_shorten_key(limiter->pool, key, buffer);
    return sen_limiter_find_override(limiter, key, sen_hash_bytes(&limiter->pool->secret, key));
}

bool sen_limiter_add_override(struct sen_rule_limiter *limiter, sen_arg_t key, double threshold,
                              sen_token_limit_t limit)
{
    unsigned char buffer[SEN_MAX_KEY_SIZE + 1];
    key = sen_shorten_key(limiter->pool, key, buffer);
    const uint64_t hash = sen_hash_bytes(&limiter->pool->secret, key);

    /* A rule may list a key twice, with the same threshold. */
    struct sen_limit_override *override = sen_limiter_find_override(limiter, key, hash);
    if (!override) {
        if (!sen_hash_table_reserve(&limiter->overrides, nullptr) ||
            !(override = malloc(sizeof *override + key.size)))
            return false;
        override->hash = hash;
        override->key_size = key.size;
        memcpy(override->key, key.data, key.size);
        sen_hash_table_insert(&limiter->overrides, &override->hash);
    }
    override->threshold = threshold;
    override->limit = limit;
    limiter->retention_ns = sen_max(limiter->retention_ns, sen_limit_get_retention_ns(&limit));
    return true;
}

const sen_token_limit_t *sen_limiter_get_entry_limit(const struct sen_rule_limiter *limiter,
                                                     const struct sen_keyed_entry *entry)
{
    if (!entry)
        return &limiter->limit;
    const struct sen_limit_override *override = sen_limiter_find_override(
        limiter, sen_get_entry_key(entry, limiter->state->keys.pair_count), entry->hash);
    return override ? &override->limit : &limiter->limit;
}

static bool is_state_idle(void *user, sen_atomic_pair_t *state, struct sen_keyed_entry *entry)
{
    const struct sen_eviction_policy *policy = user;
    const struct sen_rule_limiter *limiter = policy->owner;
    return sen_limit_is_idle(state, sen_limiter_get_entry_limit(limiter, entry), policy->now_ns) &&
           (!limiter->has_warm_up ||
            sen_warm_up_is_idle(state + sen_limit_get_pair_count(&limiter->limit),
                                &limiter->warm_up_curve, policy->now_ns));
}

/* A key with an override is never evicted. */
static bool is_evictable(const struct sen_eviction_policy *policy, struct sen_keyed_entry *entry)
{
    const struct sen_rule_limiter *limiter = policy->owner;
    return is_state_idle((void *)policy, entry->state, entry) &&
           sen_limiter_get_entry_limit(limiter, entry) == &limiter->limit;
}

static struct sen_eviction_policy make_policy(const struct sen_rule_limiter *limiter,
                                              bool has_override, uint64_t now_ns)
{
    const size_t default_max_keys = limiter->pool->default_max_keys;
    const size_t max_keys = limiter->max_keys ? limiter->max_keys : default_max_keys;
    return (struct sen_eviction_policy){
        .max_keys = has_override ? SIZE_MAX : max_keys,
        /* Twice one table's cap, so that one full table leaves capacity for the others. */
        .max_pooled_keys = limiter->is_pooled ? 2 * sen_max(max_keys, default_max_keys) : 0,
        .now_ns = now_ns,
        .counts_in_flight = limiter->state->counts_in_flight,
        .is_evictable = is_evictable,
        .owner = limiter,
    };
}

bool sen_limiter_is_idle(const struct sen_rule_limiter *limiter, uint64_t idle_ns, uint64_t now_ns)
{
    if (idle_ns > 0)
        return idle_ns > limiter->retention_ns &&
               now_ns >= sen_load_relaxed(&limiter->state->retain_until_ns);
    struct sen_eviction_policy policy = make_policy(limiter, false, now_ns);
    return visit_states(limiter->state, is_state_idle, &policy);
}

bool sen_limiter_shrink(const struct sen_rule_limiter *limiter, uint64_t now_ns)
{
    const struct sen_eviction_policy policy = make_policy(limiter, false, now_ns);
    return sen_keyed_state_shrink(&limiter->state->keys, &policy);
}

struct sen_keyed_entry *sen_limiter_create_entry(const struct sen_rule_limiter *limiter,
                                                 struct sen_hashed_key key, bool has_override,
                                                 uint64_t now_ns)
{
    const struct sen_eviction_policy policy = make_policy(limiter, has_override, now_ns);
    return sen_keyed_state_get_or_create(&limiter->state->keys, &key, &policy);
}

sen_atomic_pair_t *sen_limiter_get_overflow_state(const struct sen_rule_limiter *limiter,
                                                  uint64_t hash)
{
    sen_atomic_pair_t *state = sen_keyed_state_get_overflow(&limiter->state->keys, hash);
    return state ? state : limiter->state->single_state;
}
