/* Counting a quota's keys in this process, each in a window of one bucket. */
#include "cluster/quota/local_counter.h"

#include "cluster/fallback.h"
#include "core/engine_impl.h"

/* The table grows to this many times the recently used keys. With three entries in four idle,
 * eviction almost never fails, and short-lived keys do not fill the table to its cap. */
#define ENTRIES_PER_ACTIVE_KEY 4
#define MIN_ENTRY_COUNT 1024

/*
 * If the wall clock has been set back, whole windows are added to it: a counter would otherwise
 * stay full until the clock had caught up. The newest window is read before the clock, so that a
 * stalled thread does not mistake its own delay for such a step.
 */
uint64_t sen_read_quota_clock(sen_quota_t *quota)
{
    const sen_quota_config_t *config = &quota->config;
    const uint64_t period_ns = quota->window.period_ns;
    for (;;) {
        const sen_atomic_pair_t observed = sen_pair_load(&quota->clock_state);
        const uint64_t wall_ns = config->unix_ns ? config->unix_ns(config->clock_user)
                                                 : sen_read_clock_ns(CLOCK_REALTIME);
        const uint64_t now_ns = wall_ns + observed.value * period_ns;
        const uint64_t window = now_ns / period_ns;
        if (window > observed.key)
            sen_pair_compare_exchange(&quota->clock_state, observed, window, observed.value);
        if (window + 1 >= observed.key)
            return now_ns;
        sen_pair_compare_exchange(&quota->clock_state, observed, observed.key,
                                  observed.value + observed.key - window);
    }
}

/* Returns the count that the backend last reported for the current window. */
static uint64_t get_backend_count(const sen_atomic_pair_t *state, const sen_token_limit_t *window,
                                  uint64_t now_ns)
{
    const sen_atomic_pair_t reported = sen_pair_load(&state[SEN_QUOTA_BACKEND_COUNT_INDEX]);
    return reported.key >= sen_leap_array_get_tick(window, now_ns) ? reported.value : 0;
}

static bool is_unused(sen_atomic_pair_t *state, const sen_token_limit_t *window, uint64_t now_ns)
{
    return sen_limit_is_idle(state, window, now_ns) &&
           get_backend_count(state, window, now_ns) == 0;
}

static bool is_evictable(const struct sen_eviction_policy *policy, struct sen_keyed_entry *entry)
{
    return is_unused(entry->state, policy->owner, policy->now_ns);
}

static struct sen_keyed_entry *create_entry(sen_quota_t *quota, const struct sen_hashed_key *key,
                                            uint64_t now_ns)
{
    const uint64_t active_count =
        sen_limit_get_usage(quota->active_keys, &quota->active_key_window, now_ns);
    const struct sen_eviction_policy policy = {
        .max_keys = sen_min(MIN_ENTRY_COUNT + ENTRIES_PER_ACTIVE_KEY * active_count,
                            quota->config.max_keys),
        .now_ns = now_ns,
        .is_evictable = is_evictable,
        .owner = &quota->window,
    };
    return sen_keyed_state_get_or_create(&quota->keys, key, &policy);
}

static struct sen_hashed_key hash_key(const sen_quota_t *quota, const sen_quota_call_t *call,
                                      unsigned char buffer[SEN_MAX_KEY_SIZE + 1])
{
    const struct sen_keyed_state_pool *pool = quota->keys.pool;
    const sen_arg_t bytes =
        sen_shorten_key(pool, call->key.data ? call->key : SEN_EMPTY_ARG, buffer);
    return (struct sen_hashed_key){ bytes, sen_hash_bytes(&pool->secret, bytes),
                                    SEN_QUOTA_PAIR_COUNT };
}

/*
 * Returns the state of the key's `*entry`, which is created if `is_write`. If `*entry` is NULL, it
 * returns an overflow state or NULL.
 */
static sen_atomic_pair_t *find_state(sen_quota_t *quota, const struct sen_hashed_key *key,
                                     uint64_t now_ns, bool is_write, struct sen_keyed_entry **entry)
{
    *entry = sen_keyed_state_find(&quota->keys, key);
    /* Creating takes the table's lock, and so waits for an eviction that is in progress. */
    if (is_write && (!*entry || atomic_load(&(*entry)->is_closed)))
        *entry = create_entry(quota, key, now_ns);
    if (!*entry)
        return sen_keyed_state_get_overflow(&quota->keys, key->hash);
    if (is_write && is_unused((*entry)->state, &quota->window, now_ns))
        sen_leap_array_add(quota->active_keys, &quota->active_key_window, now_ns, 1);
    return (*entry)->state;
}

