/* Reading the load, the CPU quota and the CPU usage from fake /proc and /sys trees. */
#include "platform/system_sampler.h"
#include "platform/cgroup.h"
#include "support/files.h"
#include "support/test.h"
#include "support/wait.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define V2_MOUNT "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"

static struct temp_directory directory;
static const char *const root = directory.path;

static int create_root(void **)
{
    directory = create_temp_directory();
    return 0;
}

static int remove_root(void **)
{
    remove_temp_directory(&directory);
    return 0;
}

/* Writes the file `name` under `root`, and creates its parent directories. */
static void write_file(const char *name, const char *text)
{
    char path[256];
    snprintf(path, sizeof path, "%s%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    write_text_file(path, text);
}

static void join_v2_group(const char *line)
{
    write_file("/proc/self/mountinfo", V2_MOUNT);
    write_file("/proc/self/cgroup", line);
}

static void assert_quota(double cpus, uint64_t usage_ns)
{
    struct sen_cpu_quota quota = sen_read_cpu_quota(root);
    assert_float_equal((float)quota.cpu_count, (float)cpus, 1e-6F);
    assert_int_equal(quota.usage_ns, usage_ns);
    assert_int_equal(quota.group_id != 0, usage_ns != 0);
}

/*
 * Samples as if the previous sample were one second older. The expected usage is computed from the
 * measured CPU time and elapsed time, so the result does not depend on the machine's speed.
 */
static void assert_cpu_usage(struct sen_system_sampler *sampler, double cpus,
                             uint64_t cgroup_used_ns)
{
    sampler->sampled_ns -= SEN_NS_PER_SECOND;
    struct sen_system_sampler before = *sampler;
    double usage = sen_sample_system(sampler).cpu;

    uint64_t used_ns = sampler->process_cpu_ns - before.process_cpu_ns;
    used_ns = used_ns > cgroup_used_ns ? used_ns : cgroup_used_ns;
    double cpus_used = (double)used_ns / (double)(sampler->sampled_ns - before.sampled_ns);
    assert_true(cpus_used > 0);
    assert_float_equal((float)(cpus_used / usage), (float)cpus, 1e-4F);
}

static void test_load_is_the_one_minute_average(void **)
{
    write_file("/proc/loadavg", "12.05 3.00 1.50 2/345 6789\n");
    assert_true(sen_sample_system(&(struct sen_system_sampler){ .root = root }).load == 12.05);
}

static void test_readings_are_unknown_without_files_or_history(void **)
{
    errno = EDOM;
    sen_readings_t readings = sen_sample_system(&(struct sen_system_sampler){ .root = root });
    assert_int_equal(errno, EDOM);
    assert_true(readings.load < 0 && readings.cpu < 0);
    assert_quota(0, 0);
}

static void test_v2_quota_is_the_smallest_among_the_ancestors(void **)
{
    join_v2_group("0::/pods/pod/app\n");
    write_file("/sys/fs/cgroup/pods/cpu.max", "400000 100000\n");
    write_file("/sys/fs/cgroup/pods/pod/cpu.max", "25000 50000\n");
    write_file("/sys/fs/cgroup/pods/pod/cpu.stat", "user_usec 3\nusage_usec 7\n");
    write_file("/sys/fs/cgroup/pods/pod/app/cpu.max", "max 100000\n");
    write_file("/sys/fs/cgroup/pods/pod/app/cpu.stat", "usage_usec 5\n");
    assert_quota(0.5, 7000);

    write_file("/sys/fs/cgroup/pods/pod/app/cpu.max", "50000 100000\n");
    assert_quota(0.5, 7000);
    write_file("/sys/fs/cgroup/pods/pod/app/cpu.max", "10000 100000\n");
    assert_quota(0.1, 5000);
}

static void test_v2_container_sees_its_quota_at_the_mount_point(void **)
{
    join_v2_group("0::/\n");
    write_file("/sys/fs/cgroup/cpu.max", "150000 100000\n");
    write_file("/sys/fs/cgroup/cpu.stat", "usage_usec 9\n");
    assert_quota(1.5, 9000);

    write_file("/proc/self/cgroup", "0::/../elsewhere\n");
    assert_quota(0, 0);
}

static void test_v1_container_mount_starts_at_its_own_group(void **)
{
    write_file("/proc/self/cgroup",
               "5:cpuset:/other\n4:cpu,cpuacct:/docker/a\\x2db/worker\n0::/\n");
    write_file("/proc/self/mountinfo",
               "1 0 0:1 /docker/a\\134x2db /sys/my\\040groups ro - cgroup cgroup rw,cpu,cpuacct\n"
               "2 0 0:1 /docker/a /sys/neighbour ro - cgroup cgroup rw,cpu,cpuacct\n"
               "3 0 0:2 / /sys/cpuset ro - cgroup cgroup rw,cpuset\n" V2_MOUNT);
    write_file("/sys/my groups/cpu.cfs_quota_us", "250000\n");
    write_file("/sys/my groups/cpu.cfs_period_us", "100000\n");
    write_file("/sys/my groups/cpuacct.usage", "42\n");
    write_file("/sys/my groups/worker/cpu.cfs_quota_us", "-1\n");
    write_file("/sys/my groups/worker/cpu.cfs_period_us", "100000\n");
    write_file("/sys/fs/cgroup/cpu.max", "1000 100000\n");
    assert_quota(2.5, 42);
}

static void test_v1_usage_counts_only_if_both_controllers_have_the_same_path(void **)
{
    write_file("/proc/self/mountinfo", "1 0 0:1 / /sys/cpu rw - cgroup cgroup rw,cpu\n"
                                       "2 0 0:2 / /sys/cpuacct rw - cgroup cgroup rw,cpuacct\n");
    write_file("/sys/cpu/app/cpu.cfs_quota_us", "50000\n");
    write_file("/sys/cpu/app/cpu.cfs_period_us", "100000\n");
    write_file("/sys/cpuacct/cpuacct.usage", "99\n");
    write_file("/sys/cpuacct/app/cpuacct.usage", "11\n");
    write_file("/proc/self/cgroup", "2:cpuacct:/app\n1:cpu:/app\n");
    assert_quota(0.5, 11);
    write_file("/proc/self/cgroup", "2:cpuacct:/\n1:cpu:/app\n");
    assert_quota(0.5, 0);
}

static void test_long_and_malformed_mount_lines_are_skipped(void **)
{
    char mounts[12000];
    snprintf(mounts, sizeof mounts,
             "1 0 0:1 / / rw - overlay overlay lowerdir=%09000d\n\n - \nx - cgroup2\n" V2_MOUNT, 0);
    write_file("/proc/self/mountinfo", mounts);
    write_file("/proc/self/cgroup", "junk\n1:cpuset:/\n0::/\n");
    write_file("/sys/fs/cgroup/cpu.max", "200000 100000\n");
    assert_quota(2, 0);
    write_file("/sys/fs/cgroup/cpu.max", "200000 0\n");
    assert_quota(0, 0);
}

static void test_usage_is_relative_to_the_quota_and_includes_siblings(void **)
{
    struct sen_system_sampler sampler = { .root = root };
    join_v2_group("0::/\n");
    write_file("/sys/fs/cgroup/cpu.max", "50000 100000\n");
    write_file("/sys/fs/cgroup/cpu.stat", "usage_usec 1000000\n");
    sen_sample_system(&sampler);
    assert_cpu_usage(&sampler, 0.5, 0);

    write_file("/sys/fs/cgroup/cpu.stat", "usage_usec 1400000\n");
    assert_cpu_usage(&sampler, 0.5, SEN_NS_PER_SECOND * 4 / 10);

    write_file("/sys/fs/cgroup/cpu.stat", "usage_usec 9000000000000\n");
    assert_true(sen_sample_system(&sampler).cpu == 1);
}

static void test_a_change_of_cgroup_causes_no_usage_spike(void **)
{
    struct sen_system_sampler sampler = { .root = root };
    join_v2_group("0::/app\n");
    write_file("/sys/fs/cgroup/app/cpu.max", "50000 100000\n");
    write_file("/sys/fs/cgroup/app/cpu.stat", "usage_usec 1\n");
    sen_sample_system(&sampler);

    write_file("/sys/fs/cgroup/cpu.max", "40000 100000\n");
    write_file("/sys/fs/cgroup/cpu.stat", "usage_usec 9000000000\n");
    assert_cpu_usage(&sampler, 0.4, 0);
}

static void *wait_at_barrier(void *barrier)
{
    pthread_barrier_wait(barrier);
    return nullptr;
}

/* An emulator has threads of its own in the process. */
static void pin_every_thread(const cpu_set_t *cpus)
{
    DIR *threads = opendir("/proc/self/task");
    assert_non_null(threads);
    for (const struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, nullptr, 10);
        assert_int_equal(sched_setaffinity(thread, sizeof *cpus, cpus), 0);
    }
    closedir(threads);
}

