/* The Lua scripts, and their input and output, which are arrays of little-endian doubles. */
#ifndef SEN_CLUSTER_REDIS_SCRIPT_H
#define SEN_CLUSTER_REDIS_SCRIPT_H

#include "io/redis/client.h"

#include <sentinel/backend.h>

/* The id of a shape's script is its sen_shape_t. */
enum { SEN_SCRIPT_QUOTA = SEN_SHAPE_BURST + 1, SEN_SCRIPT_HEARTBEAT, SEN_SCRIPT_COUNT };

void sen_redis_init_scripts(struct sen_redis_script scripts[SEN_SCRIPT_COUNT]);

/* Converts doubles between host and little-endian byte order. The two buffers may be the same. */
void sen_copy_little_endian(void *destination, const void *source, size_t size);

/* Converts any double to an integer to which a time or a count can be added without overflow. */
static inline uint64_t sen_clamp_to_uint64(double value)
{
    return value > 0 ? (uint64_t)(value < 0x1p62 ? value : 0x1p62) : 0;
}

/* A sync's input is this header, the usage slices and the requests. Times are in microseconds. */
struct sen_sync_input {
    double period, buckets, capacity, refill, member_count;
    double lifetime;                  /* of the new lease */
    double epoch, expiry, recorded;   /* of the old lease, as in the last reply */
    double kept;                      /* permits that move from the old lease to the new one */
    double requested;                 /* additional permits that would be useful */
    double min_lease;                 /* a lease size that is allowed even close to the limit */
    double needed;                    /* permits that a blocked no_wait call will retry for */
    double last_spent, last_spent_at; /* the count to restore if the server has lost the key */
    double slice_count;
};

struct sen_sync_usage {
    double time; /* on the server's clock or, if it is not positive, relative to now */
    double permits;
};

struct sen_sync_request {
    double mode, permits;
    double argument; /* the maximum wait or, for a refund, the receipt */
};

/* A sync's output is this header and one answer for each request. */
struct sen_sync_output {
    double now, epoch, expiry;
    double added;     /* permits added to the lease */
    double max_lease; /* the largest lease that this process may hold at present */
    double available; /* neither spent nor leased; negative if the limit is exceeded */
    double spent, reset;
    double wait; /* if not 0, `needed` was not granted, and this is the retry delay */
};

struct sen_sync_answer {
    double granted, wait, remaining, reset;
};

#endif
