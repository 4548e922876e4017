/* A set of forked processes. */
#include "support/process_group.h"

#include "support/failure.h"

static pid_t *find_element(struct process_group *group, pid_t pid)
{
    for (size_t i = 0; i < MAX_GROUP_PROCESSES; i++)
        if (group->pids[i] == pid)
            return &group->pids[i];
    fail_test("the process group is full, or does not contain process %d", pid);
}

pid_t fork_group_process(struct process_group *group)
{
    pid_t *element = find_element(group, 0);
    const pid_t pid = fork_process();

    if (pid != 0)
        *element = pid;
    return pid;
}

void kill_group_process(struct process_group *group, pid_t pid)
{
    const int status = kill_process(find_element(group, pid));
    if (status != 0 && status != 128 + SIGKILL)
        fail_test("process %d had already ended with status %d", pid, status);
}

void kill_process_group(struct process_group *group)
{
    for (size_t i = 0; i < MAX_GROUP_PROCESSES; i++)
        if (group->pids[i])
            kill_group_process(group, group->pids[i]);
}

void wait_for_process_group(struct process_group *group)
{
    for (size_t i = 0; i < MAX_GROUP_PROCESSES; i++) {
        const pid_t pid = group->pids[i];
        group->pids[i] = 0;

        const int status = pid ? wait_for_exit(pid) : 0;
        if (status != 0)
            fail_test("process %d ended with status %d", pid, status);
    }
}
