/* The private layout of a sen_entry_t. */
#ifndef SEN_CORE_CHAIN_ENTRY_IMPL_H
#define SEN_CORE_CHAIN_ENTRY_IMPL_H

#include "core/chain/rule_group.h"
#include "core/node/call_path_table.h"
#include "core/node/thread_cache.h"

#include <sentinel/slot.h>

enum sen_entry_flag {
    SEN_ENTRY_IN_FLIGHT = 1 << 0,
    SEN_ENTRY_RESERVED = 1 << 1,      /* `cache` counts it in flight; otherwise its nodes do */
    SEN_ENTRY_HAS_RULE = 1 << 2,      /* `deciding_rule` is set */
    SEN_ENTRY_PRECISE_START = 1 << 3, /* `precise_start_ns` is set */
    SEN_ENTRY_PRECISE_END = 1 << 4,   /* the exit must read the precise clock */
    SEN_ENTRY_CALLER_WAITS = 1 << 5,  /* no_sleep with a wait, which the caller may abandon */
    SEN_ENTRY_HOLDS_PERMITS = 1 << 6, /* `held_permit_count` and the held permits are set */
    SEN_ENTRY_CUSTOM_SLOTS = 1 << 7,  /* `custom_slots` is set */
    SEN_ENTRY_OWNS_NAMES = 1 << 8,    /* `names` is set */
    SEN_ENTRY_INBOUND_WITHOUT_NODE = 1 << 9, /* inbound, on a path without the inbound node */
    SEN_ENTRY_SHARED_COUNTERS = 1 << 10,     /* `shared_counters` is set */
    SEN_ENTRY_RATE_LIMITED = 1 << 11,        /* its block counts in sen_stats_t.rate_limited */
};

/* One rule's result for a call. `answer.wait_ns` is the queueing time, or else the retry time. */
struct sen_rule_result {
    const struct sen_resolved_rule *rule; /* NULL for a block that no rule caused */
    double threshold;
    sen_token_answer_t answer;
};

/* For sen_entry_explain: the rule that blocked or delayed the call, or else the tightest one. */
struct sen_deciding_rule {
    const struct sen_resolved_rule *rule; /* valid only while rule_set_generation is active */
    uint32_t rule_set_generation;
    uint8_t verdict;
    uint8_t kind;
    bool has_wait;
    uint64_t fingerprint;
    double threshold;
    uint64_t remaining;
    uint64_t reset_ns;
};

/* Something that a call holds until it exits, such as a concurrency unit or a breaker's probe. */
struct sen_held_permit {
    void (*release)(void *owner, uint64_t value); /* NULL if a slot's on_exit finds it by `tag` */
    union {
        void *owner;
        uint64_t tag;
    };
    uint64_t value;
};

#define SEN_INLINE_HELD_PERMITS 4

/* A copy of the origin and entrance, for child calls, if the entry's path is an overflow path. */
struct sen_entry_names {
    size_t sizes[SEN_NAMED_NODE_TYPE_COUNT];
    char bytes[];
};

/* The `state` of each custom slot that passed the call, in the order in which they ran. */
struct sen_custom_slot_states {
    size_t count;
    void *states[SEN_SLOT_MAX];
};

/* It has no pointer into itself, so the caller may move it. A flag says which fields are set. */
struct __attribute__((may_alias)) sen_entry_impl {
    uint64_t wait_ns;
    uint32_t retry_after_ms;
    uint32_t flags;
    struct sen_node_registry *registry;
    struct sen_call_path *path;
    struct sen_thread_cache *cache;
    uint64_t permit_count;
    uint64_t coarse_start_ns;
    uint32_t fork_count;
    uint32_t held_permit_count;
    uint64_t precise_start_ns;
    struct sen_deciding_rule deciding_rule;
    struct sen_entry_names *names;
    struct sen_shared_counters *shared_counters;
    union {
        struct sen_held_permit inline_held_permits[SEN_INLINE_HELD_PERMITS];
        struct sen_held_permit *heap_held_permits; /* if there are more */
        struct sen_pending_entry *pending_entry;   /* with SEN_VERDICT_PENDING */
    };
    struct sen_custom_slot_states custom_slots;
};

static_assert(sizeof(struct sen_entry_impl) <= sizeof(sen_entry_t));
static_assert(offsetof(struct sen_entry_impl, flags) == offsetof(sen_entry_t, opaque_flags));

SEN_INLINE struct sen_entry_impl *sen_get_entry_impl(const sen_entry_t *entry)
{
    return (struct sen_entry_impl *)entry;
}

/* Returns false for an entry that was made before this process was forked. */
SEN_INLINE bool sen_is_entry_in_flight(const struct sen_entry_impl *entry)
{
    return entry->flags & SEN_ENTRY_IN_FLIGHT && entry->fork_count == entry->registry->fork_count;
}

SEN_INLINE void sen_reset_entry(struct sen_entry_impl *entry)
{
    entry->wait_ns = 0;
    entry->retry_after_ms = 0;
    entry->flags = 0;
}

SEN_INLINE uint32_t sen_compute_retry_after_ms(uint64_t wait_ns)
{
    if (wait_ns == SEN_NEVER)
        return SEN_RETRY_NEVER;
    return (uint32_t)sen_min(sen_max(1, sen_round_up_to_ms(wait_ns)), SEN_RETRY_NEVER - 1);
}

