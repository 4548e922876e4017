/* Running one function on several threads. */
#include "support/thread_group.h"

#include "support/failure.h"

#include <pthread.h>
#include <stdlib.h>

/* Smaller than the default, because some tests start thousands of threads. */
#define STACK_SIZE (1 << 20)

struct group_thread {
    struct thread_group *group;
    pthread_t id;
    uint64_t result;
};

struct thread_group {
    thread_function_t *function;
    void *argument;
    size_t thread_count;
    struct group_thread threads[];
};

static void *run_thread(void *argument)
{
    struct group_thread *thread = argument;
    const struct thread_group *group = thread->group;

    thread->result = group->function(group->argument, (size_t)(thread - group->threads));
    return nullptr;
}

struct thread_group *start_thread_group(size_t thread_count, thread_function_t *function,
                                        void *argument)
{
    struct thread_group *group = calloc(1, sizeof *group + thread_count * sizeof *group->threads);
    pthread_attr_t attributes;

    require_success(group);
    *group = (struct thread_group){ function, argument, thread_count };
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    for (size_t i = 0; i < thread_count; i++) {
        struct group_thread *thread = &group->threads[i];
        thread->group = group;

        const int error = pthread_create(&thread->id, &attributes, run_thread, thread);
        if (error)
            fail_test("cannot start thread %zu of %zu: %s", i, thread_count, strerror(error));
    }
    pthread_attr_destroy(&attributes);
    return group;
}

uint64_t join_thread_group(struct thread_group *group)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < group->thread_count; i++) {
        pthread_join(group->threads[i].id, nullptr);
        sum += group->threads[i].result;
    }
    free(group);
    return sum;
}
