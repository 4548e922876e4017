/* Depth-first search over a scenario's choice points. Each execution starts from the beginning. */
#include "scheduler.h"

#include <err.h>
#include <stdlib.h>

enum { MAX_DEPTH = 1 << 13, INITIAL_CAPACITY = 1 << 12 };

/* The choices that the next execution replays. */
static struct choice {
    struct choice_point point;
    unsigned chosen_thread;
    unsigned untried_mask; /* a bit for each thread */
} path[MAX_DEPTH];

static struct {
    size_t length; /* of `path` */
    size_t depth;  /* the current execution's index in `path` */
    unsigned preemption_bound;
    unsigned preemption_count;
    bool is_revisit; /* the current execution has reached a visited state */
} search;

/* An open-addressed set of state hashes. */
static struct {
    uint64_t *keys;
    size_t count, capacity;
} visited;

static bool insert_key(uint64_t *keys, size_t capacity, uint64_t key)
{
    size_t index = (key >> 24) % capacity;
    while (keys[index] && keys[index] != key)
        index = (index + 1) % capacity;
    const bool is_new = !keys[index];
    keys[index] = key;
    return is_new;
}

/* Returns whether `key` was not yet in the set. */
static bool mark_visited(uint64_t key)
{
    if (2 * visited.count >= visited.capacity) {
        const size_t capacity = visited.capacity ? 2 * visited.capacity : INITIAL_CAPACITY;
        uint64_t *keys = calloc(capacity, sizeof *keys);
        if (!keys)
            err(1, "cannot grow the set of visited states");
        for (size_t i = 0; i < visited.capacity; i++)
            if (visited.keys[i])
                insert_key(keys, capacity, visited.keys[i]);
        free(visited.keys);
        visited.keys = keys;
        visited.capacity = capacity;
    }
    const bool is_new = insert_key(visited.keys, visited.capacity, key | 1);
    visited.count += is_new;
    return is_new;
}

static unsigned choose_thread(struct choice_point point)
{
    const bool can_continue = point.runnable_mask & 1U << point.last_thread;
    const unsigned default_thread =
        can_continue ? point.last_thread : (unsigned)__builtin_ctz(point.runnable_mask);
    if (search.depth == search.length) {
        /* With a bound, the successors also depend on last_thread and preemption_count. */
        const uint64_t key =
            search.preemption_bound == UNBOUNDED
                ? point.state_hash
                : mix_hash(point.state_hash,
                           search.preemption_count * (MAX_THREADS + 1) + point.last_thread);
        const bool may_switch = !can_continue || search.preemption_count < search.preemption_bound;
        search.is_revisit = search.is_revisit || !mark_visited(key);
        if (search.is_revisit)
            return default_thread;
        if (search.length == MAX_DEPTH)
            errx(1, "an execution has more than %d choice points", MAX_DEPTH);
        path[search.length++] =
            (struct choice){ point, default_thread,
                             may_switch ? point.runnable_mask & ~(1U << default_thread) : 0 };
    }
    const struct choice *choice = &path[search.depth++];
    if (choice->point.state_hash != point.state_hash)
        errx(1, "the scenario is not deterministic");
    search.preemption_count += search.preemption_bound != UNBOUNDED && can_continue &&
                               choice->chosen_thread != point.last_thread;
    return choice->chosen_thread;
}

/* Selects the next untried thread at the deepest choice that has one. Returns false if none has. */
static bool backtrack(void)
{
    while (search.length > 0 && !path[search.length - 1].untried_mask)
        search.length--;
    if (search.length == 0)
        return false;
    struct choice *choice = &path[search.length - 1];
    choice->chosen_thread = (unsigned)__builtin_ctz(choice->untried_mask);
    choice->untried_mask &= choice->untried_mask - 1;
    return true;
}

static void restart_search(void)
{
    free(visited.keys);
    visited.keys = nullptr;
    visited.count = visited.capacity = search.length = 0;
}

struct search_result explore_scenario(const struct scenario *scenario, unsigned preemption_bound)
{
    struct search_result result = { 0 };
    search.preemption_bound = preemption_bound;
    reset_conflict_sites();
    restart_search();
    for (bool has_next = true; has_next && !result.failed_condition;) {
        search.depth = search.preemption_count = 0;
        search.is_revisit = false;
        if (execute_scenario(scenario, choose_thread, &result))
            has_next = backtrack();
        else
            restart_search();
    }
    return result;
}