static bool apply_call(sen_quota_t *quota, const struct sen_hashed_key *key,
                       const sen_quota_call_t *call, uint64_t now_ns,
                       const sen_token_answer_t *outage, sen_token_answer_t *answer)
{
    struct sen_acquire_request request = { .now_ns = now_ns,
                                           .permit_count = sen_min(call->n, SEN_MAX_PERMITS) };
    const sen_token_mode_t mode = sen_get_token_mode(call);
    const bool is_write = mode == SEN_TOKEN_TAKE || mode == SEN_TOKEN_CHARGE;
    for (;;) {
        sen_atomic_pair_t empty_state[SEN_QUOTA_PAIR_COUNT] = { 0 };
        struct sen_keyed_entry *entry;
        sen_atomic_pair_t *state = find_state(quota, key, now_ns, is_write, &entry);
        if (!state && is_write)
            return false;
        state = state ? state : empty_state;

        sen_token_limit_t window = quota->window;
        window.capacity = sen_min(call->limit, SEN_QUOTA_MAX);
        if (outage)
            window.capacity = sen_compute_share(
                sen_saturating_sub(window.capacity, get_backend_count(state, &window, now_ns)),
                outage);
        const bool granted = sen_leap_array_apply(state, &window, &request,
                                                  is_write ? mode : SEN_TOKEN_PEEK, answer);
        if (mode == SEN_TOKEN_REFUND) {
            /* An overflow state is not refunded, because it also counts other keys. */
            sen_leap_array_refund(state, &window, answer->receipt[0],
                                  entry ? request.permit_count : 0);
            request.permit_count = 0;
            return sen_leap_array_apply(state, &window, &request, SEN_TOKEN_PEEK, answer);
        }
        if (!is_write || (!granted && mode == SEN_TOKEN_TAKE) ||
            sen_keyed_state_confirm(&quota->keys, key, entry))
            return granted;
        sen_leap_array_refund(state, &window, answer->receipt[0], request.permit_count);
    }
}

/* `granted` and `remaining` are those that SEN_QUOTA_TAKE would give. */
static void set_answer(const sen_quota_t *quota, sen_quota_call_t *call, uint64_t now_ns,
                       bool granted, uint64_t remaining)
{
    const uint64_t period_ns = quota->window.period_ns;
    call->granted = granted || call->mode == SEN_QUOTA_REFUND;
    call->excess = call->granted ? 0 : sen_saturating_sub(call->n, remaining);
    call->remaining = call->mode == SEN_QUOTA_CHARGE && !granted ? 0 : remaining;
    call->reset_ms = sen_round_up_to_ms(period_ns - now_ns % period_ns);
}

void sen_count_quota_locally(sen_quota_t *quota, sen_quota_call_t *call, uint64_t now_ns,
                             const sen_token_answer_t *outage)
{
    unsigned char buffer[SEN_MAX_KEY_SIZE + 1];
    const struct sen_hashed_key key = hash_key(quota, call, buffer);
    sen_token_answer_t answer = { 0 };

    struct sen_thread_record *thread = sen_begin_read_section();
    const bool granted = apply_call(quota, &key, call, now_ns, outage, &answer);
    sen_end_read_section(thread);
    sen_reclaim_if_due(&quota->engine->nodes);
    call->degraded = outage != nullptr;
    set_answer(quota, call, now_ns, granted, answer.remaining);
}

/*
 * Answers can arrive out of order, so the stored count falls only if `may_lower`. Returns by how
 * much it has grown.
 */
static uint64_t store_backend_count(sen_atomic_pair_t *stored, uint64_t tick, uint64_t count,
                                    bool may_lower)
{
    for (;;) {
        const sen_atomic_pair_t observed = sen_pair_load(stored);
        if (observed.key > tick || (observed.key == tick && observed.value >= count && !may_lower))
            return 0;
        if (sen_pair_compare_exchange(stored, observed, tick, count))
            return sen_saturating_sub(count, observed.key == tick ? observed.value : 0);
    }
}

void sen_apply_backend_answer(sen_quota_t *quota, sen_quota_call_t *call, uint64_t now_ns,
                              bool granted, uint64_t remaining)
{
    call->degraded = false;
    set_answer(quota, call, now_ns, granted, remaining);
    uint64_t count = sen_saturating_sub(sen_min(call->limit, SEN_QUOTA_MAX), call->remaining);
    if (call->mode == SEN_QUOTA_PEEK && granted)
        count = sen_saturating_sub(count, call->n);

    unsigned char buffer[SEN_MAX_KEY_SIZE + 1];
    const struct sen_hashed_key key = hash_key(quota, call, buffer);
    const uint64_t tick = sen_leap_array_get_tick(&quota->window, now_ns);
    struct sen_keyed_entry *entry;

    struct sen_thread_record *thread = sen_begin_read_section();
    sen_atomic_pair_t *state = find_state(quota, &key, now_ns, count > 0, &entry);
    const uint64_t growth =
        state ? store_backend_count(&state[SEN_QUOTA_BACKEND_COUNT_INDEX], tick, count,
                                    entry && call->mode == SEN_QUOTA_REFUND)
              : 0;
    /* What passed locally in an outage is reported to the backend, and returns in its count. The
     * local counter drops by the growth of that count, or the next outage would count it twice. */
    if (entry && growth > 0 && sen_leap_array_get_count(state, &quota->window, tick) > 0)
        sen_leap_array_refund(state, &quota->window, tick, growth);
    sen_end_read_section(thread);
    sen_reclaim_if_due(&quota->engine->nodes);
}
