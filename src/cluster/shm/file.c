/* Opening and validating the file, and initializing it if no other process has it open. */
#include "cluster/shm/directory.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define DEFAULT_MAX_MEMBERS 512
#define DEFAULT_MAX_VALUES 100000
#define MAX_VALUES 10000000

/* How long to wait for another process that is initializing the file. */
#define OPEN_TIMEOUT_MS 10000

static int set_io_error(const struct sen_shm *shm, const char *verb, sen_error_t *error)
{
    char text[128];
    return sen_error_set(error, SEN_ERROR_IO, "%s: cannot %s it: %s", shm->path, verb,
                         strerror_r(errno, text, sizeof text));
}

static int reject_file(const struct sen_shm *shm, const char *reason, sen_error_t *error)
{
    return sen_error_set(error, SEN_ERROR_INVALID, "%s: %s", shm->path, reason);
}

static int open_private_file(struct sen_shm *shm, sen_error_t *error)
{
    struct stat status;
    shm->fd =
        open(shm->path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (shm->fd < 0 && errno == ELOOP)
        return reject_file(shm, "is a symbolic link; use the path of its target", error);
    if (shm->fd < 0 || fstat(shm->fd, &status) != 0)
        return set_io_error(shm, "open", error);
    if (!S_ISREG(status.st_mode))
        return reject_file(shm, "is not a regular file", error);
    if (status.st_uid != geteuid())
        return reject_file(shm, "belongs to another user", error);
    if (status.st_nlink > 1)
        return reject_file(shm, "has more than one hard link", error);
    if (status.st_mode & (S_IRWXG | S_IRWXO))
        return reject_file(shm, "is accessible to other users; its mode must be 0600", error);
    return 0;
}

static uint64_t compute_checksum(const struct sen_shm_superblock *superblock)
{
    return XXH3_64bits(superblock, offsetof(struct sen_shm_superblock, checksum));
}

/* An empty file gives a superblock that is not complete. */
static int read_superblock(struct sen_shm *shm, sen_error_t *error)
{
    struct sen_shm_superblock *superblock = &shm->superblock;
    struct stat status;
    *superblock = (struct sen_shm_superblock){ 0 };
    const ssize_t size = pread(shm->fd, superblock, sizeof *superblock, 0);
    if (size < 0 || fstat(shm->fd, &status) != 0)
        return set_io_error(shm, "read", error);
    if (size == 0)
        return 0;

    if (memcmp(superblock->magic, SEN_SHM_MAGIC, sizeof superblock->magic) != 0)
        return reject_file(shm, "is not a libsentinel shared-memory file", error);
    if ((size_t)size < sizeof *superblock)
        return reject_file(shm, "is corrupt: it has been truncated; remove it", error);
    if (superblock->version != SEN_SHM_VERSION)
        return sen_error_set(error, SEN_ERROR_INVALID,
                             "%s: has format version %u, but this library reads version %u",
                             shm->path, superblock->version, SEN_SHM_VERSION);
    if (superblock->checksum != compute_checksum(superblock) ||
        superblock->max_members - 1 >= SEN_SHM_MAX_MEMBERS ||
        superblock->max_values - 1 >= MAX_VALUES)
        return reject_file(shm, "is corrupt: its header is damaged; remove it", error);
    sen_shm_compute_layout(shm);
    if (superblock->is_complete && (uint64_t)status.st_size != shm->size)
        return reject_file(shm, "is corrupt: it has been truncated or extended; remove it", error);
    return 0;
}

static bool write_superblock(struct sen_shm *shm, bool is_complete)
{
    shm->superblock.is_complete = is_complete;
    shm->superblock.checksum = compute_checksum(&shm->superblock);
    return pwrite(shm->fd, &shm->superblock, sizeof shm->superblock, 0) == sizeof shm->superblock;
}

/* `boot_id` must be zeroed, and stays empty if the kernel does not provide one. */
static void read_boot_id(char *boot_id, size_t size)
{
    const int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    if (read(fd, boot_id, size - 1) < 0)
        boot_id[0] = '\0';
    close(fd);
}

/* A crash at any step leaves the file empty or not complete, so it is initialized again. */
static int init_file(struct sen_shm *shm, const sen_shared_memory_options_t *options,
                     sen_error_t *error)
{
    shm->superblock = (struct sen_shm_superblock){
        .magic = SEN_SHM_MAGIC,
        .version = SEN_SHM_VERSION,
        .max_members = options->max_members ? options->max_members : DEFAULT_MAX_MEMBERS,
        .max_values = options->max_values ? options->max_values : DEFAULT_MAX_VALUES,
    };
    read_boot_id(shm->superblock.boot_id, sizeof shm->superblock.boot_id);
    sen_shm_compute_layout(shm);

    struct rlimit size_limit;
    if (getrlimit(RLIMIT_FSIZE, &size_limit) == 0 && size_limit.rlim_cur < shm->size)
        return reject_file(shm, "would be larger than RLIMIT_FSIZE allows", error);
    if (!sen_init_hash_secret(&shm->superblock.secret) || ftruncate(shm->fd, 0) != 0 ||
        !write_superblock(shm, false) || ftruncate(shm->fd, (off_t)shm->size) != 0 ||
        (errno = posix_fallocate(shm->fd, 0, (off_t)shm->preallocated_size)) != 0 ||
        !write_superblock(shm, true))
        return set_io_error(shm, "initialize", error);
    return 0;
}

/* Times in the file are on the monotonic clock, so they are invalid after a reboot. */
static bool has_busy_limiters(const struct sen_shm *shm)
{
    char boot_id[sizeof shm->superblock.boot_id] = "";
    uint64_t busy_until_ns = 0;
    read_boot_id(boot_id, sizeof boot_id);
    return shm->superblock.is_complete && boot_id[0] &&
           memcmp(boot_id, shm->superblock.boot_id, sizeof boot_id) == 0 &&
           pread(shm->fd, &busy_until_ns, sizeof busy_until_ns,
                 offsetof(struct sen_shm_header, busy_until_ns)) > 0 &&
           sen_clock_read_coarse(&shm->engine->clock) < busy_until_ns;
}

static int map_file(struct sen_shm *shm, sen_error_t *error)
{
    void *start = mmap(nullptr, shm->size, PROT_READ | PROT_WRITE, MAP_SHARED, shm->fd, 0);
    if (start == MAP_FAILED)
        return set_io_error(shm, "map", error);
    /* A core dump would allocate every hole of the sparse file. */
    (void)madvise(start, shm->size, MADV_DONTDUMP);
    shm->header = start;
    sen_shm_compute_layout(shm);

    bool is_valid = sen_load_relaxed(&shm->header->member_index_end) <= shm->superblock.max_members;
    for (size_t i = 0; is_valid && i < SEN_SHM_DIRECTORY_COUNT; i++)
        is_valid = sen_shm_is_directory_valid(&shm->directories[i]);
    return is_valid ? 0 : reject_file(shm, "is corrupt: its tables are damaged; remove it", error);
}

static void clear_directory(struct sen_shm_directory *directory)
{
    for (size_t i = 0; i < directory->slot_count; i++)
        if (directory->slots[i].key)
            sen_pair_store(&directory->slots[i], 0, 0);
    sen_store_release(directory->used_bytes, 0);
}

/* Limiter state survives a restart of all members. Statistics and controls are reset. */
static int open_as_first_member(struct sen_shm *shm, const sen_shared_memory_options_t *options,
                                sen_error_t *error)
{
    if (read_superblock(shm, error) != 0 ||
        (!has_busy_limiters(shm) && init_file(shm, options, error) != 0) ||
        map_file(shm, error) != 0)
        return -1;
    clear_directory(&shm->directories[SEN_SHM_STATISTICS]);
    clear_directory(&shm->directories[SEN_SHM_CONTROLS]);
    sen_store_relaxed(&shm->header->eviction_count, 0);
    sen_store_relaxed(&shm->header->overflow_count, 0);
    if (sen_shm_lock_byte(shm->fd, F_OFD_SETLK, F_RDLCK, 0) < 0)
        return set_io_error(shm, "lock", error);
    return 0;
}

int sen_shm_open_file(struct sen_shm *shm, const sen_shared_memory_options_t *options,
                      sen_error_t *error)
{
    if (options->max_members > SEN_SHM_MAX_MEMBERS || options->max_values > MAX_VALUES)
        return sen_error_set(error, SEN_ERROR_LIMIT,
                             "%s: max_members is at most %d, and max_values at most %d", shm->path,
                             SEN_SHM_MAX_MEMBERS, MAX_VALUES);
    if (open_private_file(shm, error) != 0)
        return -1;

    for (int waited_ms = 0; waited_ms < OPEN_TIMEOUT_MS; waited_ms++) {
        if (sen_shm_lock_byte(shm->fd, F_OFD_SETLK, F_WRLCK, 0) >= 0)
            return open_as_first_member(shm, options, error);
        if (errno != EAGAIN && errno != EACCES)
            return set_io_error(shm, "lock", error);

        /* An existing read lock shows that a process has validated the file: waiters hold none. */
        if (sen_shm_lock_byte(shm->fd, F_OFD_GETLK, F_WRLCK, 0) == F_RDLCK &&
            sen_shm_lock_byte(shm->fd, F_OFD_SETLK, F_RDLCK, 0) >= 0) {
            if (read_superblock(shm, error) != 0)
                return -1;
            if (shm->superblock.is_complete)
                return map_file(shm, error);
            sen_shm_lock_byte(shm->fd, F_OFD_SETLK, F_UNLCK, 0);
        }
        sen_sleep_ns(SEN_NS_PER_MS);
    }
    return sen_error_set(error, SEN_ERROR_IO,
                         "%s: another process has been initializing it for %d s", shm->path,
                         OPEN_TIMEOUT_MS / 1000);
}

void sen_shm_close_file(struct sen_shm *shm)
{
    if (shm->header)
        munmap(shm->header, shm->size);
    if (shm->fd >= 0)
        close(shm->fd);
}
