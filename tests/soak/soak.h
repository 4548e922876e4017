/* The soak test: limits, traffic, background operations and resource usage. */
#ifndef TESTS_SOAK_SOAK_H
#define TESTS_SOAK_SOAK_H

#include "../cluster/redis_fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Small, so that the tables fill within seconds and keep evicting. */
#define TABLE_SIZE 100
#define KEYS_PER_SECOND 50 /* new names, origins and values */

/* Two engines with the same sources, which share their cluster rules through Redis. */
#define MEMBER_COUNT 2
extern sen_engine_t *members[MEMBER_COUNT];

/* limits.c: the rules, and counts of their passes that are independent of the library. */

enum key_type { FIXED_KEY, NEW_NAMES, NEW_ORIGINS, NEW_VALUES };
enum store { IN_FILE, IN_REDIS };

struct limit {
    const char *resource;
    const char *kind;
    const char *fields;  /* of its rule, in YAML */
    unsigned max_passes; /* in one second of `clock`, for each name, origin or value */
    clockid_t clock;
    enum key_type key_type;
    enum store store;
    unsigned burst; /* consecutive calls. Default 1 */
    bool shared;    /* by all members; otherwise only the first member is called */
    bool in_flight; /* `max_passes` limits concurrent calls instead */
};

extern const struct limit limits[];
extern const size_t limit_count;

/* Returns the limits of `store`, and rules unique to `version`, as YAML for the caller to free. */
char *format_document(enum store store, unsigned version);

/* Any thread may record a pass that was decided within `second`, or a change of calls in flight. */
void record_pass(const struct limit *limit, uint64_t key, int64_t second);
void record_in_flight(const struct limit *limit, int change);

/* Records that Redis is failing. Close to that time, a shared limit may be exceeded. */
void record_outage(void);

/* Prints each limit's peak. Fails if one was exceeded or, if `must_be_approached`, is under 75%. */
void check_limits(bool must_be_approached);

/* traffic.c */

void start_traffic(void);
void replace_next_thread(void);
uint64_t stop_traffic(void); /* returns the number of calls */

/* background_operations.c */

void start_service(void);
void run_background_operations(unsigned tick);
bool is_connected(void); /* whether every source and backend is connected to Redis */
void stop_service(void); /* fails unless the sources and the backends recover */

#define TICKS_PER_SECOND 4

/* resource_usage.c */

void sample_resource_usage(unsigned tick, unsigned tick_count);

/* Fails if the usage grew during the second half of the run. */
void check_resource_usage(unsigned tick_count);

#endif
