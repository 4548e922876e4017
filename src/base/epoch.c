/* Registering threads, and detecting the end of their read sections. */
#include "base/epoch.h"

#include "platform/clock.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

struct sen_global_epoch sen_global_epoch;
thread_local struct sen_thread_record *sen_current_thread;

/* Static, so that registering cannot fail for memory. Only the pages in use become resident. */
static struct sen_thread_record records[SEN_MAX_THREAD_RECORDS];
static _Atomic uint32_t record_count;
static _Atomic uint32_t unregistered_reader_count;
static _Atomic uint64_t all_readers_fence_ns; /* from then on, readers_must_fence is in effect */
static pthread_key_t thread_exit_key;
static void (*thread_exit_hook)(struct sen_thread_record *thread);

static bool call_membarrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

static void unregister_thread(void *record)
{
    struct sen_thread_record *thread = record;
    thread_exit_hook(thread);
    sen_current_thread = nullptr;
    sen_store_release(&thread->in_use, false);
}

bool sen_init_thread_registry(void (*on_thread_exit)(struct sen_thread_record *thread))
{
    if (pthread_key_create(&thread_exit_key, unregister_thread) != 0)
        return false;
    thread_exit_hook = on_thread_exit;
    sen_store_relaxed(&sen_global_epoch.current, 1);
    sen_store_relaxed(&sen_global_epoch.readers_must_fence,
                      !call_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
    return true;
}

/* After dlclose, an ending thread must not call unmapped code. */
__attribute__((destructor)) static void delete_thread_exit_key(void)
{
    if (thread_exit_hook)
        pthread_key_delete(thread_exit_key);
}

void sen_reset_thread_registry(void)
{
    for (uint32_t i = 0; i < sen_get_thread_record_count(); i++) {
        if (&records[i] == sen_current_thread)
            continue;
        sen_store_relaxed(&records[i].epoch, 0);
        sen_store_relaxed(&records[i].in_use, false);
    }
    sen_store_relaxed(&unregistered_reader_count, 0);
}

uint32_t sen_get_thread_record_count(void)
{
    return atomic_load(&record_count);
}

/* Takes the free record with the lowest index, which keeps per-thread arrays short. */
static struct sen_thread_record *register_thread(void)
{
    for (uint32_t i = 0; i < SEN_MAX_THREAD_RECORDS; i++) {
        struct sen_thread_record *thread = &records[i];
        if (sen_load_relaxed(&thread->in_use) || atomic_exchange(&thread->in_use, true))
            continue;
        if (pthread_setspecific(thread_exit_key, thread) != 0) {
            sen_store_release(&thread->in_use, false);
            return nullptr;
        }
        thread->index = i;
        uint32_t count = sen_get_thread_record_count();
        while (count <= i && !atomic_compare_exchange_weak(&record_count, &count, i + 1)) {
        }
        return thread;
    }
    return nullptr;
}

struct sen_thread_record *sen_begin_read_section_unregistered(void)
{
    sen_current_thread = register_thread();
    if (sen_current_thread)
        sen_announce_epoch(sen_current_thread);
    else
        atomic_fetch_add(&unregistered_reader_count, 1);
    return sen_current_thread;
}

void sen_end_read_section_unregistered(void)
{
    atomic_fetch_sub(&unregistered_reader_count, 1);
}

/*
 * A host may forbid membarrier after it has started, and readers then begin to fence. A reader that
 * read the flag too early had already made its store, and no processor delays a store for a second.
 */
static bool fence_readers(void)
{
    if (!atomic_load(&sen_global_epoch.readers_must_fence)) {
        if (call_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
            return true;
        atomic_store(&all_readers_fence_ns, UINT64_MAX);
        atomic_store(&sen_global_epoch.readers_must_fence, true);
        atomic_store(&all_readers_fence_ns, sen_read_clock_ns(CLOCK_MONOTONIC) + SEN_NS_PER_SECOND);
    }
    return sen_read_clock_ns(CLOCK_MONOTONIC) >= atomic_load(&all_readers_fence_ns);
}

uint64_t sen_advance_epoch(void)
{
    uint64_t epoch = atomic_fetch_add(&sen_global_epoch.current, 1) + 1;
    return fence_readers() ? epoch : 0;
}

bool sen_readers_have_reached(uint64_t epoch)
{
    for (uint32_t i = 0, count = sen_get_thread_record_count(); i < count; i++) {
        uint64_t reader_epoch = atomic_load(&records[i].epoch);
        if (reader_epoch != 0 && reader_epoch < epoch)
            return false;
    }
    return atomic_load(&unregistered_reader_count) == 0;
}

void sen_synchronize_readers(void)
{
    uint64_t epoch;
    while ((epoch = sen_advance_epoch()) == 0)
        sen_sleep_ns(SEN_POLL_INTERVAL_NS);
    while (!sen_readers_have_reached(epoch))
        sen_sleep_ns(SEN_POLL_INTERVAL_NS);
}
