/*
 * A gauge in the file has one word per member index: a generation, and the concurrency units that
 * it holds. No total is stored, because a crash between two writes could leave it wrong.
 */
#ifndef SEN_CLUSTER_SHM_GAUGE_H
#define SEN_CLUSTER_SHM_GAUGE_H

#include "cluster/shm/members.h"

/* Returns the units of all live members, or 0 if `gauge` is NULL. */
SEN_INLINE uint64_t sen_shm_count_units(const struct sen_shm *shm, const sen_atomic_pair_t *gauge)
{
    const _Atomic uint64_t *words = (const _Atomic uint64_t *)gauge;
    uint64_t count = 0;
    for (uint32_t index = gauge ? sen_shm_get_member_index_end(shm) : 0; index-- > 0;) {
        const uint64_t word = atomic_load(&words[index]);
        if ((uint32_t)word > 0 &&
            sen_shm_is_generation_alive(shm, index, sen_shm_get_generation(word)))
            count += (uint32_t)word;
    }
    return count;
}

/* Adds one unit without checking a limit, and returns its receipt. */
uint64_t sen_shm_add_unit(struct sen_shm *shm, sen_atomic_pair_t *gauge, sen_shm_member_t member);

/* The `release` of sen_backend_t. */
void sen_shm_release_unit(void *self, uint64_t receipt);

#endif
