/* Runs simulated threads as coroutines, and tracks the dependencies between their steps. */
#include "scheduler.h"

#include "base/epoch.h"
#include "trace.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

enum {
    MAX_STEPS = 1 << 13,
    WORD_CAPACITY = 4 * MAX_STEPS,
    SITE_CAPACITY = 1 << 20,
    STACK_SIZE = 1 << 18
};

/* Eight bytes that a thread has accessed in the current execution. */
struct word {
    uintptr_t address;
    uint64_t execution_number;
    uint64_t version; /* the history_hash of its last writer, at that write */
    unsigned accessor_mask, writer_mask;
    bool is_locked;
};

struct step {
    uintptr_t site;
    struct word *word;
    unsigned thread_index;
    bool is_write;
};

static struct simulated_thread {
    ucontext_t context;
    uint64_t history_hash; /* of its steps, and of the writes that preceded them */
    const struct word *awaited_mutex;
    bool is_finished;
} threads[MAX_THREADS + 1];

static struct {
    const struct scenario *scenario;
    unsigned (*choose_thread)(struct choice_point point);
    struct search_result *result;
    uint64_t number;
    size_t step_count;
} execution;

static struct word words[WORD_CAPACITY];
static struct step steps[MAX_STEPS];
static bool is_conflict_site[SITE_CAPACITY];
static struct sen_thread_record *thread_records[MAX_THREADS + 1];
static unsigned record_index = MAIN_THREAD;
static unsigned current_thread = MAIN_THREAD;

void require_condition(bool is_true, const char *condition)
{
    if (!is_true && !execution.result->failed_condition)
        execution.result->failed_condition = condition;
}

void switch_to_thread(unsigned thread_index)
{
    thread_records[record_index] = sen_current_thread;
    sen_current_thread = thread_records[thread_index];
    record_index = thread_index;
}

static void schedule_next_thread(void)
{
    struct choice_point point = { .last_thread = current_thread };
    unsigned unfinished_count = 0;
    for (unsigned i = 0; i < MAX_THREADS; i++) {
        const struct simulated_thread *thread = &threads[i];
        point.state_hash =
            mix_hash(point.state_hash, 2 * thread->history_hash + thread->is_finished);
        unfinished_count += !thread->is_finished;
        if (!thread->is_finished && !(thread->awaited_mutex && thread->awaited_mutex->is_locked))
            point.runnable_mask |= 1U << i;
    }
    if (unfinished_count && !point.runnable_mask)
        errx(1, "%s: deadlock", execution.scenario->name);

    const unsigned previous_thread = current_thread;
    current_thread = point.runnable_mask & (point.runnable_mask - 1)
                         ? execution.choose_thread(point)
                         : (unsigned)__builtin_ctz(point.runnable_mask | 1U << MAIN_THREAD);
    if (current_thread != previous_thread) {
        switch_to_thread(current_thread);
        swapcontext(&threads[previous_thread].context, &threads[current_thread].context);
    }
}

static struct word *get_word(uintptr_t address)
{
    address &= ~(uintptr_t)7;
    for (uint64_t i = mix_hash(0, address) >> 32;; i++) {
        struct word *word = &words[i % WORD_CAPACITY];
        if (word->execution_number != execution.number)
            *word = (struct word){ .address = address, .execution_number = execution.number };
        if (word->address == address)
            return word;
    }
}

static void record_step(struct word *word, bool is_write, uintptr_t site)
{
    if (execution.step_count == MAX_STEPS)
        errx(1, "%s: more than %d steps; a thread may be spinning", execution.scenario->name,
             MAX_STEPS);
    steps[execution.step_count++] = (struct step){ site, word, current_thread, is_write };
    threads[current_thread].history_hash =
        mix_hash(threads[current_thread].history_hash, word->version);
    word->accessor_mask |= 1U << current_thread;
    if (is_write) {
        word->writer_mask |= 1U << current_thread;
        word->version = threads[current_thread].history_hash;
    }
}

static void yield_at_site(uintptr_t site)
{
    if (!is_conflict_site[site % SITE_CAPACITY])
        return;
    /* Reaching the site changes the state, even if the thread took no step since the last one. */
    threads[current_thread].history_hash = mix_hash(threads[current_thread].history_hash, 0);
    schedule_next_thread();
}

void trace_atomic_access(uintptr_t address, size_t size, bool is_write, uintptr_t site)
{
    if (current_thread == MAIN_THREAD)
        return;
    yield_at_site(site);
    for (size_t offset = 0; offset < size; offset += 8)
        record_step(get_word(address + offset), is_write, site);
}

