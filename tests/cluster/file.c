/* Which shared-memory files are rejected, and what a file retains between runs. */
#include "shm_fixture.h"

#include "cluster/shm/shm.h"

#include <sys/stat.h>

static const char daily_rules[] =
    "flow: [{resource: api, count: 5, statIntervalMs: 86400000, clusterMode: true}]";

static void assert_rejected(struct cluster *cluster, const char *reason)
{
    struct fixture *engine = create_engine(cluster, daily_rules);
    sen_error_t error;
    assert_int_equal(sen_cluster_use_shared_memory(engine->engine, cluster->path, &error), -1);
    assert_contains(error.message, cluster->path);
    assert_contains(error.message, reason);
    assert_string_equal(get_status(engine).backend, "none");
    assert_int_equal(fixture_count_passes(engine, "api", nullptr, 9), 5);
}

static void overwrite_file(const struct cluster *cluster, off_t offset, const void *bytes,
                           size_t size)
{
    const int fd = open(cluster->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(pwrite(fd, bytes, size, offset), size);
    close(fd);
}

/* Creates a file in which three of five daily permits are used, and returns its superblock. */
static struct sen_shm_superblock create_used_file(struct cluster *cluster)
{
    struct sen_shm_superblock superblock;
    unlink(cluster->path);
    struct fixture *member = create_member(cluster, daily_rules);
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 3), 3);
    assert_int_equal(sen_switch_set(member->engine, "key", SEN_SWITCH_OFF, nullptr), 0);
    free_member(member);
    const int fd = open(cluster->path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(read(fd, &superblock, sizeof superblock), sizeof superblock);
    close(fd);
    return superblock;
}

static void write_superblock(const struct cluster *cluster, struct sen_shm_superblock superblock)
{
    superblock.checksum = XXH3_64bits(&superblock, offsetof(struct sen_shm_superblock, checksum));
    overwrite_file(cluster, 0, &superblock, sizeof superblock);
}

static struct stat get_file_status(const struct cluster *cluster)
{
    struct stat status;
    assert_int_equal(stat(cluster->path, &status), 0);
    return status;
}

static void test_a_new_file_is_private_whatever_the_umask(void **state)
{
    const mode_t mask = umask(0);
    struct fixture *member = create_member(*state, daily_rules);
    umask(mask);
    assert_int_equal(get_file_status(*state).st_mode & 0777, 0600);

    const sen_cluster_status_t status = get_status(member);
    assert_string_equal(status.backend, "shared-memory");
    assert_false(status.degraded);
    assert_int_equal(status.rules, 1);
}

static void test_a_foreign_file_is_rejected_and_not_modified(void **state)
{
    overwrite_file(*state, 0, "flow: []\n", 9);
    assert_rejected(*state, "is not a libsentinel shared-memory file");
    assert_int_equal(get_file_status(*state).st_size, 9);
}

static void test_a_corrupt_file_is_rejected(void **state)
{
    struct cluster *cluster = *state;
    create_used_file(cluster);
    overwrite_file(cluster, offsetof(struct sen_shm_superblock, secret), "garbage!", 8);
    assert_rejected(cluster, "its header is damaged");
    create_used_file(cluster);
    overwrite_file(cluster, offsetof(struct sen_shm_header, arena_used_bytes), "garbage!", 8);
    assert_rejected(cluster, "its tables are damaged");
    char garbage[4096];
    memset(garbage, 'x', sizeof garbage);
    create_used_file(cluster);
    overwrite_file(cluster, 1 << 20, garbage, sizeof garbage);
    assert_rejected(cluster, "its tables are damaged");
    for (off_t size = 1 << 20; size >= 16; size >>= 8) {
        create_used_file(cluster);
        assert_int_equal(truncate(cluster->path, size), 0);
        assert_rejected(cluster, "truncated");
    }
}

static void test_another_version_is_rejected(void **state)
{
    struct sen_shm_superblock superblock = create_used_file(*state);
    superblock.version = 77;
    write_superblock(*state, superblock);
    assert_rejected(*state, "format version 77");
}

