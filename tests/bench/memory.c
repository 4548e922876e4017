/* The live heap per resource and per thread, including the allocator's overhead. */
#include "bench.h"

#include "support/heap.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUSY_RESOURCES = 1000, BUSY_CALLS = 5000, SHORT_LIVED_THREADS = 10000 };

struct traffic {
    sen_engine_t *engine;
    const struct name *names;
    size_t name_count;
    size_t calls_per_name; /* consecutive */
};

static void *run_traffic(void *argument)
{
    const struct traffic *traffic = argument;

    for (size_t i = 0; i < traffic->name_count; i++)
        for (size_t call = 0; call < traffic->calls_per_name; call++)
            if (!call_name(traffic->engine, &traffic->names[i]))
                errx(1, "%s was blocked", traffic->names[i].text);
    return nullptr;
}

static void report_resources(const struct name *names, size_t count)
{
    struct traffic traffic = { create_default_engine(), names, count, 1 };
    double initial_bytes = (double)get_heap_bytes();

    load_name_limits(traffic.engine, names, count);
    for (int bucket = 0; bucket < 4; bucket++) {
        run_traffic(&traffic);
        sleep_for_ms(500);
    }
    printf("%zu resources with a rule, after traffic: %.0f bytes each\n", count,
           ((double)get_heap_bytes() - initial_bytes) / (double)count);
    sen_engine_free(traffic.engine);
}

struct busy_thread {
    struct traffic *traffic;
    pthread_barrier_t barrier;
};

/* Keeps running while the heap is measured, because a thread frees its state when it exits. */
static void *run_busy_thread(void *argument)
{
    struct busy_thread *busy = argument;

    run_traffic(busy->traffic);
    pthread_barrier_wait(&busy->barrier);
    pthread_barrier_wait(&busy->barrier);
    return nullptr;
}

static void report_contention(sen_engine_t *engine, const struct name *names)
{
    struct busy_thread busy = { .traffic = &(struct traffic){ engine, names, BUSY_RESOURCES,
                                                              BUSY_CALLS } };
    pthread_t threads[2];
    double initial_bytes = (double)get_heap_bytes();

    pthread_barrier_init(&busy.barrier, nullptr, 3);
    for (size_t i = 0; i < 2; i++)
        threads[i] = start_bench_thread(run_busy_thread, &busy);
    pthread_barrier_wait(&busy.barrier);
    printf("2 threads busy on %d resources add: %.0f bytes per thread and resource\n",
           BUSY_RESOURCES, ((double)get_heap_bytes() - initial_bytes) / (2 * BUSY_RESOURCES));
    pthread_barrier_wait(&busy.barrier);
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], nullptr);
    pthread_barrier_destroy(&busy.barrier);
    printf("remaining after they exit: %.0f bytes in total\n",
           (double)get_heap_bytes() - initial_bytes);
}

static void report_short_lived_threads(sen_engine_t *engine, const struct name *names)
{
    struct traffic traffic = { engine, names, 2, BUSY_CALLS };
    double initial_bytes = (double)get_heap_bytes();

    for (int i = 0; i < SHORT_LIVED_THREADS; i += 2) {
        pthread_t first = start_bench_thread(run_traffic, &traffic);

        pthread_join(start_bench_thread(run_traffic, &traffic), nullptr);
        pthread_join(first, nullptr);
    }
    printf("remaining after %d more threads start and exit: %.0f bytes more\n", SHORT_LIVED_THREADS,
           (double)get_heap_bytes() - initial_bytes);
}

void report_memory(void)
{
    struct name *names = create_names("res-", 100000);

    report_resources(names, 10000);
    report_resources(names, 100000);

    sen_engine_t *engine = create_default_engine();
    load_name_limits(engine, names, BUSY_RESOURCES);
    run_traffic(&(struct traffic){ engine, names, BUSY_RESOURCES, 1 });
    report_contention(engine, names);
    report_short_lived_threads(engine, names);
    sen_engine_free(engine);
    free(names);
}
