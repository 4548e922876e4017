/* A breaker's transitions, probes and windows. Each transition is one swap of its state word. */
#include "slots/circuit_breaker.h"

static sen_atomic_pair_t *get_exit_window(const struct sen_degrade_rule *degrade)
{
    return degrade->breaker->windows;
}

static sen_atomic_pair_t *get_failure_window(const struct sen_degrade_rule *degrade)
{
    return degrade->breaker->windows + sen_limit_get_pair_count(&degrade->window);
}

static uint64_t get_open_generation(uint64_t key)
{
    return key >> SEN_OPEN_GENERATION_SHIFT;
}

static uint64_t make_half_open_key(uint64_t open_generation)
{
    return open_generation << SEN_OPEN_GENERATION_SHIFT | SEN_BREAKER_HALF_OPEN;
}

static void report_transition(const struct sen_degrade_rule *degrade, uint64_t previous_key,
                              const struct sen_breaker_transition *transition)
{
    sen_invalidate_resource_caches(transition->resource);
    const sen_breaker_event_t event = {
        .resource = transition->resource->name,
        .rule = degrade->rule->definition,
        .previous = sen_unpack_breaker_state(previous_key),
        .state = transition->state,
        .value = transition->value,
        .forced = transition->is_forced || previous_key & SEN_BREAKER_FORCED_FLAG,
    };
    if (event.previous != event.state)
        sen_enqueue_breaker_event(transition->events, &event);
}

bool sen_breaker_try_transition(const struct sen_degrade_rule *degrade, sen_atomic_pair_t expected,
                                const struct sen_breaker_transition *transition)
{
    struct sen_circuit_breaker *breaker = degrade->breaker;
    if (transition->state == SEN_BREAKER_CLOSED) {
        /* Cleared first, or an exit could see the breaker closed with the counts that opened it. */
        sen_leap_array_clear(get_exit_window(degrade), &degrade->window);
        sen_leap_array_clear(get_failure_window(degrade), &degrade->window);
        sen_pair_store(&breaker->below_threshold, sen_pair_load(&breaker->below_threshold).key, 0);
    }
    const uint64_t generation = sen_next_sequence_number(transition->resource->registry);
    const uint64_t key = generation << SEN_OPEN_GENERATION_SHIFT |
                         (transition->is_forced ? SEN_BREAKER_FORCED_FLAG : 0) | transition->state;
    if (!sen_pair_compare_exchange(&breaker->state_word, expected, key, transition->now_ns + 1))
        return false;
    report_transition(degrade, expected.key, transition);
    return true;
}

struct pending_probe {
    struct sen_pending_acquire acquire;
    const struct sen_degrade_rule *degrade;
    sen_atomic_pair_t before, after; /* the state word */
};

static void roll_back_probe(struct sen_pending_acquire *acquire)
{
    struct pending_probe *probe = sen_container_of(acquire, struct pending_probe, acquire);
    sen_pair_compare_exchange(&probe->degrade->breaker->state_word, probe->after, probe->before.key,
                              probe->before.value);
}

static bool commit_probe(struct sen_pending_acquire *acquire, struct sen_entry_context *context)
{
    struct pending_probe *probe = sen_container_of(acquire, struct pending_probe, acquire);
    const struct sen_held_permit permit = { .tag = get_open_generation(probe->after.key),
                                            .value = probe->after.value };
    context->out_of_memory |= !sen_add_held_permit(context->entry, permit);
    if (context->out_of_memory ||
        !sen_pair_compare_exchange(&probe->degrade->breaker->state_word, probe->before,
                                   probe->after.key, probe->after.value))
        return false;
    report_transition(probe->degrade, probe->before.key,
                      &(struct sen_breaker_transition){ .resource = context->resource,
                                                        .events = &context->events,
                                                        .state = SEN_BREAKER_HALF_OPEN });
    return true;
}

static SEN_NOINLINE void add_pending_probe(const struct sen_degrade_rule *degrade,
                                           sen_atomic_pair_t state_word,
                                           struct sen_entry_context *context)
{
    struct pending_probe *probe = sen_alloc_for_call(context, sizeof *probe);
    if (!probe)
        return;
    *probe = (struct pending_probe){
        .acquire = { .commit = commit_probe, .roll_back = roll_back_probe },
        .degrade = degrade,
        .before = state_word,
        .after = { .key = make_half_open_key(get_open_generation(state_word.key)),
                   .value = sen_get_precise_ns(context) + 1 },
    };
    sen_add_pending_acquire(context, &probe->acquire, SEN_REFUNDABLE);
}

