/* Atomic accesses weaker than sequential consistency, which the plain atomic_* calls give. */
#ifndef SEN_BASE_ATOMIC_H
#define SEN_BASE_ATOMIC_H

#include <stdatomic.h>

/* For words that publish no other memory: counters, hints, and flags that are checked again. */
#define sen_load_relaxed(word) atomic_load_explicit(word, memory_order_relaxed)
#define sen_store_relaxed(word, value) atomic_store_explicit(word, value, memory_order_relaxed)
#define sen_fetch_add_relaxed(word, n) atomic_fetch_add_explicit(word, n, memory_order_relaxed)

/* For pointers and versions: an acquire load sees every write made before the release store. */
#define sen_load_acquire(word) atomic_load_explicit(word, memory_order_acquire)
#define sen_store_release(word, value) atomic_store_explicit(word, value, memory_order_release)

#endif
