/* Lock-free, insert-only maps in the file. A record is complete once visible, and never moves. */
#ifndef SEN_CLUSTER_SHM_DIRECTORY_H
#define SEN_CLUSTER_SHM_DIRECTORY_H

#include "cluster/shm/shm.h"

/* Describes a record. Its initial contents are `zeroed_size` zero bytes, followed by `parts`. */
struct sen_shm_record {
    enum sen_shm_directory_id directory_id;
    sen_shm_key_t key;
    size_t zeroed_size;
    const sen_arg_t *parts;
    size_t part_count;
    bool is_untrusted;   /* it may use only the first half of the arena */
    bool caches_failure; /* if one process has no space for it, no process ever creates it */
};

/* Returns the stored record, which has at least `zeroed_size` bytes, or NULL. */
void *sen_shm_find_record(const struct sen_shm *shm, const struct sen_shm_record *record);

/* Returns NULL if there is no space. */
void *sen_shm_get_or_create_record(struct sen_shm *shm, const struct sen_shm_record *record);

/* Returns whether every slot refers to an allocated part of the arena. */
bool sen_shm_is_directory_valid(const struct sen_shm_directory *directory);

struct sen_shm_iterator {
    const struct sen_shm_directory *directory;
    size_t next_index;
    size_t max_extra_size; /* the bytes of arena after the first `min_size` of the current record */
};

/* Returns the next record that has at least `min_size` bytes, or NULL at the end. */
void *sen_shm_next_record(struct sen_shm_iterator *iterator, size_t min_size);

#endif
