/*
 * Eight processes with skewed demand at twice the limit, while workers and servers fail. Without an
 * argument, it runs only the tests that do not depend on the machine's speed.
 */
#include "redis_fixture.h"

#include <stdatomic.h>
#include <sys/mman.h>

#define WORKERS 8
#define TICK_MS 100 /* a bucket of a default cluster window, on the server's clock */
#define MAX_TICKS 1200
#define LIMIT 50000

static const unsigned weights[WORKERS] = { 50, 25, 12, 6, 3, 2, 1, 1 };

/* In shared memory. */
static struct shared_state {
    const char *rules;
    const sen_call_t *call;
    uint64_t limit;
    pid_t workers[WORKERS];
    atomic_uint ready_count;
    _Atomic int64_t start_ms; /* on a tick boundary */
    atomic_bool is_stopping;
    _Atomic uint64_t calls, round_trips, fallbacks;
    _Atomic uint64_t contained_passes[MAX_TICKS]; /* of calls that started and ended in the tick */
    _Atomic uint64_t passes[MAX_TICKS];           /* of all calls that ended in the tick */
} *shared;

static int64_t read_wall_us(void)
{
    return (int64_t)(sen_read_clock_ns(CLOCK_REALTIME) / 1000);
}

static int64_t get_elapsed_us(void)
{
    return read_wall_us() - shared->start_ms * 1000;
}

static int get_current_tick(void)
{
    return (int)(get_elapsed_us() / 1000 / TICK_MS);
}

static void call_once(sen_engine_t *member)
{
    const int start_tick = get_current_tick();
    const unsigned passed = count_passes(member, shared->call, 1);
    const int end_tick = get_current_tick();

    assert_in_range(end_tick, 0, MAX_TICKS - 1);
    shared->passes[end_tick] += passed;
    shared->contained_passes[end_tick] += start_tick == end_tick ? passed : 0;
}

static void run_worker(unsigned weight)
{
    sen_engine_t *member = add_member(shared->rules);
    const uint64_t rate = 2 * shared->limit * weight / 100;
    uint64_t calls = 0;

    while (get_cluster_status(member).members < WORKERS && !shared->start_ms)
        usleep(5000);
    shared->ready_count++;
    while (!shared->start_ms || get_elapsed_us() < 0)
        usleep(1000);
    const uint64_t round_trips_before = get_cluster_status(member).round_trips;
    for (; !shared->is_stopping; usleep(2000))
        for (uint64_t due = (uint64_t)get_elapsed_us() * rate / 1000000; calls < due; calls++)
            call_once(member);
    shared->calls += calls;
    shared->round_trips += get_cluster_status(member).round_trips - round_trips_before;
    shared->fallbacks += get_cluster_status(member).fallbacks;
    free_member(member);
    _exit(0);
}

static void start_workers(const char *rules, uint64_t limit, const sen_call_t *call)
{
    memset(shared, 0, sizeof *shared);
    shared->rules = rules;
    shared->limit = limit;
    shared->call = call;
    for (int i = 0; i < WORKERS; i++) {
        pid_t worker = fork_process();
        if (worker == 0)
            run_worker(weights[i]);
        shared->workers[i] = worker;
    }
    wait_until(shared->ready_count == WORKERS);
    shared->start_ms = (read_wall_us() / 1000 / TICK_MS + 1) * TICK_MS;
}

/* Sleeps for `ticks` ticks, and returns the current tick. */
static int run_for_ticks(int ticks)
{
    for (const int until = get_current_tick() + ticks; get_current_tick() < until;)
        usleep(5000);
    return get_current_tick();
}

static int stop_workers_after(int ticks)
{
    const int end = run_for_ticks(ticks);

    shared->is_stopping = true;
    for (int i = 0; i < WORKERS; i++)
        if (shared->workers[i])
            assert_int_equal(wait_for_exit(shared->workers[i]), 0);
    return end;
}

static uint64_t sum_ticks(const _Atomic uint64_t *counts, int from, int to)
{
    uint64_t total = 0;
    for (int tick = from < 0 ? 0 : from; tick < to; tick++)
        total += counts[tick];
    return total;
}