void trace_plain_access(uintptr_t, size_t, bool)
{
}

#define CALL_SITE ((uintptr_t)__builtin_return_address(0))

void trace_shared_access(const void *variable)
{
    trace_atomic_access((uintptr_t)variable, 1, true, CALL_SITE);
}

static int simulate_lock_operation(pthread_mutex_t *mutex, bool is_locked, bool is_blocking,
                                   uintptr_t site)
{
    if (current_thread == MAIN_THREAD)
        return 0;
    struct word *word = get_word((uintptr_t)mutex);
    yield_at_site(site);
    threads[current_thread].awaited_mutex = word;
    while (is_blocking && word->is_locked)
        schedule_next_thread();
    threads[current_thread].awaited_mutex = nullptr;
    record_step(word, true, site);
    const bool is_busy = is_locked && word->is_locked;
    word->is_locked = is_locked;
    return is_busy ? EBUSY : 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker requires these names
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    return simulate_lock_operation(mutex, true, true, CALL_SITE);
}

int __wrap_pthread_mutex_trylock(pthread_mutex_t *mutex)
{
    return simulate_lock_operation(mutex, true, false, CALL_SITE);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    return simulate_lock_operation(mutex, false, false, CALL_SITE);
}

/* Gives every engine the same hash secret, so that table lookups take the same steps. */
int __wrap_getentropy(unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)(mix_hash(1, i) >> 32);
    return 0;
}

/*
 * Defers frees to the end of the execution. Otherwise a reused address would appear to be shared,
 * in some executions only.
 */
void __real_free(void *memory);
static void *deferred_frees[MAX_STEPS];
static size_t deferred_free_count;

void __wrap_free(void *memory)
{
    if (current_thread != MAIN_THREAD && deferred_free_count < MAX_STEPS)
        deferred_frees[deferred_free_count++] = memory;
    else
        __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)

static void run_current_thread(void)
{
    execution.scenario->threads[current_thread]();
    threads[current_thread].is_finished = true;
    schedule_next_thread();
}

static void init_thread(unsigned index)
{
    static char stacks[MAX_THREADS][STACK_SIZE];
    struct simulated_thread *thread = &threads[index];
    thread->history_hash = index + 1;
    thread->is_finished = !execution.scenario->threads[index];
    getcontext(&thread->context);
    thread->context.uc_stack = (stack_t){ .ss_sp = stacks[index], .ss_size = STACK_SIZE };
    makecontext(&thread->context, run_current_thread, 0);
}

static bool record_conflict_sites(void)
{
    bool has_new_site = false;
    for (const struct step *step = steps; step < steps + execution.step_count; step++) {
        const unsigned conflict_mask =
            step->is_write ? step->word->accessor_mask : step->word->writer_mask;
        if (conflict_mask & ~(1U << step->thread_index) &&
            !is_conflict_site[step->site % SITE_CAPACITY])
            has_new_site = is_conflict_site[step->site % SITE_CAPACITY] = true;
    }
    return has_new_site;
}

static void format_schedule(char *text, size_t size)
{
    size_t length = 0;
    for (size_t start = 0, end = 0; start < execution.step_count && length < size; start = end) {
        while (end < execution.step_count && steps[end].thread_index == steps[start].thread_index)
            end++;
        length += (size_t)snprintf(text + length, size - length, " %c%zu",
                                   (char)('a' + steps[start].thread_index), end - start);
    }
}

/* Thread indexes are assigned in order of first use, which must be equal in all executions. */
static void register_threads(void)
{
    for (unsigned i = 0; i <= MAX_THREADS; i++) {
        switch_to_thread(i);
        sen_end_read_section(sen_begin_read_section());
    }
}

bool execute_scenario(const struct scenario *scenario,
                      unsigned (*choose_thread)(struct choice_point point),
                      struct search_result *result)
{
    execution.scenario = scenario;
    execution.choose_thread = choose_thread;
    execution.result = result;
    execution.number++;
    execution.step_count = 0;
    for (unsigned i = 0; i < MAX_THREADS; i++)
        init_thread(i);

    register_threads();
    scenario->set_up();
    switch_to_thread(MAIN_THREAD);
    schedule_next_thread();
    scenario->tear_down();
    while (deferred_free_count > 0)
        __real_free(deferred_frees[--deferred_free_count]);

    result->execution_count++;
    if (result->failed_condition)
        format_schedule(result->schedule, sizeof result->schedule);
    return !record_conflict_sites();
}

void reset_conflict_sites(void)
{
    memset(is_conflict_site, 0, sizeof is_conflict_site);
}
