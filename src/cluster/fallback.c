/* Deriving a local limit from a cluster limit. */
#include "cluster/fallback.h"

uint64_t sen_compute_share(uint64_t total, const sen_token_answer_t *outage)
{
    const uint64_t member_count = sen_max(1, outage->members);
    return total / member_count + (outage->rank < total % member_count);
}

void sen_divide_limit(sen_token_limit_t *limit, const sen_token_answer_t *outage)
{
    const uint64_t member_count = sen_max(1, outage->members);
    limit->capacity = sen_compute_share(limit->capacity, outage);
    if (limit->shape == SEN_SHAPE_PACER)
        limit->rate /= (double)member_count;
    else if (limit->shape == SEN_SHAPE_BURST && limit->refill >= member_count)
        limit->refill = sen_compute_share(limit->refill, outage);
    else if (limit->shape == SEN_SHAPE_BUCKET || limit->shape == SEN_SHAPE_BURST)
        limit->period_ns = sen_saturating_divide((sen_u128)limit->period_ns * member_count, 1);
}

void sen_change_threshold(sen_token_limit_t *limit, double old_threshold, double new_threshold)
{
    if (limit->shape == SEN_SHAPE_PACER) {
        limit->rate = new_threshold;
        return;
    }
    limit->capacity = (uint64_t)new_threshold;
    if (limit->shape == SEN_SHAPE_BURST) {
        limit->refill = limit->capacity;
    } else if (limit->shape == SEN_SHAPE_BUCKET && limit->capacity > 0 && old_threshold > 0) {
        const double period_ns = (double)limit->period_ns * old_threshold / new_threshold;
        limit->period_ns = period_ns < 0x1p62 ? sen_max(1, (uint64_t)period_ns) : 1ULL << 62;
    }
}

void sen_start_fallback(sen_atomic_pair_t *state, sen_atomic_pair_t *marker,
                        const sen_token_limit_t *share, uint64_t now_ns,
                        const sen_token_answer_t *outage)
{
    /* A gauge always counts this member's calls, and a pacer accumulates no permits. */
    if (share->shape == SEN_SHAPE_CONCURRENCY || share->shape == SEN_SHAPE_PACER ||
        outage->reset_ns == 0 || sen_pair_load(marker).key > outage->outage)
        return;

    /* The marker is written last, so concurrent calls may repeat the charge but not skip it. */
    struct sen_acquire_request request = { .now_ns = now_ns };
    sen_token_answer_t local;
    sen_limit_apply(state, share, &request, SEN_TOKEN_PEEK, &local);
    request.permit_count =
        sen_saturating_sub(local.remaining, sen_compute_share(outage->remaining, outage));
    if (request.permit_count > 0)
        sen_limit_apply(state, share, &request, SEN_TOKEN_CHARGE, &local);
    sen_pair_store(marker, outage->outage + 1, 0);
}
