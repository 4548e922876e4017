/* The content of a local store after a crash, and when the disk is full. */
#include "any_store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/mount.h>

#define RULE_COUNT 12
#define CANNOT_MOUNT 77

/* Shared with the writer. */
struct progress {
    atomic_int started;
    atomic_int acknowledged;
};

/* Generation n is RULE_COUNT rules, or 25 times as many if `is_large`, each with the count n. */
static int write_generation(int generation, bool is_large)
{
    static sen_rule_t rules[25 * RULE_COUNT];
    size_t count = is_large ? 25 * RULE_COUNT : RULE_COUNT;

    for (size_t i = 0; i < count; i++)
        rules[i] = (sen_rule_t){ .resource = "orders", .count = generation };
    return sen_rules_replace(engine, SEN_KIND_FLOW, rules, count, nullptr, &error);
}

/* Reads the store with a new engine, and asserts that it holds one complete generation. */
static int read_stored_generation(void)
{
    sen_engine_t *reader = create_logging_engine("shop");
    assert_created(open_store(reader, OPTIONS(.no_thread = true)));
    sen_rules_t *rules = sen_rules_get(reader, nullptr, &error);
    double generation = get_threshold_in(reader, "orders");

    assert_int_equal(sen_rules_count(rules), RULE_COUNT);
    for (size_t i = 0; i < RULE_COUNT; i++)
        assert_true(sen_rules_array(rules)[i].count == generation);
    sen_rules_free(rules);
    sen_engine_free(reader);
    return (int)generation;
}

static void write_until_killed(struct progress *progress)
{
    for (int generation = (int)get_threshold("orders") + 1;; generation++) {
        progress->started = generation;
        assert_ok(write_generation(generation, false));
        progress->acknowledged = generation;
    }
}

void test_kill_leaves_old_or_new_rules_and_every_acknowledged_write(void **)
{
    struct progress *progress =
        mmap(nullptr, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    unsigned short seed[3] = { 1, 2, 3 };
    int kill_count = has_sanitizer() ? 50 : 500;
    int stored = 1;
    int outcome_counts[2] = { 0 };

    assert_true(progress != MAP_FAILED);
    sen_source_t *first = start_store();
    int64_t start_ms = sen_task_now_ms();
    assert_ok(write_generation(stored, false));
    sen_source_remove(first);

    /* The range of the random delay adapts, so that it covers one write on any disk. */
    double span_us = 2000 * (double)(sen_task_now_ms() - start_ms + 1);
    for (int round = 0; round < kill_count; round++) {
        progress->started = progress->acknowledged = stored;
        pid_t child = fork_with_log();
        if (child == 0) {
            start_store();
            write_until_killed(progress);
        }
        for (int poll_count = 0; progress->started == stored; poll_count++) {
            assert_true(poll_count < 300000);
            usleep(100);
        }
        usleep((useconds_t)(erand48(seed) * span_us));
        kill(child, SIGKILL);
        assert_int_equal(wait_for_exit(child), 128 + SIGKILL);

        span_us *= progress->acknowledged == stored ? 1.03 : 0.9;
        int current = read_stored_generation();
        assert_in_range(current, progress->acknowledged, progress->started);
        outcome_counts[current > stored]++;
        stored = current;
    }
    print_message("%d kills left the old rules, and %d newer ones\n", outcome_counts[0],
                  outcome_counts[1]);
    munmap(progress, sizeof *progress);
}

/* Mounts a small tmpfs on the working directory, in a private mount namespace. */
static bool enter_small_file_system(void)
{
    char directory[PATH_MAX];
    return getcwd(directory, sizeof directory) && unshare(CLONE_NEWNS) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, nullptr) == 0 &&
           mount("tmpfs", directory, "tmpfs", 0, "size=1m") == 0 && chdir(directory) == 0;
}

static void write_to_filling_disk(void)
{
    static const char block[4096];
    int filler_fd = open("filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int failure_count = 0;

    start_store();
    assert_ok(write_generation(1, false));
    while (write(filler_fd, block, sizeof block) > 0)
        continue;
    assert_int_equal(errno, ENOSPC);

    /* Each iteration has more free space, and so fails at a later point. */
    for (off_t size = lseek(filler_fd, 0, SEEK_END); write_generation(2, true) != 0;
         failure_count++) {
        assert_fails(-1, SEN_ERROR_IO, "");
        assert_true(get_threshold("orders") == 1 && read_stored_generation() == 1);
        size -= 3 * (off_t)sizeof block;
        assert_int_equal(ftruncate(filler_fd, size), 0);
    }
    assert_true(failure_count > 1 && get_threshold("orders") == 2);
}

void test_full_disk_leaves_the_old_rules(void **)
{
    pid_t child = fork_with_log();
    if (child == 0) {
        if (!enter_small_file_system())
            _exit(CANNOT_MOUNT);
        write_to_filling_disk();
        _exit(0);
    }
    int status = wait_for_exit(child);
    if (status == CANNOT_MOUNT)
        skip();
    assert_int_equal(status, 0);
}