static void test_links_and_special_files_are_rejected(void **state)
{
    struct cluster *cluster = *state;
    char other_path[96];
    (void)snprintf(other_path, sizeof other_path, "%s/other", cluster->directory.path);
    assert_int_equal(symlink(other_path, cluster->path), 0);
    assert_rejected(cluster, "symbolic link");
    assert_int_equal(access(other_path, F_OK), -1);

    create_used_file(cluster);
    assert_int_equal(link(cluster->path, other_path), 0);
    assert_rejected(cluster, "hard link");
    assert_int_equal(unlink(other_path) | unlink(cluster->path) | mkfifo(cluster->path, 0600), 0);
    assert_rejected(cluster, "not a regular file");
    assert_int_equal(unlink(cluster->path) | rmdir(cluster->directory.path), 0);
    assert_rejected(cluster, "cannot open it");
    cluster->directory = (struct temp_directory){ 0 };
}

static void test_a_file_that_other_users_can_access_is_rejected(void **state)
{
    struct cluster *cluster = *state;
    create_used_file(cluster);
    assert_int_equal(chmod(cluster->path, 0640), 0);
    assert_rejected(cluster, "accessible to other users");
    if (geteuid() != 0)
        return;
    assert_int_equal(chmod(cluster->path, 0600) | chown(cluster->path, 65534, 65534), 0);
    assert_rejected(cluster, "another user");
}

static void test_quotas_survive_a_restart_but_statistics_and_switches_do_not(void **state)
{
    create_used_file(*state);
    struct fixture *member = create_member(*state, daily_rules);
    assert_int_equal(fixture_get_stats(member, "api").passes, 0);
    assert_int_equal(sen_switch_get(member->engine, "key"), SEN_SWITCH_DEFAULT);
    assert_int_equal(fixture_count_passes(member, "api", nullptr, 9), 2);
}

static void test_a_file_from_before_a_reboot_is_reinitialized(void **state)
{
    struct cluster *cluster = *state;
    struct sen_shm_superblock superblock = create_used_file(cluster);
    superblock.boot_id[0] ^= 1;
    write_superblock(cluster, superblock);
    cluster->now_ns = 1000 * MS;
    assert_int_equal(fixture_count_passes(create_member(cluster, daily_rules), "api", nullptr, 9),
                     5);
}

static void test_an_incomplete_file_is_reinitialized(void **state)
{
    struct cluster *cluster = *state;
    struct sen_shm_superblock superblock = create_used_file(cluster);
    superblock.is_complete = 0;
    write_superblock(cluster, superblock);
    assert_int_equal(truncate(cluster->path, sizeof superblock), 0);
    assert_int_equal(fixture_count_passes(create_member(cluster, daily_rules), "api", nullptr, 9),
                     5);
}

static void test_an_excess_member_and_a_second_backend_are_rejected(void **state)
{
    struct cluster *cluster = *state;
    sen_error_t error;
    cluster->options.max_members = 2;
    struct fixture *first = create_member(cluster, daily_rules);
    create_member(cluster, daily_rules);
    assert_rejected(cluster, "max_members");
    assert_int_equal(sen_cluster_use_shared_memory(first->engine, cluster->path, &error), -1);
    assert_int_equal(error.code, SEN_ERROR_CONFLICT);
    free_member(first);
    assert_int_equal(get_status(create_member(cluster, daily_rules)).members, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_a_new_file_is_private_whatever_the_umask),
        CLUSTER_TEST(test_a_foreign_file_is_rejected_and_not_modified),
        CLUSTER_TEST(test_a_corrupt_file_is_rejected),
        CLUSTER_TEST(test_another_version_is_rejected),
        CLUSTER_TEST(test_links_and_special_files_are_rejected),
        CLUSTER_TEST(test_a_file_that_other_users_can_access_is_rejected),
        CLUSTER_TEST(test_quotas_survive_a_restart_but_statistics_and_switches_do_not),
        CLUSTER_TEST(test_a_file_from_before_a_reboot_is_reinitialized),
        CLUSTER_TEST(test_an_incomplete_file_is_reinitialized),
        CLUSTER_TEST(test_an_excess_member_and_a_second_backend_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
