/*
 * Epoch-based reclamation: the process's thread registry, and read sections.
 *
 * Each calling thread has a record, whose index selects its element of every per-thread array. In a
 * read section a thread may follow any published pointer, because an object that is retired during
 * the section is destroyed only after it ends. Sections do not nest, sleep or run callbacks.
 */
#ifndef SEN_BASE_EPOCH_H
#define SEN_BASE_EPOCH_H

#include "base/atomic.h"
#include "base/compiler.h"

#include <stdint.h>

/* Threads beyond this many at once stay unregistered, and use shared counters. */
#define SEN_MAX_THREAD_RECORDS 16384

struct sen_thread_record {
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t epoch; /* 0 outside a read section */
    uint32_t index;
    atomic_bool in_use;
};

struct sen_global_epoch {
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t current;
    atomic_bool readers_must_fence; /* membarrier is unavailable */
};

#pragma GCC visibility push(hidden)
extern struct sen_global_epoch sen_global_epoch;
extern thread_local struct sen_thread_record *sen_current_thread
    __attribute__((tls_model("initial-exec")));
#pragma GCC visibility pop

/* Call once per process. `on_thread_exit` runs on each registered thread as it ends. */
bool sen_init_thread_registry(void (*on_thread_exit)(struct sen_thread_record *thread));

/* In a forked child: frees the records of all threads but the caller. */
void sen_reset_thread_registry(void);

/* Returns the highest number of records that have been in use at once. */
uint32_t sen_get_thread_record_count(void);

/*
 * A count that many threads change is split into stripes, each on its own cache line. The first
 * threads have exclusive stripes, which need no locked instruction. All others share the rest.
 */
#define SEN_EXCLUSIVE_STRIPES 32
#define SEN_SHARED_STRIPES 32
#define SEN_STRIPES (SEN_EXCLUSIVE_STRIPES + SEN_SHARED_STRIPES)

SEN_INLINE size_t sen_get_stripe(void)
{
    const size_t index = sen_current_thread ? sen_current_thread->index : SEN_EXCLUSIVE_STRIPES;
    return index < SEN_EXCLUSIVE_STRIPES ? index
                                         : SEN_EXCLUSIVE_STRIPES + index % SEN_SHARED_STRIPES;
}

/* Make increments inside a read section: sen_synchronize_readers then makes them visible. */
SEN_INLINE void sen_stripe_add(_Atomic int32_t *count, size_t stripe, int32_t delta)
{
    if (stripe < SEN_EXCLUSIVE_STRIPES)
        sen_store_release(count, sen_load_relaxed(count) + delta);
    else
        atomic_fetch_add(count, delta);
}

struct sen_thread_record *sen_begin_read_section_unregistered(void);
void sen_end_read_section_unregistered(void);

/*
 * The store must be visible before the section's loads. Readers leave that fence to
 * sen_advance_epoch, which has the kernel run one on every thread.
 */
SEN_INLINE void sen_announce_epoch(struct sen_thread_record *thread)
{
    uint64_t epoch = sen_load_acquire(&sen_global_epoch.current);
    sen_store_release(&thread->epoch, epoch);
    atomic_signal_fence(memory_order_seq_cst);
    if (sen_unlikely(sen_load_relaxed(&sen_global_epoch.readers_must_fence)))
        atomic_exchange(&thread->epoch, epoch);
}

/* Returns the thread's record, or NULL if it is unregistered. sen_end_read_section takes either. */
SEN_INLINE struct sen_thread_record *sen_begin_read_section(void)
{
    struct sen_thread_record *thread = sen_current_thread;
    if (sen_unlikely(!thread))
        return sen_begin_read_section_unregistered();
    sen_announce_epoch(thread);
    return thread;
}

SEN_INLINE void sen_end_read_section(struct sen_thread_record *thread)
{
    if (sen_likely(thread))
        sen_store_release(&thread->epoch, 0);
    else
        sen_end_read_section_unregistered();
}

/* Starts and returns an epoch whose sections cannot see objects unlinked so far; 0 on failure. */
uint64_t sen_advance_epoch(void);

/* Returns whether every read section that began before `epoch` has ended. */
bool sen_readers_have_reached(uint64_t epoch);

/* How long a thread that waits for readers sleeps between checks. */
#define SEN_POLL_INTERVAL_NS 100000

/* Sleeps until every read section in progress has ended. Call it outside a read section. */
void sen_synchronize_readers(void);

#endif
