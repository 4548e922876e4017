/*
 * The format of the shared-memory file, and one engine's mapping of it.
 *
 * A process may be killed or stopped at any instruction. So each change to the file is one atomic
 * write, or is invisible until one publishes it, and whatever a member holds carries that member's
 * generation. The file stores offsets instead of pointers, and each is checked before it is used.
 */
#ifndef SEN_CLUSTER_SHM_SHM_H
#define SEN_CLUSTER_SHM_SHM_H

#include "core/shared_state.h"

#include <sentinel/backend.h>

#include <fcntl.h>

#define SEN_SHM_MAGIC "libsentinel shm"

/* Increment this when the layout, a limiter's state or the format of counter names changes. */
#define SEN_SHM_VERSION 1

#define SEN_SHM_MAX_MEMBERS 4096

/* The parameters that are fixed when the file is created. */
struct sen_shm_superblock {
    char magic[16];
    uint32_t version;
    uint32_t is_complete; /* 0 until the file has its full size */
    uint32_t max_members;
    uint32_t max_values;
    char boot_id[40];
    struct sen_hash_secret secret;
    uint64_t checksum;
};

enum sen_shm_directory_id {
    SEN_SHM_NAMED,    /* the limiter states of the counters that rules name */
    SEN_SHM_OVERFLOW, /* the limiter states that keys share when a table is full */
    SEN_SHM_STATISTICS,
    SEN_SHM_CONTROLS,
    SEN_SHM_DIRECTORY_COUNT
};

struct sen_shm_header {
    struct sen_shm_superblock superblock;
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t controls_version;
    _Atomic uint32_t member_index_end; /* 1 + the highest index that any member has had */
    /* After this time, every rate limiter in the file is idle. */
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t busy_until_ns;
    alignas(SEN_CACHE_LINE_SIZE) _Atomic uint64_t next_reap_ns;
    _Atomic uint64_t eviction_count;
    _Atomic uint64_t overflow_count;
    _Atomic uint64_t arena_used_bytes[SEN_SHM_DIRECTORY_COUNT];
};

/* The location of an insert-only map from keys to records. See directory.h. */
struct sen_shm_directory {
    sen_atomic_pair_t *slots;
    size_t slot_count;
    unsigned char *arena;
    size_t arena_size;
    _Atomic uint64_t *used_bytes;
};

#define SEN_SHM_WAY_COUNT 31

struct sen_shm_set {
    _Atomic uint64_t lock; /* the member that is inserting a key, or 0 */
    _Atomic uint64_t tags[SEN_SHM_WAY_COUNT];
};

/* The location of a set-associative table whose entries have one size. See keyed_table.h. */
struct sen_shm_table {
    struct sen_shm_set *sets;
    size_t set_count;
    unsigned char *entries;
    size_t entry_size;
    size_t pair_count; /* the size of an entry's state */
};

/* Four tables hold rate limiters, in order of state size, and the last holds gauges. */
#define SEN_SHM_TABLE_COUNT 5
#define SEN_SHM_GAUGE_TABLE (SEN_SHM_TABLE_COUNT - 1)
#define SEN_SHM_MAX_PAIRS 1026

#define SEN_SHM_PIN_COUNT 64

struct sen_shm {
    struct sen_shared_state shared_state;
    sen_engine_t *engine;
    char *path;
    int fd;        /* the mapped file, which forked children share */
    int member_fd; /* private to this process, for its member lock; -1 if it could not be opened */
    struct sen_shm_superblock superblock;

    struct sen_shm_header *header;
    size_t size;
    size_t preallocated_size;      /* the start of the file, which is read before it is written */
    _Atomic uint32_t *generations; /* by member index */
    _Atomic uint32_t (*pins)[SEN_SHM_PIN_COUNT]; /* by member index */
    struct sen_shm_directory directories[SEN_SHM_DIRECTORY_COUNT];
    struct sen_shm_table tables[SEN_SHM_TABLE_COUNT];

    _Atomic uint64_t member; /* a sen_shm_member_t */
    pthread_mutex_t join_lock;
    uint64_t next_join_ns; /* guarded by join_lock */

    _Atomic(const char *) last_error; /* a static string */
    _Atomic uint64_t last_error_ns;
    _Atomic uint64_t failure_count;
    _Atomic uint64_t full_until_ns; /* the file system is assumed to be full until this time */
    struct sen_shared_counters discarded_counters; /* for calls that the file cannot count */
};

typedef XXH128_hash_t sen_shm_key_t;

SEN_INLINE sen_shm_key_t sen_shm_hash_bytes(const struct sen_shm *shm, sen_arg_t bytes)
{
    const struct sen_hash_secret *secret = &shm->superblock.secret;
    return XXH3_128bits_withSecret(bytes.data, bytes.size, secret->bytes, sizeof secret->bytes);
}

/* Returns the hash of `key` followed by the hash of `bytes`. */
static inline sen_shm_key_t sen_shm_extend_key(const struct sen_shm *shm, sen_shm_key_t key,
                                               sen_arg_t bytes)
{
    const sen_shm_key_t keys[] = { key, sen_shm_hash_bytes(shm, bytes) };
    return sen_shm_hash_bytes(shm, (sen_arg_t){ keys, sizeof keys });
}

static inline void sen_shm_record_error(struct sen_shm *shm, const char *message)
{
    sen_store_relaxed(&shm->last_error, message);
    sen_store_relaxed(&shm->last_error_ns, sen_read_clock_ns(CLOCK_MONOTONIC_COARSE));
    sen_fetch_add_relaxed(&shm->failure_count, 1);
}

/*
 * Runs an fcntl lock `command` on one byte, and returns the resulting lock type, or -1. Every
 * process that maps the file locks byte 0, and each member locks byte 1 + its index.
 */
static inline int sen_shm_lock_byte(int fd, int command, short type, off_t offset)
{
    struct flock lock = { .l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1 };
    return fcntl(fd, command, &lock) != 0 ? -1 : lock.l_type;
}

/* Opens or creates `shm->path`, validates it and maps it. Close the file even after a failure. */
int sen_shm_open_file(struct sen_shm *shm, const sen_shared_memory_options_t *options,
                      sen_error_t *error);
void sen_shm_close_file(struct sen_shm *shm);

/* Computes the sizes in `shm` from its superblock, and the addresses too if `header` is set. */
void sen_shm_compute_layout(struct sen_shm *shm);

/* Call this before the first access to a range: a hole in a full file system raises SIGBUS. */
bool sen_shm_allocate_range(struct sen_shm *shm, const void *start, size_t size);

/* The `decide` of sen_backend_t. A window's limit must have its `ring_mask`. */
sen_token_result_t sen_shm_decide(void *self, const sen_token_request_t *request,
                                  sen_token_answer_t *answer);

/* The members of sen_shared_state_ops. */
struct sen_shared_counters *sen_shm_get_counters(struct sen_shared_state *shared,
                                                 struct sen_call_path *path, unsigned stripe);
int sen_shm_list_stats(struct sen_shared_state *shared, sen_scope_t scope, const char *resource,
                       void (*visit)(void *user, const sen_stats_row_t *row), void *user);
void sen_shm_sum_engine_stats(struct sen_shared_state *shared, sen_engine_stats_t *stats);
int sen_shm_publish_control(struct sen_shared_state *shared, const struct sen_control *control,
                            sen_error_t *error);
void sen_shm_apply_controls(struct sen_shared_state *shared);

static inline struct sen_shm *sen_get_shm(struct sen_shared_state *shared)
{
    return sen_container_of(shared, struct sen_shm, shared_state);
}

#endif
