/* Sampling the system load, and the fraction of its available CPU time that the process uses. */
#include "platform/system_sampler.h"

#include "platform/cgroup.h"
#include "platform/clock.h"
#include "platform/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#define UNKNOWN (-1.0)

/* Bounds the latency that a sample adds to the call that triggers it. */
#define MAX_EXAMINED_THREADS 512

static double read_load(const char *root)
{
    /* The kernel always writes two decimals. */
    uint64_t parts[2];
    if (!sen_procfs_read_numbers(root, "/proc/loadavg", "", parts, 2))
        return UNKNOWN;
    return (double)(parts[0] * 100 + parts[1]) / 100;
}

/* Adds the CPUs on which the threads listed in `directory_fd` may run, without allocating. */
static void add_thread_affinities(int directory_fd, cpu_set_t *cpus)
{
    alignas(struct dirent64) char entries[1024];
    int examined_count = 0;
    ssize_t size;

    while (examined_count < MAX_EXAMINED_THREADS &&
           (size = getdents64(directory_fd, entries, sizeof entries)) > 0) {
        for (ssize_t offset = 0; offset < size; examined_count++) {
            const struct dirent64 *entry = (const void *)(entries + offset);
            pid_t thread_id = (pid_t)strtol(entry->d_name, nullptr, 10);
            cpu_set_t affinity;
            if (thread_id > 0 && sched_getaffinity(thread_id, sizeof affinity, &affinity) == 0)
                CPU_OR(cpus, cpus, &affinity);
            offset += entry->d_reclen;
        }
    }
}

/* Affinity is per thread: a server that pins one thread to each core can use all of them. */
static double count_cpus(void)
{
    long online_count = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t cpus;

    if (sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return (double)online_count;
    int directory_fd = CPU_COUNT(&cpus) < online_count
                           ? open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                           : -1;
    if (directory_fd >= 0) {
        add_thread_affinities(directory_fd, &cpus);
        close(directory_fd);
    }
    return CPU_COUNT(&cpus);
}

static double compute_cpu_usage(const struct sen_system_sampler *previous,
                                const struct sen_system_sampler *current, double quota_cpus)
{
    /* A forked child's CPU clock starts again from zero. */
    if (previous->sampled_ns == 0 || current->sampled_ns <= previous->sampled_ns ||
        current->process_cpu_ns < previous->process_cpu_ns)
        return UNKNOWN;

    double elapsed_ns = (double)(current->sampled_ns - previous->sampled_ns);
    double cpu_count = fmin(count_cpus(), quota_cpus > 0 ? quota_cpus : INFINITY);
    double usage =
        (double)(current->process_cpu_ns - previous->process_cpu_ns) / elapsed_ns / cpu_count;

    /* The other processes of the cgroup use the same quota. */
    if (current->cgroup_id && current->cgroup_id == previous->cgroup_id &&
        current->cgroup_cpu_ns > previous->cgroup_cpu_ns) {
        double used_ns = (double)(current->cgroup_cpu_ns - previous->cgroup_cpu_ns);
        usage = fmax(usage, used_ns / elapsed_ns / quota_cpus);
    }
    return fmin(usage, 1);
}

sen_readings_t sen_sample_system(struct sen_system_sampler *sampler)
{
    /* Missing files are normal here, and must not change the application's errno. */
    int saved_errno = errno;
    const char *root = sampler->root ? sampler->root : "";
    struct sen_cpu_quota quota = sen_read_cpu_quota(root);
    struct sen_system_sampler current = {
        .root = sampler->root,
        .sampled_ns = sen_read_clock_ns(CLOCK_MONOTONIC),
        .process_cpu_ns = sen_read_clock_ns(CLOCK_PROCESS_CPUTIME_ID),
        .cgroup_cpu_ns = quota.usage_ns,
        .cgroup_id = quota.group_id,
    };
    sen_readings_t readings = { .load = read_load(root),
                                .cpu = compute_cpu_usage(sampler, &current, quota.cpu_count) };

    *sampler = current;
    errno = saved_errno;
    return readings;
}
