/* Engines and worker processes that share one file. */
#include "shm_fixture.h"

#include <sys/mman.h>

int set_up_cluster(void **state)
{
    struct cluster *cluster =
        mmap(nullptr, sizeof *cluster, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(cluster, MAP_FAILED);
    *cluster = (struct cluster){ .directory = create_temp_directory(), .now_ns = FIXTURE_START_NS };
    (void)snprintf(cluster->path, sizeof cluster->path, "%s/limits", cluster->directory.path);
    *state = cluster;
    return 0;
}

int tear_down_cluster(void **state)
{
    struct cluster *cluster = *state;
    kill_process_group(&cluster->workers);
    for (size_t i = 0; i < cluster->engine_count; i++)
        free_member(&cluster->engines[i]);
    remove_temp_directory(&cluster->directory);
    return munmap(cluster, sizeof *cluster);
}

static uint64_t read_clock(void *cluster)
{
    return ((struct cluster *)cluster)->now_ns;
}

struct fixture *create_engine(struct cluster *cluster, const char *rules)
{
    assert_true(cluster->engine_count < MAX_ENGINES);
    struct fixture *member = &cluster->engines[cluster->engine_count++];
    member->engine = sen_engine_new(
        &(sen_config_t){ .app = "shop", .clock_ns = read_clock, .clock_user = cluster }, nullptr);
    assert_non_null(member->engine);
    if (rules)
        fixture_load(member, "%s", rules);
    return member;
}

struct fixture *create_member(struct cluster *cluster, const char *rules)
{
    struct fixture *member = create_engine(cluster, rules);
    sen_error_t error;
    if (sen_cluster_use_shared_memory_with(member->engine, cluster->path, &cluster->options,
                                           &error) != 0)
        fail_msg("%s", error.message);
    return member;
}

void free_member(struct fixture *member)
{
    sen_engine_free(member->engine);
    member->engine = nullptr;
}

pid_t fork_worker(struct cluster *cluster, struct fixture *member, worker_function_t *function)
{
    /* `member` is in shared memory, where the parent may change it. */
    struct fixture copy = { .engine = member->engine };
    const pid_t pid = fork_group_process(&cluster->workers);
    if (pid == 0) {
        function(cluster, &copy);
        _exit(0);
    }
    return pid;
}

uint64_t count_value_passes(struct fixture *member, unsigned value, uint64_t attempt_count)
{
    char text[16];
    (void)snprintf(text, sizeof text, "%u", value);
    return fixture_count_passes(member, "api", CALL(VALUE(text)), attempt_count);
}
