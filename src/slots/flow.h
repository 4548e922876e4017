/* The flow slot's instance. flow_compile.c builds it, and flow.c checks calls against it. */
#ifndef SEN_SLOTS_FLOW_H
#define SEN_SLOTS_FLOW_H

#include "core/chain/limiter_binding.h"

/* The origins that a rule applies to: its limitApp is a name, "other" or "default". */
enum sen_flow_origins : uint8_t { SEN_ONE_ORIGIN, SEN_OTHER_ORIGINS, SEN_ALL_ORIGINS };

/* Where the calls that a rule limits are counted. */
enum sen_flow_counter : uint8_t {
    SEN_COUNTED_IN_NODE,           /* in a statistic node, where a reservation can cover them */
    SEN_COUNTED_IN_LIMITER,        /* in the rule's limiter */
    SEN_COUNTED_IN_RELATED_LIMITER /* in a count-only limiter of the related resource */
};

struct sen_flow_rule {
    const struct sen_resolved_rule *rule;
    struct sen_rule_limiter *limiter; /* NULL unless it counts there or has a warm-up */
    uint64_t origin_hash;             /* for SEN_ONE_ORIGIN */
    uint64_t capacity;
    uint32_t document_index;
    uint16_t origin_length;
    uint16_t entrance_length;
    enum sen_flow_origins origins;
    enum sen_flow_counter counter;
    uint8_t node_type;
    bool exempts_from_other; /* it, or a later rule for its origin, is not a shadow rule */
    bool limits_concurrency;
    bool reads_other_resource;
    bool counts_unchecked_calls; /* its counter includes calls that the rule does not apply to */
};

/* A limiter that must count calls which its rule does not check. */
struct sen_count_only_limiter {
    const struct sen_flow_rule *flow; /* NULL if the rule belongs to another resource */
    struct sen_rule_limiter *limiter;
    uint64_t identity;
};

/* The rules are sorted by `origins`, then by origin_hash, then in document order. */
struct sen_flow_instance {
    uint32_t one_origin_count;
    uint32_t rule_count;
    uint32_t count_only_count;
    struct sen_count_only_limiter *count_only_limiters;
    struct sen_flow_rule rules[];
};

bool sen_compile_flow_rules(struct sen_compile_context *context, void **output);
void sen_destroy_flow_instance(void *compiled);

/* Identifies the count-only limiter that serves `rule` on its related resource. */
uint64_t sen_hash_count_only_identity(const struct sen_hash_secret *secret, const sen_rule_t *rule);

#endif
