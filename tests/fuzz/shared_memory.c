/*
 * Fuzzes the shared-memory file. An input is a byte of flags, followed by edits to the used cache
 * lines of a valid file. An engine must either reject the edited file or run on it without a crash.
 */
#include "cluster/shm/shm.h"
#include "fuzz.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_LINES 1024

enum flag { HAS_OTHER_MEMBER = 1, VALID_CHECKSUM = 2, TRUNCATED = 4 };

struct edit {
    uint16_t line; /* an index into the used lines */
    uint8_t offset;
    uint8_t length;
    uint8_t bytes[8];
};

struct image {
    size_t count;
    off_t size;
    off_t offsets[MAX_LINES];
    unsigned char lines[MAX_LINES][SEN_CACHE_LINE_SIZE];
};

static const char rules[] =
    "flow:\n"
    "- {resource: orders, count: 3, clusterMode: true, runtimeKey: sale}\n"
    "- {resource: pool, grade: concurrency, count: 2, clusterMode: true}\n"
    "- {resource: paced, count: 5, controlBehavior: pacing, clusterMode: true}\n"
    "- {resource: bucket, clusterMode: true,\n"
    "   tokenBucket: {maxTokens: 3, tokensPerFill: 1, fillInterval: 1s}}\n"
    "param:\n"
    "- {resource: tenant, paramIdx: 0, count: 1, durationInSec: 60, clusterMode: true}\n"
    "- {resource: user, paramIdx: 0, grade: concurrency, count: 1, clusterMode: true}\n"
    "degrade:\n"
    "- {resource: payments, grade: errorCount, count: 1, timeWindow: 5}\n";

static const sen_shared_memory_options_t options = { .max_members = 4, .max_values = 8 };
static char path[64];
static int fd = -1;

int __wrap_getentropy(void *buffer, size_t size);

/* The secret determines the position of each key, so it is fixed to make inputs reproducible. */
int __wrap_getentropy(void *buffer, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)buffer)[i] = (unsigned char)XXH3_64bits(&i, sizeof i);
    return 0;
}

void __real_sen_shm_compute_layout(struct sen_shm *shm);
void __wrap_sen_shm_compute_layout(struct sen_shm *shm);

/* Listing and clearing directories of their real size would take nearly all of the time. */
void __wrap_sen_shm_compute_layout(struct sen_shm *shm)
{
    __real_sen_shm_compute_layout(shm);
    for (size_t i = 0; i < SEN_SHM_DIRECTORY_COUNT; i++)
        shm->directories[i].slot_count = 64;
    shm->preallocated_size = sizeof *shm->header;
}

static void read_row(void *user, const sen_stats_row_t *row)
{
    *(size_t *)user += strlen(row->resource) + strlen(row->origin) + strlen(row->parent);
}

static void exercise_engine(sen_engine_t *engine)
{
    sen_cluster_status_t status;
    size_t bytes = 0;

    require(sen_rules_load_text(engine, rules, strlen(rules), SEN_YAML, nullptr) == 0);
    call_rule_resources(engine);
    sen_switch_set(engine, "sale", SEN_SWITCH_ON, nullptr);
    require(sen_stats_each(engine, SEN_BY_ORIGIN, nullptr, read_row, &bytes) == 0);
    sen_cluster_status(engine, &status);
}

static void remove_file(void)
{
    unlink(path);
}

static void capture_image(struct image *image)
{
    static const unsigned char zero_line[SEN_CACHE_LINE_SIZE];
    sen_engine_t *engine = create_fuzz_engine();

    snprintf(path, sizeof path, "/dev/shm/sentinel-fuzz-XXXXXX");
    fd = mkostemp(path, O_CLOEXEC);
    require(fd >= 0 && atexit(remove_file) == 0);
    require(sen_cluster_use_shared_memory_with(engine, path, &options, nullptr) == 0);
    exercise_engine(engine);
    require(sen_breaker_force(engine, "payments", 0, SEN_BREAKER_OPEN, nullptr) == 0);

    image->size = lseek(fd, 0, SEEK_END);
    unsigned char *start = mmap(nullptr, (size_t)image->size, PROT_READ, MAP_SHARED, fd, 0);
    require(start != MAP_FAILED);
    for (off_t position = 0; (position = lseek(fd, position, SEEK_DATA)) >= 0;) {
        for (off_t end = lseek(fd, position, SEEK_HOLE); position < end;
             position += SEN_CACHE_LINE_SIZE) {
            if (position >= (off_t)sizeof(struct sen_shm_header) &&
                !memcmp(start + position, zero_line, SEN_CACHE_LINE_SIZE))
                continue;
            require(image->count < MAX_LINES);
            image->offsets[image->count] = position;
            memcpy(image->lines[image->count++], start + position, SEN_CACHE_LINE_SIZE);
        }
    }
    munmap(start, (size_t)image->size);
    sen_engine_free(engine);
}

static void write_image(struct image *image, unsigned flags)
{
    if (flags & VALID_CHECKSUM) {
        uint64_t checksum =
            XXH3_64bits(image->lines, offsetof(struct sen_shm_superblock, checksum));
        memcpy((char *)image->lines + offsetof(struct sen_shm_superblock, checksum), &checksum,
               sizeof checksum);
    }
    require(ftruncate(fd, 0) == 0);
    for (size_t i = 0; i < image->count; i++)
        require(pwrite(fd, image->lines[i], SEN_CACHE_LINE_SIZE, image->offsets[i]) ==
                SEN_CACHE_LINE_SIZE);
    require(ftruncate(fd, flags & TRUNCATED ? (off_t)flags : image->size) == 0);
    require(sen_shm_lock_byte(fd, F_OFD_SETLK, flags & HAS_OTHER_MEMBER ? F_RDLCK : F_UNLCK, 0) >=
            0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct image original;
    static struct image edited;
    struct edit edit;
    sen_error_t error = { 0 };

    if (fd < 0)
        capture_image(&original);
    edited = original;
    for (size_t position = 1; position + sizeof edit <= size; position += sizeof edit) {
        memcpy(&edit, data + position, sizeof edit);
        size_t offset = edit.offset % SEN_CACHE_LINE_SIZE;
        memcpy(&edited.lines[edit.line % edited.count][offset], edit.bytes,
               sen_min(1 + edit.length % sizeof edit.bytes, SEN_CACHE_LINE_SIZE - offset));
    }
    unsigned flags = size ? data[0] : 0;
    /* The engine would correctly wait for seconds for another member to complete the file. */
    uint32_t is_complete;
    memcpy(&is_complete, &edited.lines[0][offsetof(struct sen_shm_superblock, is_complete)],
           sizeof is_complete);
    write_image(&edited, is_complete ? flags : flags & ~(unsigned)HAS_OTHER_MEMBER);

    sen_engine_t *engine = create_fuzz_engine();
    if (sen_cluster_use_shared_memory_with(engine, path, &options, &error) == 0)
        exercise_engine(engine);
    else
        require_valid_error(&error);
    sen_engine_free(engine);
    return 0;
}
