/* Joining and leaving the file, and detecting dead members. */
#include "cluster/shm/members.h"

#include <sys/stat.h>

#define REAP_INTERVAL_NS (250 * SEN_NS_PER_MS)

static bool is_same_file(int first_fd, int second_fd)
{
    struct stat first;
    struct stat second;
    return fstat(first_fd, &first) == 0 && fstat(second_fd, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/*
 * A lock belongs to an open file description, which fork() and mmap() both share. So each member
 * opens the file again, and a child does that before the application can drop root privileges.
 */
void sen_shm_reset_membership(struct sen_shm *shm)
{
    if (shm->member_fd >= 0)
        close(shm->member_fd);
    shm->member_fd = open(shm->path, O_RDWR | O_NOFOLLOW | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (shm->member_fd >= 0 && !is_same_file(shm->fd, shm->member_fd)) {
        close(shm->member_fd);
        shm->member_fd = -1;
    }
    shm->next_join_ns = 0;
    sen_store_release(&shm->member, 0);
}

/* `shm->fd` owns no member lock, so the test also detects the locks of this process. */
static bool is_index_free(const struct sen_shm *shm, uint32_t index)
{
    return sen_shm_lock_byte(shm->fd, F_OFD_GETLK, F_WRLCK, 1 + index) == F_UNLCK;
}

/*
 * A child cannot reopen the file if its parent has dropped privileges or called chroot. It then
 * takes a POSIX record lock, which belongs to the process and needs no separate descriptor.
 */
static bool lock_index(const struct sen_shm *shm, uint32_t index)
{
    if (shm->member_fd >= 0)
        return sen_shm_lock_byte(shm->member_fd, F_OFD_SETLK, F_WRLCK, 1 + index) >= 0;
    return is_index_free(shm, index) &&
           sen_shm_lock_byte(shm->fd, F_SETLK, F_WRLCK, 1 + index) >= 0;
}

static sen_shm_member_t start_generation(struct sen_shm *shm, uint32_t index)
{
    uint32_t end = atomic_load(&shm->header->member_index_end);
    while (end <= index &&
           !atomic_compare_exchange_weak(&shm->header->member_index_end, &end, index + 1)) {
    }
    for (size_t i = 0; i < SEN_SHM_PIN_COUNT; i++)
        atomic_store(&shm->pins[index][i], 0);

    /* Only end_generation can race with this, and it writes the even number in between. */
    const uint32_t generation = (atomic_load(&shm->generations[index]) + 1) | 1;
    atomic_store(&shm->generations[index], generation);
    return (uint64_t)generation << 32 | index;
}

static void end_generation(struct sen_shm *shm, uint32_t index, uint32_t generation)
{
    atomic_compare_exchange_strong(&shm->generations[index], &generation, generation + 1);
}

sen_shm_member_t sen_shm_add_member(struct sen_shm *shm)
{
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC_COARSE);
    pthread_mutex_lock(&shm->join_lock);
    sen_shm_member_t member = sen_load_relaxed(&shm->member);
    member = sen_shm_is_member_alive(shm, member) ? member : 0;
    if (!member && now_ns >= shm->next_join_ns) {
        for (uint32_t index = 0; !member && index < shm->superblock.max_members; index++)
            if (lock_index(shm, index))
                member = start_generation(shm, index);
        sen_store_release(&shm->member, member);
        shm->next_join_ns = member ? 0 : now_ns + REAP_INTERVAL_NS;
    }
    pthread_mutex_unlock(&shm->join_lock);
    if (!member)
        sen_shm_record_error(shm, "has as many members as max_members allows");
    return member;
}

void sen_shm_remove_member(struct sen_shm *shm)
{
    const sen_shm_member_t member = sen_load_relaxed(&shm->member);
    if (member)
        end_generation(shm, sen_shm_get_member_index(member), sen_shm_get_generation(member));
    if (shm->member_fd >= 0)
        close(shm->member_fd);
}

/* The generation is read first, so a member that joins after the lock test has a different one. */
void sen_shm_reap_member(struct sen_shm *shm, uint32_t index)
{
    const uint32_t generation =
        index < shm->superblock.max_members ? atomic_load(&shm->generations[index]) : 0;
    if (generation & 1 && is_index_free(shm, index))
        end_generation(shm, index, generation);
}

void sen_shm_reap_members(struct sen_shm *shm)
{
    for (uint32_t index = sen_shm_get_member_index_end(shm); index-- > 0;)
        sen_shm_reap_member(shm, index);
}

bool sen_shm_reap_members_if_due(struct sen_shm *shm)
{
    const uint64_t now_ns = sen_read_clock_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t due_ns = sen_load_relaxed(&shm->header->next_reap_ns);
    const bool is_plausible = due_ns <= now_ns + 4 * REAP_INTERVAL_NS;
    if ((now_ns < due_ns && is_plausible) ||
        !atomic_compare_exchange_strong(&shm->header->next_reap_ns, &due_ns,
                                        now_ns + REAP_INTERVAL_NS))
        return false;
    sen_shm_reap_members(shm);
    return true;
}

uint32_t sen_shm_count_members(const struct sen_shm *shm)
{
    uint32_t count = 0;
    for (uint32_t index = sen_shm_get_member_index_end(shm); index-- > 0;)
        count += sen_load_relaxed(&shm->generations[index]) & 1;
    return count;
}