/* Before `due_ns`, only a transition ends the open state, and that invalidates the caches. */
static void cache_block(const struct sen_degrade_rule *degrade, sen_atomic_pair_t state_word,
                        uint64_t due_ns, struct sen_entry_context *context)
{
    if (sen_unpack_breaker_state(state_word.key) != SEN_BREAKER_OPEN ||
        degrade->rule->definition->shadow)
        return;
    context->plan.has_cached_block = true;
    context->cached_block =
        (struct sen_cached_block){ SEN_UNTIL_DEADLINE, degrade->rule, .deadline_ns = due_ns,
                                   .threshold = degrade->threshold };
}

uint64_t sen_breaker_check_probe(const struct sen_degrade_rule *degrade,
                                 sen_atomic_pair_t state_word, struct sen_entry_context *context)
{
    const bool is_first_stateful = !context->has_stateful_check;
    sen_require_per_call_check(context);
    if (state_word.key & SEN_BREAKER_FORCED_FLAG)
        return SEN_NEVER;

    const bool passes_all = sen_unpack_breaker_state(state_word.key) == SEN_BREAKER_HALF_OPEN &&
                            degrade->rule->definition->probe_num > 0;
    if (state_word.value != 0 && !passes_all) {
        /* The deadline is on the precise clock, which is read only when the deadline is near. */
        const uint64_t due_ns = state_word.value - 1 + degrade->open_duration_ns;
        uint64_t now_ns = sen_max(context->now_ns, state_word.value - 1);
        if (now_ns + SEN_DEADLINE_MARGIN_NS >= due_ns)
            now_ns = sen_get_precise_ns(context);
        else if (is_first_stateful && now_ns == context->now_ns)
            cache_block(degrade, state_word, due_ns, context);
        if (now_ns < due_ns)
            return due_ns - now_ns;
    }
    add_pending_probe(degrade, state_word, context);
    return 0;
}

static void transition_on_exit(const struct sen_degrade_rule *degrade, sen_atomic_pair_t expected,
                               struct sen_exit_context *context, sen_breaker_state_t state,
                               double value)
{
    const struct sen_breaker_transition transition = { .resource = context->resource,
                                                       .events = &context->events,
                                                       .state = state,
                                                       .now_ns = sen_get_precise_exit_ns(context),
                                                       .value = value };
    sen_breaker_try_transition(degrade, expected, &transition);
}

/* Returns the number of successful probes in `open_generation`, including this one. */
static uint64_t count_successful_probe(struct sen_circuit_breaker *breaker,
                                       uint64_t open_generation)
{
    for (;;) {
        const sen_atomic_pair_t observed = sen_pair_load(&breaker->successful_probes);
        const uint64_t count = (observed.key == open_generation ? observed.value : 0) + 1;
        if (sen_pair_compare_exchange(&breaker->successful_probes, observed, open_generation,
                                      count))
            return count;
    }
}

static void finish_probe(const struct sen_degrade_rule *degrade,
                         const struct sen_held_permit *probe, struct sen_exit_context *context)
{
    struct sen_circuit_breaker *breaker = degrade->breaker;
    const uint64_t half_open_key = make_half_open_key(probe->tag);
    if (context->outcome == SEN_CANCELLED) {
        const sen_atomic_pair_t expected = { .key = half_open_key, .value = probe->value };
        sen_pair_compare_exchange(&breaker->state_word, expected, half_open_key, 0);
        return;
    }
    const bool has_failed = sen_is_failed_call(degrade, context);
    if (!has_failed && count_successful_probe(breaker, probe->tag) <
                           (uint64_t)degrade->rule->definition->probe_num)
        return;
    for (sen_atomic_pair_t observed;
         (observed = sen_pair_load(&breaker->state_word)).key == half_open_key;)
        transition_on_exit(degrade, observed, context,
                           has_failed ? SEN_BREAKER_OPEN : SEN_BREAKER_CLOSED, has_failed);
}

/* Returns the count or the ratio that is compared with the threshold. */
static double compute_failure_value(const struct sen_degrade_rule *degrade, uint64_t failure_count,
                                    uint64_t exit_count)
{
    if (degrade->grade == SEN_GRADE_ERROR_COUNT)
        return (double)failure_count;
    return (double)failure_count / (double)sen_max(sen_max(exit_count, failure_count), 1);
}

static bool exceeds_threshold(const struct sen_degrade_rule *degrade, double value)
{
    /* A ratio cannot exceed 1, so reaching a threshold of 1 suffices. */
    const bool is_inclusive = degrade->rule->definition->inclusive ||
                              (degrade->grade != SEN_GRADE_ERROR_COUNT && degrade->threshold == 1);
    return value > degrade->threshold || (is_inclusive && value == degrade->threshold);
}

/* Adds 1 to a window. The answer's receipt is the tick of the bucket that counts it. */
static sen_token_answer_t increment_window(const struct sen_degrade_rule *degrade,
                                           sen_atomic_pair_t *window, uint64_t now_ns)
{
    const struct sen_acquire_request request = { .now_ns = now_ns, .permit_count = 1 };
    sen_token_answer_t answer;
    sen_leap_array_apply(window, &degrade->window, &request, SEN_TOKEN_CHARGE, &answer);
    return answer;
}

