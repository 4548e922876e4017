/* A set of forked processes that a test waits for or kills together. */
#ifndef TESTS_SUPPORT_PROCESS_GROUP_H
#define TESTS_SUPPORT_PROCESS_GROUP_H

#include "support/process.h"

#define MAX_GROUP_PROCESSES 64

/* A zeroed group is empty. It may lie in shared memory: only the parent writes it. */
struct process_group {
    pid_t pids[MAX_GROUP_PROCESSES]; /* 0 marks an unused element */
};

/* As fork_process, and adds the child to `group`. */
pid_t fork_group_process(struct process_group *group);

/* Kills `pid` and removes it from `group`. Fails the test if it had already ended with an error. */
void kill_group_process(struct process_group *group, pid_t pid);

/* Calls kill_group_process for every process. */
void kill_process_group(struct process_group *group);

/* Waits for every process and empties `group`. Fails the test unless all exit with status 0. */
void wait_for_process_group(struct process_group *group);

#endif
