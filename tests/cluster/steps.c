/*
 * A worker that is killed or stopped at any instruction. The test single-steps the worker and
 * copies the file after each change, which gives the state that a crash there would leave.
 */
#include "shm_fixture.h"

#include "cluster/shm/shm.h"
#include "cluster/token_service.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

enum { LIMIT = 3, WAY_COUNT = SEN_SHM_WAY_COUNT, TRACED_VALUE = 1000 };

static const sen_backend_t *get_backend(struct fixture *member)
{
    return &sen_find_token_service(member->engine)->backend;
}

static bool acquire_permit(struct cluster *cluster, struct fixture *member, sen_shape_t shape,
                           uint64_t value, uint64_t *receipt)
{
    const sen_token_request_t request = {
        .counter = { .name = shape == SEN_SHAPE_WINDOW ? "w" : "c",
                     .name_length = 1,
                     .value = { &value, sizeof value } },
        .limit = { .shape = shape,
                   .buckets = 3,
                   .ring_mask = 1,
                   .period_ns = 1000 * MS,
                   .capacity = LIMIT },
        .mode = SEN_TOKEN_TAKE,
        .n = 1,
        .now_ns = cluster->now_ns,
    };
    const sen_backend_t *backend = get_backend(member);
    sen_token_answer_t answer = { 0 };
    const bool granted = backend->decide(backend->self, &request, &answer) == SEN_TOKEN_GRANTED;
    *receipt = answer.receipt[0];
    return granted;
}

/* Acquires until it is blocked, releases any concurrency units, and returns the number granted. */
static unsigned drain_permits(struct cluster *cluster, struct fixture *member, sen_shape_t shape,
                              uint64_t value)
{
    uint64_t receipts[LIMIT + 1];
    unsigned count = 0;
    while (count <= LIMIT && acquire_permit(cluster, member, shape, value, &receipts[count]))
        count++;
    for (unsigned i = 0; shape == SEN_SHAPE_CONCURRENCY && i < count; i++)
        get_backend(member)->release(get_backend(member)->self, receipts[i]);
    return count;
}

/* Each request evicts an idle value. */
static void run_traced_requests(struct cluster *cluster, struct fixture *member)
{
    uint64_t receipt;
    sen_engine_after_fork(member->engine, nullptr);
    if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) != 0)
        _exit(0);
    kill(getpid(), SIGSTOP);
    cluster->pass_count +=
        acquire_permit(cluster, member, SEN_SHAPE_WINDOW, TRACED_VALUE, &receipt);
    if (acquire_permit(cluster, member, SEN_SHAPE_CONCURRENCY, TRACED_VALUE, &receipt))
        get_backend(member)->release(get_backend(member)->self, receipt);
    kill(getpid(), SIGUSR1);
}

static struct fixture *fill_tables(struct cluster *cluster)
{
    cluster->options = (sen_shared_memory_options_t){ .max_members = 4, .max_values = 1 };
    struct fixture *member = create_member(cluster, nullptr);
    for (uint64_t value = 0; value < WAY_COUNT; value++) {
        drain_permits(cluster, member, SEN_SHAPE_CONCURRENCY, value);
        /* The last value stays busy, so that a copy of the file is not reinitialized. */
        cluster->now_ns += value == WAY_COUNT - 1 ? 10000 * MS : 0;
        drain_permits(cluster, member, SEN_SHAPE_WINDOW, value);
    }
    return member;
}

/* Hashes the parts of the file that the worker's requests write. */
static uint64_t hash_file(const struct sen_shm *shm)
{
    const char *start = (const char *)shm->header;
    uint64_t hash = XXH3_64bits(start, (size_t)((const char *)shm->directories[0].slots - start));
    const struct sen_shm_table *tables[] = { &shm->tables[1], &shm->tables[SEN_SHM_GAUGE_TABLE] };
    for (size_t i = 0; i < LENGTH(tables); i++)
        hash += XXH3_64bits(tables[i]->sets, sizeof *tables[i]->sets) +
                XXH3_64bits(tables[i]->entries, WAY_COUNT * tables[i]->entry_size);
    return hash;
}

/* Runs the worker up to its next change to the file. Returns false if it has finished. */
static bool step_to_next_change(pid_t worker, const struct sen_shm *shm)
{
    int status;
    for (const uint64_t before = hash_file(shm); hash_file(shm) == before;) {
        assert_int_equal(ptrace(PTRACE_SINGLESTEP, worker, nullptr, nullptr), 0);
        assert_int_equal(waitpid(worker, &status, 0), worker);
        if (WSTOPSIG(status) == SIGUSR1)
            return false;
    }
    return true;
}

