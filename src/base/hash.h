/* XXH3 under a random secret, so that untrusted keys cannot be chosen to collide. */
#ifndef SEN_BASE_HASH_H
#define SEN_BASE_HASH_H

#include "base/bytes.h"

#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

struct sen_hash_secret {
    unsigned char bytes[XXH3_SECRET_DEFAULT_SIZE];
};

/* Fills `secret` from the kernel's random source. Returns false, with errno set, on failure. */
static inline bool sen_init_hash_secret(struct sen_hash_secret *secret)
{
    return getentropy(secret->bytes, sizeof secret->bytes) == 0;
}

SEN_INLINE uint64_t sen_hash_bytes(const struct sen_hash_secret *secret, sen_arg_t bytes)
{
    return XXH3_64bits_withSecret(bytes.data, bytes.size, secret->bytes, sizeof secret->bytes);
}

/* Returns the hash of `hash` followed by `word`. */
SEN_INLINE uint64_t sen_hash_combine(const struct sen_hash_secret *secret, uint64_t hash,
                                     uint64_t word)
{
    const uint64_t words[] = { hash, word };
    return sen_hash_bytes(secret, (sen_arg_t){ words, sizeof words });
}

#endif
