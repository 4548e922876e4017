/* Deciding a request: finding its limiter state in the file, and running the limiter on it. */
#include "cluster/shm/gauge.h"
#include "cluster/shm/keyed_table.h"
#include "limit/gauge.h"
#include "limit/leap_array.h"

/* A token bucket's anchor is renewed at this age, which bounds how far back a new rate applies. */
#define MAX_ANCHOR_AGE_NS (100 * SEN_NS_PER_MS)

/* Each busy_until_ns is rounded up to this, so that it is rarely written. */
#define BUSY_GRANULARITY_NS (UINT64_C(1) << 24)

/* A counter's memo caches the offset of its named state, in pairs, and the hash of its name. */
enum memo_index { MEMO_STATE_OFFSET, MEMO_HASH_LOW, MEMO_HASH_HIGH };

SEN_INLINE bool is_gauge(const sen_token_request_t *request)
{
    return request->limit.shape == SEN_SHAPE_CONCURRENCY;
}

SEN_INLINE bool is_acquire(const sen_token_request_t *request)
{
    return request->mode == SEN_TOKEN_TAKE || request->mode == SEN_TOKEN_CHARGE;
}

SEN_INLINE sen_token_result_t make_result(bool granted)
{
    return granted ? SEN_TOKEN_GRANTED : SEN_TOKEN_REFUSED;
}

SEN_INLINE bool has_past_bucket_sum(const sen_token_limit_t *limit)
{
    return limit->shape == SEN_SHAPE_WINDOW && limit->buckets > 2;
}

/* An extra pair holds a token bucket's last rate, or a long window's sum of past buckets. */
SEN_INLINE size_t get_pair_count(const struct sen_shm *shm, const sen_token_limit_t *limit)
{
    if (limit->shape == SEN_SHAPE_CONCURRENCY)
        return shm->tables[SEN_SHM_GAUGE_TABLE].pair_count;
    return sen_limit_get_pair_count(limit) +
           (limit->shape == SEN_SHAPE_BUCKET || has_past_bucket_sum(limit));
}

SEN_INLINE uint64_t get_limiter_time_ns(const sen_token_request_t *request)
{
    return request->wall_ns ? request->wall_ns : request->now_ns;
}

/* Members may have different versions of a rule, so `state[1]` holds the rate last used. */
static SEN_NOINLINE void update_bucket_rate(sen_atomic_pair_t *state,
                                            const sen_token_request_t *request)
{
    const sen_token_limit_t *limit = &request->limit;
    const uint64_t now_ns = get_limiter_time_ns(request);
    const sen_atomic_pair_t last_rate = sen_pair_load(&state[1]);
    const uint64_t anchor = sen_pair_load(state).key;
    if (last_rate.key != limit->period_ns || last_rate.value != limit->refill) {
        if ((anchor == 0 && !is_acquire(request)) ||
            !sen_pair_compare_exchange(&state[1], last_rate, limit->period_ns, limit->refill) ||
            !last_rate.key || !last_rate.value)
            return;
    } else if (!is_acquire(request) || now_ns < anchor + MAX_ANCHOR_AGE_NS) {
        return;
    }
    sen_token_limit_t last_limit = *limit;
    last_limit.period_ns = last_rate.key;
    last_limit.refill = last_rate.value;
    sen_token_bucket_change_rate(state, &last_limit, limit, now_ns);
}

SEN_INLINE void extend_busy_time(_Atomic uint64_t *busy_until_ns,
                                 const sen_token_request_t *request,
                                 const sen_token_answer_t *answer, bool granted)
{
    uint64_t until_ns = request->now_ns + answer->reset_ns + SEN_COARSE_LAG_NS;
    if (sen_unlikely(request->n > 1) && granted && request->limit.shape == SEN_SHAPE_PACER)
        until_ns += sen_pacer_get_retention_ns(&request->limit, request->n);
    uint64_t observed = sen_load_relaxed(busy_until_ns);
    while (sen_unlikely(observed < until_ns) &&
           !atomic_compare_exchange_weak(busy_until_ns, &observed,
                                         until_ns | (BUSY_GRANULARITY_NS - 1))) {
    }
}

