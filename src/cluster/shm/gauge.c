/* Counting calls in flight by member. A receipt is a generation and a word's index in the file. */
#include "cluster/shm/gauge.h"

static bool has_same_generation(uint64_t first, uint64_t second)
{
    return sen_shm_get_generation(first) == sen_shm_get_generation(second);
}

uint64_t sen_shm_add_unit(struct sen_shm *shm, sen_atomic_pair_t *gauge, sen_shm_member_t member)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)gauge + sen_shm_get_member_index(member);
    const uint64_t empty_word = (uint64_t)sen_shm_get_generation(member) << 32;
    uint64_t observed = sen_load_relaxed(word);
    while (!atomic_compare_exchange_weak(
        word, &observed, (has_same_generation(observed, member) ? observed : empty_word) + 1)) {
    }
    return empty_word | (uint64_t)(word - (_Atomic uint64_t *)shm->header);
}

void sen_shm_release_unit(void *self, uint64_t receipt)
{
    const struct sen_shm *shm = self;
    _Atomic uint64_t *word = (_Atomic uint64_t *)shm->header + (uint32_t)receipt;
    uint64_t observed = sen_load_relaxed(word);
    while (has_same_generation(observed, receipt) && (uint32_t)observed > 0 &&
           !atomic_compare_exchange_weak(word, &observed, observed - 1)) {
    }
}
