/* Reading the CPU quota of this process. The file formats are in cgroups(7) and proc(5). */
#include "platform/cgroup.h"

#include "platform/procfs.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The v2 hierarchy's line in /proc/self/cgroup has an empty list of controllers. */
#define V2_CONTROLLER ""

struct cgroup {
    char directory[SEN_PROCFS_PATH_MAX];
    size_t mount_length; /* the length of the mount point, which is a prefix of `directory` */
};

/* Splits the comma-separated `list` in place. A NULL list is empty. */
static bool contains_item(char *list, const char *item)
{
    while (list)
        if (strcmp(strsep(&list, ","), item) == 0)
            return true;
    return false;
}

/* Reads the process's path in the hierarchy of `controller`, from "4:cpu,cpuacct:/path". */
static bool read_cgroup_path(const char *root, const char *controller,
                             char path[SEN_PROCFS_PATH_MAX])
{
    struct sen_procfs_file file;
    if (!sen_procfs_open_file(&file, root, "/proc/self/cgroup"))
        return false;

    bool found = false;
    for (char *line; !found && (line = sen_procfs_read_line(&file));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        found = line && contains_item(controllers, controller) &&
                snprintf(path, SEN_PROCFS_PATH_MAX, "%s", line) < SEN_PROCFS_PATH_MAX;
    }
    close(file.fd);
    return found;
}

/* Decodes in place the \ooo escapes that mountinfo uses for spaces and backslashes. */
static char *unescape_path(char *path)
{
    char *out = path;
    for (const char *in = path; *in; in++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return path;
}

/*
 * Parses "37 36 0:33 /mount/root /mount/point rw shared:9 - cgroup source rw,cpu,cpuacct". Returns
 * the mount point, or NULL if `line` does not mount `controller`. `mount_root` is the cgroup that
 * appears at the mount point; in a container, that is the container's own.
 */
static const char *parse_mount(char *line, const char *controller, const char **mount_root)
{
    char *rest = strstr(line, " - ");
    if (!rest)
        return nullptr;
    *rest = '\0';
    rest += 3;

    const char *type = strsep(&rest, " ");
    strsep(&rest, " ");
    if (*controller ? strcmp(type, "cgroup") != 0 || !contains_item(rest, controller)
                    : strcmp(type, "cgroup2") != 0)
        return nullptr;

    for (int field = 0; field < 3; field++)
        strsep(&line, " ");
    char *escaped_root = strsep(&line, " ");
    if (!line)
        return nullptr;
    *mount_root = unescape_path(escaped_root);
    return unescape_path(strsep(&line, " "));
}

/* Returns the part of `path` below `ancestor`, or NULL if `path` is not within it. */
static const char *strip_ancestor(const char *ancestor, const char *path)
{
    const size_t length = strcmp(ancestor, "/") == 0 ? 0 : strlen(ancestor);
    if (strncmp(path, ancestor, length) != 0)
        return nullptr;

    /* A process outside its cgroup namespace has a path that starts with "/..". */
    const char *rest = path + length;
    if (strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0)
        return nullptr;
    if (strcmp(rest, "/") == 0)
        return "";
    return *rest == '/' || *rest == '\0' ? rest : nullptr;
}

/* Finds the directory of the cgroup `path`. The last mount is used, as it may hide the others. */
static bool find_cgroup(const char *root, const char *controller, const char *path,
                        struct cgroup *group)
{
    struct sen_procfs_file file;
    if (!sen_procfs_open_file(&file, root, "/proc/self/mountinfo"))
        return false;

    bool found = false;
    for (char *line; (line = sen_procfs_read_line(&file));) {
        const char *mount_root;
        const char *mount_point = parse_mount(line, controller, &mount_root);
        const char *rest = mount_point ? strip_ancestor(mount_root, path) : nullptr;
        if (!rest)
            continue;
        group->mount_length = strlen(root) + strlen(mount_point);
        found = snprintf(group->directory, sizeof group->directory, "%s%s%s", root, mount_point,
                         rest) < (int)sizeof group->directory;
    }
    close(file.fd);
    return found;
}

/* Returns false if `group` is already at the mount point. */
static bool move_to_parent(struct cgroup *group)
{
    char *slash = strrchr(group->directory + group->mount_length, '/');
    if (slash)
        *slash = '\0';
    return slash != nullptr;
}

/* Returns the quota in CPUs, or 0 for none, which v2 writes as "max" and v1 as -1. */
static double read_quota(const char *directory, bool is_v2)
{
    uint64_t times_us[2]; /* the quota and its period */
    const bool is_limited =
        is_v2 ? sen_procfs_read_numbers(directory, "/cpu.max", "", times_us, 2)
              : sen_procfs_read_numbers(directory, "/cpu.cfs_quota_us", "", &times_us[0], 1) &&
                    sen_procfs_read_numbers(directory, "/cpu.cfs_period_us", "", &times_us[1], 1);
    return is_limited && times_us[1] ? (double)times_us[0] / (double)times_us[1] : 0;
}

/* Finds the cgroup that accounts for the CPU time of the ancestor `level` steps above `path`. */
static bool find_accounting_cgroup(const char *root, bool is_v2, const char *path, int level,
                                   struct cgroup *group)
{
    /* In v1, accounting is a separate controller, whose tree may group processes differently. */
    if (!is_v2 && !(read_cgroup_path(root, "cpuacct", group->directory) &&
                    strcmp(group->directory, path) == 0))
        return false;

    bool found = find_cgroup(root, is_v2 ? V2_CONTROLLER : "cpuacct", path, group);
    while (found && level-- > 0)
        found = move_to_parent(group);
    return found;
}

static void read_usage(const char *directory, bool is_v2, struct sen_cpu_quota *quota)
{
    uint64_t usage;
    struct stat status;
    const bool is_known =
        is_v2 ? sen_procfs_read_numbers(directory, "/cpu.stat", "usage_usec ", &usage, 1)
              : sen_procfs_read_numbers(directory, "/cpuacct.usage", "", &usage, 1);
    if (is_known && stat(directory, &status) == 0) {
        quota->usage_ns = is_v2 ? usage * 1000 : usage;
        quota->group_id = status.st_ino;
    }
}

struct sen_cpu_quota sen_read_cpu_quota(const char *root)
{
    struct sen_cpu_quota quota = { 0 };
    char path[SEN_PROCFS_PATH_MAX];
    struct cgroup group;

    /* A controller is in only one hierarchy: if v1 has it, v2 does not. */
    const bool is_v2 = !read_cgroup_path(root, "cpu", path);
    if ((is_v2 && !read_cgroup_path(root, V2_CONTROLLER, path)) ||
        !find_cgroup(root, is_v2 ? V2_CONTROLLER : "cpu", path, &group))
        return quota;

    int quota_level = 0;
    for (int level = 0; level == 0 || move_to_parent(&group); level++) {
        /* Of two equal quotas, the ancestor's is exhausted first, because more processes use it. */
        const double cpu_count = read_quota(group.directory, is_v2);
        if (cpu_count > 0 && (quota.cpu_count == 0 || cpu_count <= quota.cpu_count)) {
            quota.cpu_count = cpu_count;
            quota_level = level;
        }
    }
    if (quota.cpu_count > 0 && find_accounting_cgroup(root, is_v2, path, quota_level, &group))
        read_usage(group.directory, is_v2, &quota);
    return quota;
}
