/* Sampling the system load, and the fraction of its available CPU time that the process uses. */
#ifndef SEN_PLATFORM_SYSTEM_SAMPLER_H
#define SEN_PLATFORM_SYSTEM_SAMPLER_H

#include <sentinel/engine.h>

/* The previous sample. It starts zeroed. */
struct sen_system_sampler {
    const char *root; /* prepended to /proc and /sys; NULL except in tests */
    uint64_t sampled_ns;
    uint64_t process_cpu_ns;
    uint64_t cgroup_cpu_ns;
    uint64_t cgroup_id; /* identifies the cgroup of `cgroup_cpu_ns` */
};

/*
 * Returns the current load, and the CPU usage since the previous sample; -1 if either is unknown.
 *
 * Threads: one at a time for each `sampler`. It reads a few files, and allocates nothing.
 */
sen_readings_t sen_sample_system(struct sen_system_sampler *sampler);

#endif