/* Asserts that no window that ends in the ticks `from` to `to` exceeds `percent` of the limit. */
static void assert_peak_window(int from, int to, unsigned percent)
{
    uint64_t peak = 0;

    for (int end = from + 1; end <= to; end++) {
        const uint64_t passed = sum_ticks(shared->contained_passes, end - 10, end);
        peak = passed > peak ? passed : peak;
    }
    print_message("ticks %d to %d: the peak window has %.2f%% of the limit\n", from, to,
                  100.0 * (double)peak / (double)shared->limit);
    assert_in_range(peak, 1, shared->limit * percent / 100);
}

/* Asserts that at least `percent` of the limit passed in the whole seconds before tick `to`. */
static void assert_pass_ratio(int from, int to, unsigned percent)
{
    const int seconds = (to - from) / 10;
    const uint64_t passed = sum_ticks(shared->passes, to - 10 * seconds, to);
    const uint64_t allowed = shared->limit * (uint64_t)seconds;

    print_message("ticks %d to %d: %.2f%% of the limit passed\n", from, to,
                  100.0 * (double)passed / (double)allowed);
    assert_in_range(passed, allowed * percent / 100, 2 * allowed);
}

static void test_no_window_exceeds_the_limit(void **)
{
    start_server(0, "");
    start_workers(FLOW("count: 5000"), 5000, nullptr);
    wait_until(sum_ticks(shared->passes, 0, MAX_TICKS) >= 7500);
    assert_peak_window(0, stop_workers_after(1), 100);
}

static void test_a_quota_is_spent_exactly(void **)
{
    start_server(0, "");
    start_workers(HOURLY(10000), 10000, nullptr);
    wait_until(sum_ticks(shared->passes, 0, MAX_TICKS) >= 10000);
    stop_workers_after(3);
    assert_int_equal(sum_ticks(shared->passes, 0, MAX_TICKS), 10000);
}

static void assert_limit_is_reached_but_not_exceeded(const char *rules, uint64_t limit,
                                                     const sen_call_t *call,
                                                     unsigned max_peak_percent)
{
    start_workers(rules, limit, call);
    const int end = stop_workers_after(61);
    assert_int_equal(shared->fallbacks, 0);
    assert_peak_window(10, end, max_peak_percent);
    assert_pass_ratio(10, end, 95);
    print_message("%.3f round trips per 100 calls\n",
                  100.0 * (double)shared->round_trips / (double)shared->calls);
    if (limit == LIMIT)
        assert_in_range(shared->round_trips, 1, shared->calls / 100);
    run_cli(0, "FLUSHALL");
}

static void test_nearly_all_of_the_limit_passes_with_few_round_trips(void **)
{
    start_server(0, "");
    assert_limit_is_reached_but_not_exceeded(FLOW("count: 50000"), LIMIT, nullptr, 100);
    assert_limit_is_reached_but_not_exceeded(FLOW("count: 50000"), LIMIT, NO_SLEEP, 100);
    assert_limit_is_reached_but_not_exceeded(FLOW("count: 500"), 500, nullptr, 100);
    assert_limit_is_reached_but_not_exceeded(
        PARAM("count: 50000, statIntervalMs: 1000, sampleCount: 10"), LIMIT, WITH_VALUE("a", 1),
        100);
    /* A bucket may add its capacity to a second's refill. */
    assert_limit_is_reached_but_not_exceeded(
        FLOW("tokenBucket: {maxTokens: 10000, tokensPerFill: 50000, fillInterval: 1s}"), LIMIT,
        nullptr, 120);
}

static void test_a_killed_worker_loses_only_its_lease(void **)
{
    start_server(0, "");
    start_workers(FLOW("count: 50000"), LIMIT, nullptr);
    run_for_ticks(22);
    kill_process(&shared->workers[1]);
    const int end = stop_workers_after(60);
    assert_peak_window(0, end, 100);
    assert_pass_ratio(22, end, 90);
    assert_pass_ratio(end - 30, end, 95);
}

/* Checks the time before the fault, the outage with 3 s of recovery, and the 3 s after that. */
static void assert_recovers_from_outage(int fault_tick, int recovery_tick)
{
    const int stable_tick = recovery_tick + 30;
    const int end = stop_workers_after(stable_tick + 30 - get_current_tick());

    assert_true(shared->fallbacks > 0);
    assert_peak_window(0, fault_tick, 100);
    assert_peak_window(fault_tick, stable_tick, 130);
    /* Shares are equal, and the demand of the five lightest workers is below their share. */
    assert_pass_ratio(fault_tick, stable_tick, 50);
    assert_peak_window(stable_tick, end, 100);
    assert_pass_ratio(stable_tick, end, 95);
}

