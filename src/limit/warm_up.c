/* The warm-up curve. The operations are in Java Sentinel's order, so that rounding is identical. */
#include "limit/warm_up.h"

#include <math.h>

static uint64_t truncate_tokens(double tokens)
{
    return (uint64_t)fmin(tokens, 0x1p61);
}

struct sen_warm_up_curve sen_make_warm_up_curve(double full_rate, uint32_t period_sec,
                                                uint32_t cold_factor)
{
    uint64_t warning_tokens = truncate_tokens(period_sec * full_rate) / (cold_factor - 1);
    uint64_t ramp_tokens = truncate_tokens(2.0 * period_sec * full_rate / (1.0 + cold_factor));
    return (struct sen_warm_up_curve){
        .full_rate = full_rate,
        .slope = ramp_tokens ? (cold_factor - 1.0) / full_rate / (double)ramp_tokens : 0,
        .warning_tokens = warning_tokens,
        .max_tokens = warning_tokens + ramp_tokens,
        .cool_down_rate = sen_max(1, truncate_tokens(full_rate) / cold_factor),
    };
}

static uint64_t count_tokens_after_cooling(sen_atomic_pair_t observed,
                                           const struct sen_warm_up_curve *curve, uint64_t now_ns)
{
    if (observed.key == 0)
        return curve->max_tokens;
    const double elapsed_ms =
        (double)(1000 * sen_saturating_sub(now_ns / SEN_NS_PER_SECOND + 1, observed.key));
    return sen_min(truncate_tokens((double)observed.value + elapsed_ms * curve->full_rate / 1000),
                   curve->max_tokens);
}

void sen_warm_up_update(sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve,
                        uint64_t now_ns, uint64_t pass_count)
{
    const uint64_t key = now_ns / SEN_NS_PER_SECOND + 1;
    for (sen_atomic_pair_t observed; (observed = sen_pair_load(state)).key < key;) {
        const bool is_cooling = observed.key == 0 || observed.value < curve->warning_tokens ||
                                pass_count < curve->cool_down_rate;
        const uint64_t tokens = is_cooling ? count_tokens_after_cooling(observed, curve, now_ns)
                                           : sen_min(observed.value, curve->max_tokens);
        sen_pair_compare_exchange(state, observed, key, sen_saturating_sub(tokens, pass_count));
    }
}

double sen_warm_up_get_rate(const sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve)
{
    const uint64_t tokens = sen_min(sen_pair_load(state).value, curve->max_tokens);
    if (tokens < curve->warning_tokens || curve->max_tokens == curve->warning_tokens)
        return curve->full_rate;

    double spacing =
        (double)(tokens - curve->warning_tokens) * curve->slope + 1.0 / curve->full_rate;
    return fmax(nextafter(1.0 / spacing, INFINITY), fmin(1, curve->full_rate));
}

bool sen_warm_up_is_idle(const sen_atomic_pair_t *state, const struct sen_warm_up_curve *curve,
                         uint64_t now_ns)
{
    return count_tokens_after_cooling(sen_pair_load(state), curve, now_ns) == curve->max_tokens;
}