/* The last sum is a lower bound, so it is recomputed only if it would open the breaker. */
static uint64_t get_cached_success_count(const struct sen_degrade_rule *degrade,
                                         sen_resource_t *resource, uint32_t sequence,
                                         uint64_t failure_count, uint64_t exit_count)
{
    struct sen_circuit_breaker *breaker = degrade->breaker;
    if (sequence == 0)
        return 0;
    const uint64_t last = sen_load_relaxed(&breaker->last_success_sum);
    uint64_t sum = last >> 32 == sequence ? (uint32_t)last : 0;
    if (!exceeds_threshold(degrade,
                           compute_failure_value(degrade, failure_count, exit_count + sum)))
        return sum;
    sum = sen_sum_success_counters(resource, breaker->success_counter_index, sequence);
    sen_store_relaxed(&breaker->last_success_sum,
                      (uint64_t)sequence << 32 | sen_min(sum, UINT32_MAX));
    return sum;
}

static void count_and_evaluate(const struct sen_degrade_rule *degrade, sen_atomic_pair_t state_word,
                               struct sen_exit_context *context)
{
    struct sen_circuit_breaker *breaker = degrade->breaker;
    const sen_token_limit_t *window = &degrade->window;
    sen_atomic_pair_t *exits = get_exit_window(degrade);
    sen_atomic_pair_t *failures = get_failure_window(degrade);
    const bool has_failed = sen_is_failed_call(degrade, context);
    const uint64_t tick = increment_window(degrade, exits, context->now_ns).receipt[0];
    const uint64_t end_ns = tick * window->period_ns;
    const uint64_t failure_count =
        has_failed ? window->capacity - increment_window(degrade, failures, end_ns - 1).remaining
                   : sen_limit_get_usage(failures, window, end_ns - 1);
    /* Summed after the failures, so that it includes them however long this thread has stalled. */
    uint64_t exit_count = sen_limit_get_usage(exits, window, end_ns - 1);

    const sen_atomic_pair_t below = sen_pair_load(&breaker->below_threshold);
    uint32_t sequence = below.key == end_ns ? (uint32_t)below.value : 0;
    exit_count +=
        get_cached_success_count(degrade, context->resource, sequence, failure_count, exit_count);
    /* After a concurrent rollover the counts are of different windows, so the next exit decides. */
    if (exit_count < degrade->min_exit_count ||
        sen_leap_array_unpack_head(sen_pair_load(exits)).tick != tick)
        return;

    const double value = compute_failure_value(degrade, failure_count, exit_count);
    if (exceeds_threshold(degrade, value)) {
        transition_on_exit(degrade, state_word, context, SEN_BREAKER_OPEN, value);
    } else if (context->cache && breaker->success_counter_index != SEN_NO_SUCCESS_COUNTER &&
               below.key <= end_ns) {
        sequence = sequence ? sequence : sen_next_sequence_number(context->resource->registry);
        const uint64_t desired = degrade->rule->fingerprint << 32 | sequence;
        if (below.value != desired)
            sen_pair_compare_exchange(&breaker->below_threshold, below, end_ns, desired);
    }
}

void sen_breaker_record_exit(const struct sen_degrade_rule *degrade,
                             struct sen_exit_context *context)
{
    const sen_atomic_pair_t state_word = sen_pair_load(&degrade->breaker->state_word);
    if (sen_unlikely(sen_unpack_breaker_state(state_word.key) == SEN_BREAKER_HALF_OPEN)) {
        size_t count;
        const struct sen_held_permit *permits = sen_get_held_permits(context->entry, &count);
        for (size_t i = 0; i < count; i++)
            if (!permits[i].release && permits[i].tag == get_open_generation(state_word.key))
                finish_probe(degrade, &permits[i], context);
    }
    if (sen_is_breaker_counting(state_word.key) && context->outcome != SEN_CANCELLED)
        count_and_evaluate(degrade, state_word, context);
}

bool sen_breaker_is_idle(const struct sen_degrade_rule *degrade, uint64_t idle_ns, uint64_t now_ns)
{
    return sen_is_breaker_counting(sen_pair_load(&degrade->breaker->state_word).key) &&
           (idle_ns > sen_limit_get_retention_ns(&degrade->window) ||
            sen_limit_is_idle(get_exit_window(degrade), &degrade->window, now_ns));
}

void sen_breaker_reset_in_flight(void *state)
{
    struct sen_circuit_breaker *breaker = state;
    const uint64_t key = sen_pair_load(&breaker->state_word).key;
    if (sen_unpack_breaker_state(key) == SEN_BREAKER_HALF_OPEN)
        sen_pair_store(&breaker->state_word, key, 0);
}
