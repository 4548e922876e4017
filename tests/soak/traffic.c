/* Threads that repeatedly call each limit above its rate, with a stream of new keys. */
#include "soak.h"

#include <inttypes.h>

#define THREAD_COUNT 4
#define PAUSE_US 4000

static struct caller {
    pthread_t thread;
    atomic_bool stopping;
} callers[THREAD_COUNT];

static _Atomic uint64_t call_count, newest_key;
static int64_t start_ms;

static int64_t read_second(clockid_t clock)
{
    return sen_read_clock_ms(clock) / 1000;
}

/* Keys advance at a fixed rate and none is skipped, so machine load does not affect results. */
static uint64_t get_current_key(void)
{
    const uint64_t due = (uint64_t)(sen_task_now_ms() - start_ms) * KEYS_PER_SECOND / 1000;
    uint64_t key = newest_key;

    return key < due && atomic_compare_exchange_strong(&newest_key, &key, key + 1) ? key + 1 : key;
}

static bool enter_resource(sen_engine_t *member, const struct limit *limit, uint64_t key,
                           sen_entry_t *entry)
{
    char text[32];
    const size_t length = (size_t)snprintf(text, sizeof text, "names/%09" PRIu64, key);
    const char *name = limit->key_type == NEW_NAMES ? text : limit->resource;
    const sen_call_t call = { .origin = limit->key_type == NEW_ORIGINS ? text : "web",
                              .args = &(sen_arg_t){ text, length },
                              .arg_count = limit->key_type == NEW_VALUES,
                              .inbound = true };

    call_count++;
    return sen_entry_named(member, name, strlen(name), &call, entry) == SEN_PASS;
}

/* A call that crosses a second boundary could belong to either second, so it is not recorded. */
static void make_call(sen_engine_t *member, const struct limit *limit, uint64_t key)
{
    const int64_t second = read_second(limit->clock);
    sen_entry_t entry;

    if (!enter_resource(member, limit, key, &entry))
        return;
    if (limit->in_flight) {
        record_in_flight(limit, 1);
        usleep(PAUSE_US);
        record_in_flight(limit, -1);
    } else if (read_second(limit->clock) == second) {
        record_pass(limit, key, second);
    }
    sen_exit(&entry, call_count % 10 == 0 ? SEN_FAILURE : SEN_SUCCESS);
}

static void *run_caller(void *argument)
{
    struct caller *caller = argument;
    sen_engine_t *own_member = members[(caller - callers) % MEMBER_COUNT];

    while (!caller->stopping) {
        const uint64_t key = get_current_key();
        for (const struct limit *limit = limits; limit < limits + limit_count; limit++)
            for (unsigned i = 0; i == 0 || i < limit->burst; i++)
                make_call(limit->shared ? own_member : members[0], limit,
                          limit->key_type == FIXED_KEY ? 0 : key);
        usleep(PAUSE_US);
    }
    return nullptr;
}

static void start_caller(struct caller *caller)
{
    caller->stopping = false;
    assert_int_equal(pthread_create(&caller->thread, nullptr, run_caller, caller), 0);
}

static void stop_caller(struct caller *caller)
{
    caller->stopping = true;
    pthread_join(caller->thread, nullptr);
}

void start_traffic(void)
{
    start_ms = sen_task_now_ms();
    for (size_t i = 0; i < THREAD_COUNT; i++)
        start_caller(&callers[i]);
}

void replace_next_thread(void)
{
    static size_t next_index;
    struct caller *caller = &callers[next_index++ % THREAD_COUNT];

    stop_caller(caller);
    start_caller(caller);
}

uint64_t stop_traffic(void)
{
    for (size_t i = 0; i < THREAD_COUNT; i++)
        stop_caller(&callers[i]);
    return call_count;
}