/* A `receipt` of 0 refunds the newest permits. */
static void refund_permits(struct sen_shm *shm, const sen_token_request_t *request,
                           sen_atomic_pair_t *state, const uint64_t receipt[2])
{
    if (is_gauge(request)) {
        if (receipt[0])
            sen_shm_release_unit(shm, receipt[0]);
        return;
    }
    const struct sen_acquire_request refund = { .permit_count = request->n };
    sen_token_answer_t acquired = { .receipt = { receipt[0], receipt[1] } };
    if (receipt[0] == 0 && request->limit.shape == SEN_SHAPE_WINDOW)
        acquired.receipt[0] =
            sen_leap_array_get_tick(&request->limit, get_limiter_time_ns(request));
    else if (receipt[0] == 0)
        acquired.receipt[0] = sen_pair_load(state).key;
    if (acquired.receipt[0] != 0)
        sen_limit_apply(state, &request->limit, &refund, SEN_TOKEN_REFUND, &acquired);
}

static sen_token_result_t apply_rate_limit(struct sen_shm *shm, const sen_token_request_t *request,
                                           sen_token_answer_t *answer, sen_atomic_pair_t *state)
{
    const sen_token_limit_t *limit = &request->limit;
    const struct sen_acquire_request acquire = {
        .now_ns = get_limiter_time_ns(request),
        .permit_count = request->n,
        .max_wait_ns = request->max_wait_ns,
        .bucket_choice = request->prioritized ? SEN_CURRENT_OR_NEXT_BUCKET : SEN_CURRENT_BUCKET,
    };
    if (limit->shape == SEN_SHAPE_BUCKET)
        update_bucket_rate(state, request);
    const bool granted = (request->mode == SEN_TOKEN_TAKE && has_past_bucket_sum(limit) &&
                          sen_leap_array_try_acquire(state, state + sen_limit_get_pair_count(limit),
                                                     limit, &acquire, answer)) ||
                         sen_limit_apply(state, limit, &acquire, request->mode, answer);
    /* A charge over the limit consumes permits that its answer does not include. */
    if (sen_unlikely(!granted && request->mode == SEN_TOKEN_CHARGE))
        answer->reset_ns = sen_max(answer->reset_ns, limit->period_ns);
    if (is_acquire(request))
        extend_busy_time(&shm->header->busy_until_ns, request, answer, granted);
    return make_result(granted);
}

/* The units in `overflow_gauge`, which may be NULL, count against the limit too. */
static sen_token_result_t apply_gauge(struct sen_shm *shm, const sen_token_request_t *request,
                                      sen_token_answer_t *answer, sen_atomic_pair_t *gauge,
                                      const sen_atomic_pair_t *overflow_gauge)
{
    const bool is_charge = request->mode == SEN_TOKEN_CHARGE;
    for (;;) {
        uint64_t count = sen_shm_count_units(shm, gauge) + sen_shm_count_units(shm, overflow_gauge);
        const bool granted = sen_gauge_evaluate(count, request->limit.capacity, request->n, answer);
        if (!granted && sen_shm_reap_members_if_due(shm))
            continue;
        if (!is_acquire(request) || (!granted && !is_charge))
            return make_result(granted);

        /* Each of two concurrent calls adds before it sums, so at least one sees the other. */
        answer->receipt[0] = sen_shm_add_unit(shm, gauge, sen_load_acquire(&shm->member));
        count = sen_shm_count_units(shm, gauge) + sen_shm_count_units(shm, overflow_gauge);
        if (is_charge || count - 1 + request->n <= request->limit.capacity)
            return make_result(granted);
        sen_shm_release_unit(shm, answer->receipt[0]);
    }
}

SEN_INLINE sen_token_result_t apply_request(struct sen_shm *shm, const sen_token_request_t *request,
                                            sen_token_answer_t *answer, sen_atomic_pair_t *state,
                                            const sen_atomic_pair_t *overflow_gauge)
{
    if (sen_unlikely(request->mode == SEN_TOKEN_REFUND)) {
        refund_permits(shm, request, state, request->receipt);
        return SEN_TOKEN_GRANTED;
    }
    if (is_gauge(request))
        return apply_gauge(shm, request, answer, state, overflow_gauge);
    return apply_rate_limit(shm, request, answer, state);
}

/* Describes the state that a key without an entry shares with other keys of its rule. */
static struct sen_shm_record describe_overflow(const struct sen_shm_lookup *lookup,
                                               const sen_token_request_t *request)
{
    const size_t pair_count = get_pair_count(lookup->shm, &request->limit);
    const uint64_t shard = lookup->key.low64 % (pair_count > 18 ? 16 : 256);
    const uint64_t words[] = { request->counter.family, shard, request->limit.shape,
                               request->limit.buckets };
    return (struct sen_shm_record){
        .directory_id = SEN_SHM_OVERFLOW,
        .key = sen_shm_hash_bytes(lookup->shm, (sen_arg_t){ words, sizeof words }),
        .zeroed_size = pair_count * sizeof(sen_atomic_pair_t),
    };
}

