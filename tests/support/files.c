/* Temporary directories, and reading and writing whole files. */
#include "support/files.h"

#include "support/failure.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct temp_directory entered_directory;
static char previous_directory[PATH_MAX];
static char build_directory[PATH_MAX];

struct temp_directory create_temp_directory(void)
{
    struct temp_directory directory = { "/tmp/sentinel-test-XXXXXX" };
    require_success(mkdtemp(directory.path));
    return directory;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void remove_temp_directory(struct temp_directory *directory)
{
    if (directory->path[0])
        require_success(nftw(directory->path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    directory->path[0] = '\0';
}

int enter_temp_directory(void **)
{
    require_success(getcwd(previous_directory, sizeof previous_directory));
    entered_directory = create_temp_directory();
    require_success(chdir(entered_directory.path) == 0);
    return 0;
}

int leave_temp_directory(void **)
{
    require_success(chdir(previous_directory) == 0);
    remove_temp_directory(&entered_directory);
    return 0;
}

/* $BUILD may be relative, so it is resolved before any test changes the working directory. */
[[gnu::constructor]] static void resolve_build_directory(void)
{
    const char *path = getenv("BUILD");
    if (!realpath(path ? path : "build", build_directory))
        build_directory[0] = '\0';
}

const char *get_build_directory(void)
{
    if (!build_directory[0])
        fail_test("the build directory does not exist: set BUILD to its path");
    return build_directory;
}

void write_text_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0)
        fail_test("cannot write %s: %s", path, strerror(errno));
}

char *read_text_file(const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? nullptr : read_and_close(fd, nullptr);
}

bool file_contains(const char *path, const char *substring)
{
    char *text = read_text_file(path);
    const bool found = text && strstr(text, substring);
    free(text);
    return found;
}

char *read_and_close(int fd, size_t *size)
{
    char chunk[16384];
    char *bytes = nullptr;
    size_t byte_count = 0;
    FILE *stream = open_memstream(&bytes, &byte_count);

    require_success(stream);
    for (ssize_t length; (length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk))) > 0;)
        fwrite(chunk, 1, (size_t)length, stream);
    close(fd);
    require_success(fclose(stream) == 0);
    if (size)
        *size = byte_count;
    return bytes;
}

int count_directory_entries(const char *path)
{
    DIR *directory = opendir(path);
    int entry_count = 0;

    require_success(directory);
    for (const struct dirent *entry; (entry = readdir(directory));)
        entry_count += entry->d_name[0] != '.';
    closedir(directory);
    return entry_count;
}
