/* One circuit breaker, and the degrade slot's instance, which has one for each rule. */
#ifndef SEN_SLOTS_CIRCUIT_BREAKER_H
#define SEN_SLOTS_CIRCUIT_BREAKER_H

#include "core/chain/entry_context.h"
#include "core/chain/exit_context.h"
#include "core/node/success_counter.h"

#define SEN_NO_SUCCESS_COUNTER SEN_SUCCESS_COUNTER_COUNT

/* The state of a degrade rule. For the slowRatio grade, a "failed" call is a slow one. */
struct sen_circuit_breaker {
    /*
     * Key: the open generation, which each opening renews; the forced flag; the state.
     * Value: 1 + the time of the opening or of the last probe; 0 if a probe is due now.
     */
    sen_atomic_pair_t state_word;
    /*
     * Once a window has min_exit_count exits and is not over the threshold, no successful call can
     * open the breaker, so those are counted in success counters. Key: the end of the window.
     * Value: the fingerprint of the rule that was evaluated, and the counters' sequence number.
     */
    sen_atomic_pair_t below_threshold;
    _Atomic uint64_t last_success_sum;   /* that sequence number, and the counters' last sum */
    sen_atomic_pair_t successful_probes; /* key: the open generation; value: their number */
    size_t success_counter_index;
    sen_atomic_pair_t windows[]; /* the exits that no success counter has, then the failed exits */
};

struct sen_degrade_rule {
    const struct sen_resolved_rule *rule;
    struct sen_circuit_breaker *breaker;
    sen_token_limit_t window;
    sen_grade_t grade;
    double threshold;
    uint64_t slow_call_ns;
    uint64_t open_duration_ns;
    uint64_t min_exit_count;
};

struct sen_degrade_instance {
    size_t rule_count;
    struct sen_degrade_rule rules[];
};

#define SEN_BREAKER_STATE_MASK 3U
#define SEN_BREAKER_FORCED_FLAG 4U
#define SEN_OPEN_GENERATION_SHIFT 3

static inline sen_breaker_state_t sen_unpack_breaker_state(uint64_t key)
{
    return (sen_breaker_state_t)(key & SEN_BREAKER_STATE_MASK);
}

/* Returns whether the breaker is closed and not forced, and so counts exits. */
static inline bool sen_is_breaker_counting(uint64_t key)
{
    return (key & (SEN_BREAKER_STATE_MASK | SEN_BREAKER_FORCED_FLAG)) == SEN_BREAKER_CLOSED;
}

struct sen_breaker_transition {
    sen_resource_t *resource;
    struct sen_event_queue *events;
    sen_breaker_state_t state;
    bool is_forced;
    uint64_t now_ns;
    double value; /* for the event */
};

/* Opens or closes the breaker. Returns false if its state word is no longer `expected`. */
bool sen_breaker_try_transition(const struct sen_degrade_rule *degrade, sen_atomic_pair_t expected,
                                const struct sen_breaker_transition *transition);

/* For a breaker that is not closed. Returns the retry time, or 0 if the call is a probe. */
uint64_t sen_breaker_check_probe(const struct sen_degrade_rule *degrade,
                                 sen_atomic_pair_t state_word, struct sen_entry_context *context);

SEN_INLINE bool sen_is_failed_call(const struct sen_degrade_rule *degrade,
                                   struct sen_exit_context *context)
{
    return degrade->grade == SEN_GRADE_SLOW_RATIO
               ? sen_is_response_slower_than(context, degrade->slow_call_ns)
               : context->outcome == SEN_FAILURE;
}

/* Counts a successful exit in the thread's cache, if it cannot open the breaker. */
SEN_INLINE bool sen_breaker_try_count_success(const struct sen_degrade_rule *degrade,
                                              struct sen_exit_context *context)
{
    const struct sen_circuit_breaker *breaker = degrade->breaker;
    const sen_atomic_pair_t below = sen_pair_load(&breaker->below_threshold);
    const uint32_t sequence = (uint32_t)below.value;
    return sen_is_breaker_counting(__atomic_load_n(&breaker->state_word.key, __ATOMIC_RELAXED)) &&
           context->now_ns < below.key && sequence != 0 &&
           below.value >> 32 == (uint32_t)degrade->rule->fingerprint && context->cache &&
           context->outcome != SEN_CANCELLED && !sen_is_failed_call(degrade, context) &&
           sen_increment_success_counter(
               &context->cache->success_counters[breaker->success_counter_index], sequence);
}

/* Counts any exit, and changes the breaker's state if that is due. */
void sen_breaker_record_exit(const struct sen_degrade_rule *degrade,
                             struct sen_exit_context *context);

/* See sen_slot_chain_is_idle. */
bool sen_breaker_is_idle(const struct sen_degrade_rule *degrade, uint64_t idle_ns, uint64_t now_ns);

/* In a forked child: makes a probe due, since the parent's will not exit here. */
void sen_breaker_reset_in_flight(void *state);

#endif
