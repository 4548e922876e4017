/* Sharing switches and forced breakers. Each member applies them before its next call. */
#include "core/controls.h"
#include "cluster/shm/directory.h"

struct control_record {
    _Atomic uint32_t position;
    uint32_t kind;
    uint64_t index;
    char name[];
};

int sen_shm_publish_control(struct sen_shared_state *shared, const struct sen_control *control,
                            sen_error_t *error)
{
    struct sen_shm *shm = sen_get_shm(shared);
    const struct control_record header = { .kind = control->kind, .index = control->index };
    const sen_arg_t parts[] = { { &header, sizeof header },
                                { control->name, strlen(control->name) + 1 } };
    const struct sen_shm_record record = {
        .directory_id = SEN_SHM_CONTROLS,
        .key = sen_shm_extend_key(shm, sen_shm_hash_bytes(shm, parts[0]), parts[1]),
        .parts = parts,
        .part_count = 2,
    };
    struct control_record *stored = sen_shm_get_or_create_record(shm, &record);
    if (!stored) {
        sen_shm_record_error(shm, "has no space for more switches and forced breakers");
        return sen_error_set(error, SEN_ERROR_LIMIT,
                             "%s: has no space for more switches and forced breakers, so \"%s\" is "
                             "set in this process only",
                             shm->path, control->name);
    }
    atomic_store(&stored->position, control->position);
    atomic_fetch_add(&shm->header->controls_version, 1);
    return 0;
}

void sen_shm_apply_controls(struct sen_shared_state *shared)
{
    struct sen_shm *shm = sen_get_shm(shared);
    struct sen_shm_iterator iterator = { .directory = &shm->directories[SEN_SHM_CONTROLS] };
    for (struct control_record *stored;
         (stored = sen_shm_next_record(&iterator, sizeof *stored));) {
        const struct sen_control control = { (enum sen_control_kind)stored->kind, stored->name,
                                             stored->index, atomic_load(&stored->position) };
        if (memchr(stored->name, '\0', sen_min(iterator.max_extra_size, SEN_NAME_MAX + 1)))
            sen_apply_control(shm->engine, &control);
    }
}
