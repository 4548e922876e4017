/* Reading the CPU quota that applies to this process, under cgroup v1, v2 or a mix of the two. */
#ifndef SEN_PLATFORM_CGROUP_H
#define SEN_PLATFORM_CGROUP_H

#include <stdint.h>

struct sen_cpu_quota {
    double cpu_count;  /* the smallest quota of the process's cgroup and its ancestors; 0 if none */
    uint64_t usage_ns; /* the CPU time of all processes under that quota */
    uint64_t group_id; /* identifies the cgroup of `usage_ns`; 0 if the usage is unknown */
};

/* `root` is prepended to /proc and /sys. Nothing is cached: quotas change, and processes move. */
struct sen_cpu_quota sen_read_cpu_quota(const char *root);

#endif