static void copy_file(const struct sen_shm *shm, const char *path)
{
    const unsigned char *start = (const unsigned char *)shm->header;
    const size_t entries_offset = (size_t)(shm->tables[0].entries - start);
    const int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    assert_int_equal(write(fd, start, shm->preallocated_size), shm->preallocated_size);
    assert_int_equal(
        pwrite(fd, start + entries_offset, shm->size - entries_offset, (off_t)entries_offset),
        shm->size - entries_offset);
    close(fd);
}

static void assert_crash_is_harmless(struct cluster *cluster, const struct sen_shm *shm)
{
    char path[96];
    (void)snprintf(path, sizeof path, "%s/copy", cluster->directory.path);
    copy_file(shm, path);
    struct fixture *successor = create_engine(cluster, nullptr);
    assert_int_equal(sen_cluster_use_shared_memory(successor->engine, path, nullptr), 0);
    assert_int_equal(unlink(path), 0);

    /* A permit that the worker has acquired is not refunded. */
    assert_in_range(drain_permits(cluster, successor, SEN_SHAPE_WINDOW, TRACED_VALUE), LIMIT - 1,
                    LIMIT - cluster->pass_count);
    assert_int_equal(drain_permits(cluster, successor, SEN_SHAPE_WINDOW, TRACED_VALUE + 1), LIMIT);
    assert_int_equal(drain_permits(cluster, successor, SEN_SHAPE_WINDOW, WAY_COUNT - 1), 0);
    assert_int_equal(get_status(successor).members, 1);
    assert_int_equal(drain_permits(cluster, successor, SEN_SHAPE_CONCURRENCY, TRACED_VALUE), LIMIT);
    assert_int_equal(fixture_get_engine_stats(successor).overflows, 0);
    free_member(successor);
    cluster->engine_count--;
}

static pid_t start_traced_worker(struct cluster *cluster, struct fixture *member)
{
    siginfo_t info;
    if (has_sanitizer())
        skip(); /* instrumented code has too many instructions to single-step */
    const pid_t worker = fork_worker(cluster, member, run_traced_requests);
    assert_int_equal(waitid(P_PID, (id_t)worker, &info, WEXITED | WSTOPPED | WNOWAIT), 0);
    if (info.si_code == CLD_EXITED)
        skip(); /* tracing is not allowed here */
    assert_int_equal(waitpid(worker, nullptr, 0), worker);
    return worker;
}

static void test_a_crash_at_any_instruction_blocks_no_member_and_releases_its_units(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *member = fill_tables(cluster);
    const struct sen_shm *shm = get_backend(member)->self;
    const pid_t worker = start_traced_worker(cluster, member);
    unsigned change_count = 0;
    for (; step_to_next_change(worker, shm); change_count++)
        assert_crash_is_harmless(cluster, shm);
    assert_true(change_count > 20);
}

static void test_the_limit_holds_if_a_worker_stops_while_it_creates_an_entry(void **state)
{
    struct cluster *cluster = *state;
    struct fixture *member = fill_tables(cluster);
    const struct sen_shm *shm = get_backend(member)->self;
    const pid_t worker = start_traced_worker(cluster, member);
    while (sen_load_relaxed(&shm->header->eviction_count) == 0)
        assert_true(step_to_next_change(worker, shm));
    for (int i = 0; i < 4; i++) /* stop partway through clearing the evicted state */
        assert_true(step_to_next_change(worker, shm));

    assert_int_equal(drain_permits(cluster, member, SEN_SHAPE_WINDOW, TRACED_VALUE), LIMIT);
    assert_true(fixture_get_engine_stats(member).overflows > 0);
    assert_int_equal(ptrace(PTRACE_CONT, worker, nullptr, nullptr), 0);
    assert_int_equal(waitpid(worker, nullptr, 0), worker);
    assert_int_equal(cluster->pass_count, 0);
    assert_int_equal(drain_permits(cluster, member, SEN_SHAPE_WINDOW, TRACED_VALUE), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_a_crash_at_any_instruction_blocks_no_member_and_releases_its_units),
        CLUSTER_TEST(test_the_limit_holds_if_a_worker_stops_while_it_creates_an_entry),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