static sen_atomic_pair_t *find_overflow_state(const struct sen_shm_lookup *lookup,
                                              const sen_token_request_t *request)
{
    if (atomic_load(lookup->shm->directories[SEN_SHM_OVERFLOW].used_bytes) == 0)
        return nullptr;
    const struct sen_shm_record overflow = describe_overflow(lookup, request);
    return sen_shm_find_record(lookup->shm, &overflow);
}

SEN_INLINE sen_token_result_t apply_to_entry(struct sen_shm_lookup *lookup,
                                             const sen_token_request_t *request,
                                             sen_token_answer_t *answer,
                                             struct sen_shm_entry *entry)
{
    /* Units cannot be copied to a new entry, so the key may still hold some in its overflow. */
    const sen_atomic_pair_t *overflow_gauge =
        is_gauge(request) ? find_overflow_state(lookup, request) : nullptr;
    const sen_token_result_t result =
        apply_request(lookup->shm, request, answer, entry->state, overflow_gauge);
    if (is_acquire(request))
        extend_busy_time(&entry->busy_until_ns, request, answer, result == SEN_TOKEN_GRANTED);
    sen_shm_unpin_entry(lookup);
    return result;
}

static SEN_NOINLINE sen_token_result_t acquire_for_new_key(struct sen_shm_lookup *lookup,
                                                           const sen_token_request_t *request,
                                                           sen_token_answer_t *answer)
{
    struct sen_shm *shm = lookup->shm;
    const struct sen_shm_record overflow = describe_overflow(lookup, request);
    for (;;) {
        struct sen_shm_entry *entry =
            sen_shm_get_or_create_entry(lookup, &overflow, request->now_ns);
        if (entry)
            return apply_to_entry(lookup, request, answer, entry);

        sen_fetch_add_relaxed(&shm->header->overflow_count, 1);
        sen_atomic_pair_t *state = sen_shm_get_or_create_record(shm, &overflow);
        if (!state) {
            sen_shm_record_error(shm, "it or its file system has no space for overflow counters");
            answer->wait_ns = SEN_NS_PER_SECOND;
            return SEN_TOKEN_REFUSED;
        }
        const sen_token_result_t result = apply_request(shm, request, answer, state, nullptr);
        if ((result != SEN_TOKEN_GRANTED && request->mode == SEN_TOKEN_TAKE) ||
            sen_shm_confirm_absent(lookup))
            return result;
        if (result == SEN_TOKEN_GRANTED || is_gauge(request))
            refund_permits(shm, request, state, answer->receipt);
    }
}

static sen_token_result_t report_unavailable(const struct sen_shm *shm, sen_token_answer_t *answer)
{
    answer->members = answer->rank = sen_shm_count_members(shm);
    return SEN_TOKEN_UNAVAILABLE;
}

SEN_INLINE sen_shm_key_t compute_key(const struct sen_shm *shm, const sen_token_counter_t *counter)
{
    uint64_t *memo = counter->memo;
    sen_shm_key_t key = { 0 };
    if (memo) {
        key.low64 = __atomic_load_n(&memo[MEMO_HASH_LOW], __ATOMIC_RELAXED);
        key.high64 = __atomic_load_n(&memo[MEMO_HASH_HIGH], __ATOMIC_RELAXED);
    }
    if (!key.low64 || !key.high64) {
        /* The name is hashed twice, so that swapping a name and a value gives another key. */
        key = sen_shm_extend_key(shm, (sen_shm_key_t){ 0 },
                                 (sen_arg_t){ counter->name, counter->name_length });
        if (memo) {
            __atomic_store_n(&memo[MEMO_HASH_LOW], key.low64, __ATOMIC_RELAXED);
            __atomic_store_n(&memo[MEMO_HASH_HIGH], key.high64, __ATOMIC_RELAXED);
        }
    }
    if (counter->value.data) {
        const sen_shm_key_t value_hash = sen_shm_hash_bytes(shm, counter->value);
        key = (sen_shm_key_t){ key.low64 + value_hash.low64, key.high64 + value_hash.high64 };
    }
    return key;
}

