/* Counts blocked calls by cause, on the callers' threads, without making them wait. */
#ifndef SEN_ADMIN_METRICS_BLOCK_COLLECTOR_H
#define SEN_ADMIN_METRICS_BLOCK_COLLECTOR_H

#include <sentinel/listener.h>

/* The blocked calls that share a verdict, rule, resource, origin and detail. */
struct sen_block_cause {
    sen_block_event_t event; /* `count` is their sum, and `detail` is truncated to 256 bytes */
    uint64_t hash;
    size_t size;     /* including `strings` */
    sen_rule_t rule; /* the target of event.rule, unless that is NULL; it has no items */
    char strings[];
};

typedef void sen_block_cause_visitor_t(void *user, const struct sen_block_cause *cause);

struct sen_block_collector;

/* Each CPU can record `page_size` bytes of causes between two drains. Returns NULL on failure. */
struct sen_block_collector *sen_block_collector_new(size_t page_size);
void sen_block_collector_free(struct sen_block_collector *collector);

/* An on_block listener, whose `user` is the collector. It never waits and never allocates. */
void sen_block_collector_record(void *user, const sen_block_event_t *event);

/*
 * Calls `visit` once for each cause recorded since the last drain, and returns the number of
 * blocked calls that could not be recorded. Only one thread may drain at a time.
 */
uint64_t sen_block_collector_drain(struct sen_block_collector *collector,
                                   sen_block_cause_visitor_t *visit, void *user);

/* Returns a copy for free(), or NULL. */
struct sen_block_cause *sen_block_cause_copy(const struct sen_block_cause *cause);

bool sen_block_cause_equals(const struct sen_block_cause *a, const struct sen_block_cause *b);

#endif
