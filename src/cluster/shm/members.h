/*
 * The members of a file. A member has an index for as long as it holds the file lock of that index,
 * which the kernel releases when the process dies. An index's generation is odd while a member has
 * it. Incrementing the generation invalidates everything that the member held, in one write.
 */
#ifndef SEN_CLUSTER_SHM_MEMBERS_H
#define SEN_CLUSTER_SHM_MEMBERS_H

#include "cluster/shm/shm.h"

/* A generation in the high 32 bits and an index in the low 32. 0 is no member. */
typedef uint64_t sen_shm_member_t;

static inline uint32_t sen_shm_get_member_index(sen_shm_member_t member)
{
    return (uint32_t)member;
}

static inline uint32_t sen_shm_get_generation(sen_shm_member_t member)
{
    return (uint32_t)(member >> 32);
}

SEN_INLINE bool sen_shm_is_generation_alive(const struct sen_shm *shm, uint32_t index,
                                            uint32_t generation)
{
    return generation & 1 && index < shm->superblock.max_members &&
           atomic_load(&shm->generations[index]) == generation;
}

SEN_INLINE bool sen_shm_is_member_alive(const struct sen_shm *shm, sen_shm_member_t member)
{
    return sen_shm_is_generation_alive(shm, sen_shm_get_member_index(member),
                                       sen_shm_get_generation(member));
}

SEN_INLINE uint32_t sen_shm_get_member_index_end(const struct sen_shm *shm)
{
    return (uint32_t)sen_min(atomic_load(&shm->header->member_index_end),
                             shm->superblock.max_members);
}

/* The out-of-line part of sen_shm_ensure_member. */
sen_shm_member_t sen_shm_add_member(struct sen_shm *shm);

/* Returns this engine's member, and joins the file first if necessary; 0 if no index is free. */
SEN_INLINE sen_shm_member_t sen_shm_ensure_member(struct sen_shm *shm)
{
    const sen_shm_member_t member = sen_load_acquire(&shm->member);
    return sen_likely(sen_shm_is_member_alive(shm, member)) ? member : sen_shm_add_member(shm);
}

/* Forgets any inherited member, and reopens `member_fd`. A fork handler may call this. */
void sen_shm_reset_membership(struct sen_shm *shm);

void sen_shm_remove_member(struct sen_shm *shm);

/* Tests the file lock of `index`, and increments its generation if no process holds it. */
void sen_shm_reap_member(struct sen_shm *shm, uint32_t index);
void sen_shm_reap_members(struct sen_shm *shm);

/* Reaps all dead members unless some member has done so recently. Returns whether it did. */
bool sen_shm_reap_members_if_due(struct sen_shm *shm);

uint32_t sen_shm_count_members(const struct sen_shm *shm);

#endif