static int start_steady_traffic(void)
{
    deployment.options.timeout_ms = 250;
    start_workers(FLOW("count: 50000"), LIMIT, nullptr);
    return run_for_ticks(23);
}

static void test_the_limit_holds_while_the_server_is_paused(void **)
{
    start_server(0, "");
    const int fault_tick = start_steady_traffic();
    kill(deployment.servers[0], SIGSTOP);
    const int recovery_tick = run_for_ticks(35);
    kill(deployment.servers[0], SIGCONT);
    assert_recovers_from_outage(fault_tick, recovery_tick);
}

static void test_the_limit_holds_across_a_server_restart(void **)
{
    start_server(0, "");
    const int fault_tick = start_steady_traffic();
    kill_process(&deployment.servers[0]);
    run_for_ticks(25);
    start_server(0, "");
    assert_recovers_from_outage(fault_tick, get_current_tick());
}

static void signal_workers(int signal)
{
    for (int i = 0; i < WORKERS; i++)
        kill(shared->workers[i], signal);
}

/* When the workers resume, their registrations have expired and 6 s of calls are due at once. */
static void test_the_limit_holds_after_all_workers_stall_in_an_outage(void **)
{
    start_server(0, "");
    start_steady_traffic();
    kill_process(&deployment.servers[0]);
    run_for_ticks(10);
    signal_workers(SIGSTOP);
    const int resume_tick = run_for_ticks(60);
    signal_workers(SIGCONT);
    /* Fallback buckets use a different clock from the ticks, so a window may overlap one more. */
    assert_peak_window(resume_tick, stop_workers_after(20), 120);
}

static void test_the_limit_holds_across_a_sentinel_failover(void **)
{
    start_sentinel("");
    const int fault_tick = start_steady_traffic();
    kill_process(&deployment.servers[0]);
    wait_until(is_primary(1));
    assert_recovers_from_outage(fault_tick, get_current_tick() + 10);
    assert_true(cli_output_contains(":flow:", 1, "KEYS '*'"));
}

static void test_the_limit_holds_across_a_cluster_failover(void **)
{
    int owner = 0;

    start_cluster(true);
    const int fault_tick = start_steady_traffic();
    while (!cli_output_contains(":flow:", owner, "KEYS '*'"))
        assert_true(++owner < 3);
    kill_process(&deployment.servers[owner]);
    wait_until(is_primary(owner + 3));
    assert_recovers_from_outage(fault_tick, get_current_tick() + 10);
}

/* Kills the server with half of the quota spent, and restarts it empty. */
static void test_a_quota_survives_a_server_restart(void **)
{
    start_server(0, "");
    start_workers(HOURLY(200000), 25000, nullptr);
    run_for_ticks(20);
    kill_process(&deployment.servers[0]);
    run_for_ticks(15);
    start_server(0, "");
    stop_workers_after(40);
    const uint64_t passed = sum_ticks(shared->passes, 0, MAX_TICKS);
    print_message("%.2f%% of the quota passed\n", (double)passed / 2000);
    assert_in_range(passed, 190000, 210000);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest quick_tests[] = {
        REDIS_TEST(test_no_window_exceeds_the_limit),
        REDIS_TEST(test_a_quota_is_spent_exactly),
    };
    const struct CMUnitTest slow_tests[] = {
        REDIS_TEST(test_nearly_all_of_the_limit_passes_with_few_round_trips),
        REDIS_TEST(test_a_killed_worker_loses_only_its_lease),
        REDIS_TEST(test_the_limit_holds_while_the_server_is_paused),
        REDIS_TEST(test_the_limit_holds_across_a_server_restart),
        REDIS_TEST(test_the_limit_holds_after_all_workers_stall_in_an_outage),
        REDIS_TEST(test_the_limit_holds_across_a_sentinel_failover),
        REDIS_TEST(test_the_limit_holds_across_a_cluster_failover),
        REDIS_TEST(test_a_quota_survives_a_server_restart),
    };

    shared =
        mmap(nullptr, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return 1;
    if (argc == 1)
        return cmocka_run_group_tests(quick_tests, nullptr, nullptr);
    cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(slow_tests, nullptr, nullptr);
}