/* Creates the state only if a rule names `counter`. */
static sen_atomic_pair_t *get_named_state(const struct sen_shm_lookup *lookup,
                                          const sen_token_counter_t *counter, size_t pair_count)
{
    const struct sen_shm_record record = { .directory_id = SEN_SHM_NAMED,
                                           .key = lookup->key,
                                           .zeroed_size = pair_count * sizeof(sen_atomic_pair_t),
                                           .caches_failure = true };
    sen_atomic_pair_t *state = counter->named ? sen_shm_get_or_create_record(lookup->shm, &record)
                                              : sen_shm_find_record(lookup->shm, &record);
    if (state && counter->memo && !counter->value.data)
        __atomic_store_n(&counter->memo[MEMO_STATE_OFFSET],
                         (uint64_t)(state - (sen_atomic_pair_t *)lookup->shm->header),
                         __ATOMIC_RELEASE);
    return state;
}

/* Searches both the table and the directory: a reload can change whether a rule names the key. */
static SEN_NOINLINE sen_token_result_t decide_by_key(struct sen_shm *shm,
                                                     const sen_token_request_t *request,
                                                     sen_token_answer_t *answer)
{
    static sen_atomic_pair_t zeroed_state[SEN_SHM_MAX_MEMBERS / 2]; /* only peeks use it */
    const size_t pair_count = get_pair_count(shm, &request->limit);
    struct sen_shm_lookup lookup = { .shm = shm,
                                     .table =
                                         &shm->tables[is_gauge(request) ? SEN_SHM_GAUGE_TABLE : 0],
                                     .key = compute_key(shm, &request->counter),
                                     .member = sen_shm_ensure_member(shm) };
    if (is_gauge(request) ? !lookup.member : pair_count > SEN_SHM_MAX_PAIRS)
        return report_unavailable(shm, answer);
    while (lookup.table->pair_count < pair_count)
        lookup.table++;

    struct sen_shm_entry *entry = lookup.member ? sen_shm_find_entry(&lookup) : nullptr;
    if (sen_likely(entry))
        return apply_to_entry(&lookup, request, answer, entry);
    sen_atomic_pair_t *state = get_named_state(&lookup, &request->counter, pair_count);
    if (state)
        return apply_request(shm, request, answer, state, nullptr);
    if (!lookup.member)
        return report_unavailable(shm, answer);
    if (is_acquire(request))
        return acquire_for_new_key(&lookup, request, answer);
    if (request->mode == SEN_TOKEN_REFUND)
        return SEN_TOKEN_GRANTED; /* an overflow state's permits may belong to other keys */
    state = find_overflow_state(&lookup, request);
    return apply_request(shm, request, answer, state ? state : zeroed_state, nullptr);
}

SEN_INLINE sen_token_result_t decide_request(struct sen_shm *shm,
                                             const sen_token_request_t *request,
                                             sen_token_answer_t *answer)
{
    const sen_token_counter_t *counter = &request->counter;
    uint64_t offset = 0;
    if (counter->memo && !counter->value.data)
        offset = __atomic_load_n(&counter->memo[MEMO_STATE_OFFSET], __ATOMIC_ACQUIRE);
    if (!offset || !sen_shm_ensure_member(shm))
        return decide_by_key(shm, request, answer);
    return apply_request(shm, request, answer, (sen_atomic_pair_t *)shm->header + offset, nullptr);
}

/* Also reports the number of live members, and scales a `per_member` limit by it. */
static SEN_NOINLINE sen_token_result_t decide_with_member_count(struct sen_shm *shm,
                                                                const sen_token_request_t *request,
                                                                sen_token_answer_t *answer)
{
    sen_shm_ensure_member(shm);
    sen_shm_reap_members_if_due(shm);
    const uint32_t member_count = (uint32_t)sen_max(1, sen_shm_count_members(shm));
    sen_token_request_t scaled = *request;
    if (request->limit.per_member) {
        scaled.limit.capacity = sen_min(request->limit.capacity * member_count, SEN_MAX_PERMITS);
        scaled.limit.refill = sen_min(request->limit.refill * member_count, SEN_MAX_PERMITS);
        scaled.limit.rate *= member_count;
    }
    const sen_token_result_t result = decide_request(shm, &scaled, answer);
    if (result != SEN_TOKEN_UNAVAILABLE)
        answer->members = member_count;
    return result;
}

sen_token_result_t sen_shm_decide(void *self, const sen_token_request_t *request,
                                  sen_token_answer_t *answer)
{
    if (sen_unlikely(request->mode == SEN_TOKEN_REPORT))
        return SEN_TOKEN_GRANTED;
    if (sen_unlikely(request->limit.per_member || request->n == 0))
        return decide_with_member_count(self, request, answer);
    return decide_request(self, request, answer);
}
