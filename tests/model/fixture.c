/* An engine for a scenario, and calls that record their verdicts. */
#include "fixture.h"

#include "core/engine_impl.h"
#include "core/node/thread_state.h"

#include <err.h>

sen_engine_t *engine;
static uint64_t clock_ms;

struct call_history history;

static uint64_t read_clock(void *)
{
    return (60000 + clock_ms) * SEN_NS_PER_MS;
}

void load_rules(const sen_rule_t *rules, size_t count)
{
    sen_error_t error;
    clock_ms = 0;
    if (sen_rules_load(engine, rules, count, &error) != 0)
        errx(1, "%s", error.message);
}

void create_engine(sen_rule_t rule)
{
    history = (struct call_history){ 0 };
    engine = sen_engine_new(
        &(sen_config_t){
            .app = "model", .clock_ns = read_clock, .max_routes = 1, .max_resources = 1 },
        nullptr);
    if (!engine)
        errx(1, "cannot create an engine");
    rule.resource = "r";
    load_rules(&rule, 1);
}

bool enter_call(const char *name, uint64_t now_ms, sen_call_t call, sen_entry_t *entry)
{
    clock_ms = now_ms;
    call.args = &(sen_arg_t){ "ann", 3 };
    call.arg_count = 1;
    const bool passed = sen_entry_named(engine, name, 1, &call, entry) == SEN_PASS;
    *(passed ? &history.pass_count : &history.block_count) += call.count ? call.count : 1;
    return passed;
}

void exit_call(sen_entry_t *entry, uint64_t now_ms, sen_outcome_t outcome)
{
    clock_ms = now_ms;
    sen_exit(entry, outcome);
}

bool call_with_outcome(const char *name, uint64_t now_ms, sen_call_t call, sen_outcome_t outcome)
{
    sen_entry_t entry;
    const bool passed = enter_call(name, now_ms, call, &entry);
    exit_call(&entry, now_ms, outcome);
    return passed;
}

bool call_resource(uint64_t now_ms, uint64_t permit_count)
{
    return call_with_outcome("r", now_ms, (sen_call_t){ .count = (uint32_t)permit_count },
                             SEN_SUCCESS);
}

void create_thread_cache(unsigned thread_index)
{
    switch_to_thread(thread_index);
    for (int i = 0; i < WARM_UP_CALL_COUNT; i++)
        call_resource(0, 1);
}

void check_and_free_engine(void)
{
    sen_stats_t stats;
    sen_stats_get(engine, "r", &stats);
    REQUIRE(stats.passes == history.pass_count && stats.completions == history.pass_count);
    REQUIRE(stats.blocks == history.block_count && stats.in_flight == 0);
    sen_engine_free(engine);
}

void call_after_rollover(void)
{
    call_resource(500, 1);
}

void end_thread(void)
{
    sen_close_thread_caches(&engine->nodes, sen_current_thread);
}