static void test_usage_is_relative_to_the_cpus_of_all_threads(void **)
{
    struct sen_system_sampler sampler = { .root = root };
    cpu_set_t all_cpus;
    cpu_set_t one_cpu;
    pthread_barrier_t barrier;
    pthread_t unpinned;

    /* A quota above the number of CPUs cannot be used. */
    join_v2_group("0::/\n");
    write_file("/sys/fs/cgroup/cpu.max", "900000000 100000\n");
    assert_int_equal(sched_getaffinity(0, sizeof all_cpus, &all_cpus), 0);
    CPU_ZERO(&one_cpu);
    CPU_SET((size_t)sched_getcpu(), &one_cpu);
    pin_every_thread(&one_cpu);
    sen_sample_system(&sampler);
    assert_cpu_usage(&sampler, 1, 0);

    pthread_barrier_init(&barrier, nullptr, 2);
    assert_int_equal(pthread_create(&unpinned, nullptr, wait_at_barrier, &barrier), 0);
    assert_int_equal(pthread_setaffinity_np(unpinned, sizeof all_cpus, &all_cpus), 0);
    assert_cpu_usage(&sampler, CPU_COUNT(&all_cpus), 0);

    pthread_barrier_wait(&barrier);
    pthread_join(unpinned, nullptr);
    pthread_barrier_destroy(&barrier);
    pin_every_thread(&all_cpus);
}

static void test_the_real_system_gives_valid_readings(void **)
{
    struct sen_system_sampler sampler = { 0 };
    sen_sample_system(&sampler);
    sleep_for_ms(1);
    sen_readings_t readings = sen_sample_system(&sampler);
    assert_true(readings.load >= 0 && readings.cpu >= 0 && readings.cpu <= 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_load_is_the_one_minute_average),
        TEST(test_readings_are_unknown_without_files_or_history),
        TEST(test_v2_quota_is_the_smallest_among_the_ancestors),
        TEST(test_v2_container_sees_its_quota_at_the_mount_point),
        TEST(test_v1_container_mount_starts_at_its_own_group),
        TEST(test_v1_usage_counts_only_if_both_controllers_have_the_same_path),
        TEST(test_long_and_malformed_mount_lines_are_skipped),
        TEST(test_usage_is_relative_to_the_quota_and_includes_siblings),
        TEST(test_a_change_of_cgroup_causes_no_usage_spike),
        TEST(test_usage_is_relative_to_the_cpus_of_all_threads),
        TEST(test_the_real_system_gives_valid_readings),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