SEN_INLINE void sen_set_deciding_rule(struct sen_entry_impl *entry,
                                      struct sen_node_registry *registry,
                                      uint32_t rule_set_generation, sen_verdict_t verdict,
                                      const struct sen_rule_result *result)
{
    const struct sen_resolved_rule *rule = result->rule;
    entry->flags |= SEN_ENTRY_HAS_RULE;
    entry->registry = registry;
    entry->deciding_rule = (struct sen_deciding_rule){
        .rule = rule,
        .rule_set_generation = rule_set_generation,
        .verdict = (uint8_t)verdict,
        .kind = (uint8_t)(rule ? rule->definition->kind : SEN_KIND_ANY),
        .has_wait = result->answer.wait_ns > 0,
        .fingerprint = rule ? rule->fingerprint : 0,
        .threshold = result->threshold,
        .remaining = result->answer.remaining,
        .reset_ns = result->answer.reset_ns,
    };
    if (verdict != SEN_PASS)
        entry->retry_after_ms = sen_compute_retry_after_ms(result->answer.wait_ns);
}

/* Records the call's queueing time. Returns the sen_timing that this requires. */
SEN_INLINE unsigned sen_set_entry_wait(struct sen_entry_impl *entry, const sen_call_t *call,
                                       uint64_t wait_ns)
{
    if (wait_ns == 0)
        return 0;
    entry->wait_ns = wait_ns;
    entry->flags |= call->no_sleep ? SEN_ENTRY_CALLER_WAITS : 0;
    return SEN_TIME_START;
}

/* Outside a read section: sleeps for `wait_ns`, unless the caller does the waiting. */
void sen_sleep_for_entry(const struct sen_entry_impl *entry, const struct sen_clock *clock);

/* Marks a call that has passed as in flight. */
SEN_INLINE void sen_init_entry(struct sen_entry_impl *entry, struct sen_node_registry *registry,
                               struct sen_call_path *path, uint64_t permit_count, uint64_t now_ns)
{
    entry->flags |= SEN_ENTRY_IN_FLIGHT;
    entry->registry = registry;
    entry->path = path;
    entry->permit_count = permit_count;
    entry->coarse_start_ns = now_ns;
    entry->fork_count = registry->fork_count;
}

/* For a non-zero sen_timing. */
SEN_INLINE void sen_set_precise_start(struct sen_entry_impl *entry, unsigned timing,
                                      uint64_t precise_ns)
{
    entry->flags |= SEN_ENTRY_PRECISE_START | (timing & SEN_TIME_END ? SEN_ENTRY_PRECISE_END : 0);
    entry->precise_start_ns = precise_ns;
}

SEN_INLINE bool sen_is_entry_inbound(const struct sen_entry_impl *entry)
{
    return entry->path->nodes[SEN_INBOUND_NODE] || entry->flags & SEN_ENTRY_INBOUND_WITHOUT_NODE;
}

/*
 * Returns the nodes that a call on `path` counts in. They are the path's own, unless memory ran out
 * and an inbound call had to use the root path; then they are written to `buffer`.
 */
SEN_INLINE struct sen_statistic_node *const *
sen_get_call_nodes(struct sen_call_path *path, bool is_inbound, struct sen_statistic_node **buffer)
{
    if (sen_likely(!is_inbound || path->nodes[SEN_INBOUND_NODE]))
        return path->nodes;
    memcpy(buffer, path->nodes, sizeof path->nodes);
    buffer[SEN_INBOUND_NODE] = &sen_get_path_resource(path)->registry->inbound_node;
    return buffer;
}

/* Returns the origin or entrance of a call in flight. */
SEN_INLINE sen_arg_t sen_get_entry_name(const struct sen_entry_impl *entry, enum sen_node_type type)
{
    if (sen_likely(!(entry->flags & SEN_ENTRY_OWNS_NAMES)))
        return sen_get_path_name(entry->path, type);
    const struct sen_entry_names *names = entry->names;
    const size_t offset = type == SEN_ORIGIN_NODE ? 0 : names->sizes[SEN_ORIGIN_NODE] + 1;
    return (sen_arg_t){ names->bytes + offset, names->sizes[type] };
}

SEN_INLINE sen_arg_t sen_inherit_name(const char *name, size_t length,
                                      const struct sen_entry_impl *parent, enum sen_node_type type)
{
    if (name && (length > 0 || *name))
        return (sen_arg_t){ name, length > 0 ? length : strlen(name) };
    return parent ? sen_get_entry_name(parent, type) : SEN_EMPTY_ARG;
}

/* A call inherits the names that it omits from a parent in flight, even one of another engine. */
SEN_INLINE struct sen_call_path_key sen_make_path_key(const struct sen_node_registry *registry,
                                                      const sen_call_t *call)
{
    const struct sen_entry_impl *parent = sen_get_entry_impl(call->parent);
    parent = parent && sen_is_entry_in_flight(parent) ? parent : nullptr;
    return (struct sen_call_path_key){
        .names = { sen_inherit_name(call->origin, call->origin_length, parent, SEN_ORIGIN_NODE),
                   sen_inherit_name(call->entrance, call->entrance_length, parent,
                                    SEN_ENTRANCE_NODE) },
        .parent_hash =
            parent && parent->registry == registry ? sen_get_path_resource(parent->path)->hash : 0,
        .is_inbound = call->inbound,
    };
}

static inline struct sen_held_permit *sen_get_held_permits(struct sen_entry_impl *entry,
                                                           size_t *count)
{
    *count = entry->flags & SEN_ENTRY_HOLDS_PERMITS ? entry->held_permit_count : 0;
    return *count > SEN_INLINE_HELD_PERMITS ? entry->heap_held_permits : entry->inline_held_permits;
}

/* Both return false if memory ran out. */
bool sen_add_held_permit(struct sen_entry_impl *entry, struct sen_held_permit permit);
bool sen_copy_names_to_entry(struct sen_entry_impl *entry, const sen_arg_t *names);

/* Frees what those two allocated. It does not release the held permits. */
void sen_free_entry_allocations(struct sen_entry_impl *entry);

#endif
