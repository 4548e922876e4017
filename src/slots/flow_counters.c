/* sen_counter_each: the blocks of token buckets, under the names of Envoy's counters. */
#include "core/engine_impl.h"
#include "slots/flow.h"

#include <sentinel/stats.h>

#include <stdio.h>

struct listing {
    sen_engine_t *engine;
    void (*visit)(void *user, const char *name, uint64_t value);
    void *user;
};

static bool has_token_bucket(sen_engine_t *engine, sen_arg_t resource_name)
{
    struct sen_thread_record *thread = sen_begin_read_section();
    const struct sen_flow_instance *instance =
        sen_get_slot_instance(sen_find_resource(&engine->nodes, resource_name), SEN_KIND_FLOW);
    bool is_found = false;
    for (size_t i = 0; instance && i < instance->rule_count; i++)
        is_found |= instance->rules[i].rule->definition->token_bucket.fill_interval_ns != 0;
    sen_end_read_section(thread);
    return is_found;
}

static void visit_resource(void *user, const sen_stats_row_t *row)
{
    const struct listing *listing = user;
    if (!row->ruled ||
        !has_token_bucket(listing->engine, (sen_arg_t){ row->resource, row->resource_length }))
        return;
    char name[SEN_NAME_MAX + 64];
    (void)snprintf(name, sizeof name, "listener_local_ratelimit.%s.rate_limited", row->resource);
    listing->visit(listing->user, name, row->stats.rate_limited);
}

int sen_counter_each(sen_engine_t *engine,
                     void (*visit)(void *user, const char *name, uint64_t value), void *user)
{
    return sen_stats_each(engine, SEN_BY_RESOURCE, nullptr, visit_resource,
                          &(struct listing){ engine, visit, user });
}
