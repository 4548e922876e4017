/* Background tasks, on the engine's thread and in the application's loop. */
#include "harness.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

struct task_recorder {
    int fd;
    int64_t period_ms; /* 0: no deadline */
    atomic_int run_count, event_count, resume_count, finish_count;
    atomic_bool has_signals_blocked;
};

static void record_run(void *user, sen_wait_t *wait)
{
    struct task_recorder *recorder = user;
    eventfd_t count;
    sigset_t blocked;

    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    recorder->has_signals_blocked =
        sigismember(&blocked, SIGTERM) && sigismember(&blocked, SIGCHLD);
    if (recorder->fd > 0 && eventfd_read(recorder->fd, &count) == 0)
        recorder->event_count++;
    if (recorder->fd > 0)
        sen_wait_for_fd(wait, recorder->fd, true, false);
    if (recorder->period_ms)
        sen_wait_at_most(wait, recorder->period_ms);
    recorder->run_count++;
}

static void record_resume(void *user)
{
    ((struct task_recorder *)user)->resume_count++;
}

static void record_finish(void *user)
{
    ((struct task_recorder *)user)->finish_count++;
}

static sen_task_t *start_task(struct task_recorder *recorder, bool no_thread)
{
    sen_task_config_t config = { .run = record_run,
                                 .resume = record_resume,
                                 .finish = record_finish,
                                 .user = recorder,
                                 .no_thread = no_thread };
    sen_task_t *task = sen_task_new(engine, &config, &error);
    assert_created(task);
    return task;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

static void test_hosted_task_runs_only_in_poll_and_starts_no_thread(void **)
{
    struct task_recorder recorder = { .fd = eventfd(0, EFD_NONBLOCK) };
    int thread_count = count_directory_entries("/proc/self/task");
    sen_task_t *task = start_task(&recorder, true);
    int fd = sen_engine_fd(engine, &error);

    sleep_for_ms(30);
    assert_int_equal(recorder.run_count, 0);
    assert_true(is_readable(fd));
    sen_engine_poll(engine);
    assert_int_equal(recorder.run_count, 1);
    assert_false(is_readable(fd));

    eventfd_write(recorder.fd, 1);
    assert_true(is_readable(fd));
    sen_engine_poll(engine);
    assert_int_equal(recorder.event_count, 1);

    sen_task_wake(task);
    assert_true(is_readable(fd));
    sen_engine_poll(engine);
    assert_int_equal(recorder.run_count, 3);
    assert_false(is_readable(fd));
    assert_int_equal(count_directory_entries("/proc/self/task"), thread_count);

    sen_task_free(task);
    eventfd_write(recorder.fd, 1);
    assert_false(is_readable(fd));
    assert_int_equal(recorder.finish_count, 1);
    close(recorder.fd);
}

static void test_deadline_makes_the_descriptor_readable(void **)
{
    struct task_recorder recorder = { .period_ms = 5 };
    sen_task_t *task = start_task(&recorder, true);
    poll_engine_until(recorder.run_count >= 5);
    sen_task_free(task);
}

static void test_thread_blocks_signals_and_ends_with_the_engine(void **)
{
    struct task_recorder recorder = { .fd = eventfd(0, EFD_NONBLOCK), .period_ms = 3600000 };
    int descriptor_count = count_directory_entries("/proc/self/fd");
    sen_task_t *task = start_task(&recorder, false);

    poll_engine_until(recorder.run_count == 1);
    assert_true(recorder.has_signals_blocked);
    eventfd_write(recorder.fd, 1);
    poll_engine_until(recorder.run_count == 2);
    sen_task_wake(task);
    poll_engine_until(recorder.run_count == 3);

    sen_engine_free(engine);
    engine = nullptr;
    assert_int_equal(recorder.finish_count, 1);
    assert_int_equal(count_directory_entries("/proc/self/fd"), descriptor_count);
    close(recorder.fd);
}

static void test_child_runs_no_task_until_it_is_resumed(void **)
{
    struct task_recorder recorder = { .period_ms = 1 };
    sen_task_t *task = start_task(&recorder, !THREADS_AFTER_FORK);

    poll_engine_until(recorder.run_count > 0);
    pid_t child = fork_with_log();
    int run_count = recorder.run_count;
    if (child == 0) {
        poll_engine_for_ms(30);
        assert_int_equal(recorder.run_count, run_count);
        assert_ok(sen_engine_after_fork(engine, &error));
        assert_ok(sen_engine_after_fork(engine, &error));
        poll_engine_until(recorder.run_count > run_count + 3);
        assert_int_equal(recorder.resume_count, 1);
        sen_engine_free(engine);
        _exit(0);
    }
    assert_int_equal(wait_for_exit(child), 0);
    run_count = recorder.run_count;
    assert_ok(sen_engine_after_fork(engine, &error));
    poll_engine_until(recorder.run_count > run_count + 3);
    assert_int_equal(recorder.resume_count, 0);
    sen_task_free(task);
}

static atomic_int read_count;
static atomic_bool may_finish;

/* The first read runs in sen_source_add. Later ones block until `may_finish` is set. */
static int read_slowly(void *, sen_source_t *source, sen_error_t *)
{
    for (bool is_slow = read_count++ > 0; is_slow && !may_finish;)
        sleep_for_ms(1);
    sen_source_deliver(source, &(sen_document_t){ .text = "[]", .length = 2 });
    return 0;
}

static void test_busy_source_blocks_no_other_task(void **)
{
    static const sen_source_type_t type = { .name = "slow", .read = read_slowly };
    struct task_recorder recorder = { .period_ms = 1 };

    assert_created(sen_source_add(engine, &type, nullptr, nullptr, &error));
    poll_engine_until(read_count == 2);
    sen_task_t *task = start_task(&recorder, false);
    poll_engine_until(recorder.run_count > 3);
    may_finish = true;
    sen_task_free(task);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_hosted_task_runs_only_in_poll_and_starts_no_thread),
        TEST(test_deadline_makes_the_descriptor_readable),
        TEST(test_thread_blocks_signals_and_ends_with_the_engine),
        TEST(test_child_runs_no_task_until_it_is_resumed),
        TEST(test_busy_source_blocks_no_other_task),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
