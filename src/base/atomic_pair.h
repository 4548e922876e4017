/* Two 64-bit words that change atomically together, so that a period and its count need no lock. */
#ifndef SEN_BASE_ATOMIC_PAIR_H
#define SEN_BASE_ATOMIC_PAIR_H

#include "base/integer.h"

/* `key` identifies what `value` counts, such as a period. A key is never reused. */
typedef union sen_atomic_pair {
    struct {
        uint64_t key;
        uint64_t value;
    };
    sen_u128 bits;
} sen_atomic_pair_t;

/*
 * A 128-bit atomic load writes to the cache line on most processors, so this reads `key` before and
 * after `value` instead. The loads are sequentially consistent because eviction relies on that.
 */
static inline sen_atomic_pair_t sen_pair_load(const sen_atomic_pair_t *pair)
{
    sen_atomic_pair_t observed;
    do {
        observed.key = __atomic_load_n(&pair->key, __ATOMIC_SEQ_CST);
        observed.value = __atomic_load_n(&pair->value, __ATOMIC_SEQ_CST);
    } while (observed.key != __atomic_load_n(&pair->key, __ATOMIC_SEQ_CST));
    return observed;
}

/* GCC compiles the __sync builtin to an instruction, and __atomic to a call that may lock. */
static inline bool sen_pair_compare_exchange(sen_atomic_pair_t *pair, sen_atomic_pair_t expected,
                                             uint64_t key, uint64_t value)
{
    sen_atomic_pair_t desired = { .key = key, .value = value };
    return __sync_bool_compare_and_swap(&pair->bits, expected.bits, desired.bits);
}

static inline void sen_pair_store(sen_atomic_pair_t *pair, uint64_t key, uint64_t value)
{
    while (!sen_pair_compare_exchange(pair, sen_pair_load(pair), key, value)) {
    }
}

/* Adds `addend` to the value if the key is still `key`, and otherwise does nothing. */
static inline void sen_pair_add_if_key(sen_atomic_pair_t *pair, uint64_t key, uint64_t addend)
{
    for (sen_atomic_pair_t observed; (observed = sen_pair_load(pair)).key == key;)
        if (sen_pair_compare_exchange(pair, observed, key, observed.value + addend))
            return;
}

/*
 * Spins for a fraction of a microsecond after a failed compare-and-swap. An immediate retry moves
 * the cache line between cores on every call; a pause lets the other core make several calls.
 */
static inline void sen_spin_pause(void)
{
    for (int i = 0; i < 24; i++) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

#endif
