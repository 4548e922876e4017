/* Which calls a slot of the chain sees, with and without SEN_SLOT_CACHEABLE. */
#include "fixture.h"

#include "core/chain/entry_context.h"
#include "core/engine.h"
#include "core/engine_impl.h"

#define CALL_COUNT 1000

extern const struct sen_slot_type sen_node_selector_slot, sen_cluster_builder_slot,
    sen_statistic_slot, sen_param_flow_slot, sen_flow_slot;

/* The settings and counts of the slot under test. */
static struct {
    bool requires_per_call_check;
    bool should_block;
    uint64_t entry_count;
    uint64_t exit_count;
} test_slot;

static enum sen_check_result count_entry(const void *, struct sen_entry_context *context)
{
    static const struct sen_partial_check block = { .verdict = SEN_BLOCK_CUSTOM, .detail = "test" };
    test_slot.entry_count++;
    if (test_slot.requires_per_call_check)
        sen_require_per_call_check(context);
    return test_slot.should_block ? sen_block_without_rule(context, &block) : SEN_CHECK_PASS;
}

static void count_exit(const void *, struct sen_exit_context *)
{
    test_slot.exit_count++;
}

static const struct sen_slot_type uncacheable_slot = { .on_entry = count_entry };
static const struct sen_slot_type cacheable_slot = { .flags = SEN_SLOT_CACHEABLE,
                                                     .on_entry = count_entry };
static const struct sen_slot_type exit_slot = { .on_entry = count_entry, .on_exit = count_exit };

/* Gives the fixture a new engine, in which `slot` is the first checking slot. */
static struct fixture *install_slot(void **state, const struct sen_slot_type *slot)
{
    enum { TEST_SLOT_INDEX = 3 };
    static const struct sen_slot_type *slots[] = {
        &sen_node_selector_slot,     &sen_cluster_builder_slot, &sen_statistic_slot,
        [TEST_SLOT_INDEX] = nullptr, &sen_param_flow_slot,      &sen_flow_slot,
    };
    struct fixture *f = fixture_recreate(state, nullptr);
    sen_config_t config = *sen_engine_config(f->engine);
    config.app = nullptr;
    sen_engine_free(f->engine);

    memset(&test_slot, 0, sizeof test_slot);
    slots[TEST_SLOT_INDEX] = slot;
    f->engine = sen_create_engine(&config, (struct sen_slot_list){ slots, LENGTH(slots) }, nullptr);
    assert_non_null(f->engine);
    return f;
}

/* Without the test slot, each of these would let a different case of the fast path decide. */
static const struct {
    const char *rules;
    uint64_t pass_count;
} rule_cases[] = {
    { "flow: []", CALL_COUNT },
    { "flow: [{resource: r, count: 100000}]", CALL_COUNT },
    { "flow: [{resource: r, count: 100}]", 100 },
    { "param: [{resource: r, paramIdx: 0, count: 100000}]", CALL_COUNT },
    { "param: [{resource: r, paramIdx: 0, count: 100}]", 100 },
};

static void check_slot_sees_every_call(void **state, const struct sen_slot_type *slot,
                                       bool requires_per_call_check)
{
    for (size_t i = 0; i < LENGTH(rule_cases); i++) {
        struct fixture *f = install_slot(state, slot);
        test_slot.requires_per_call_check = requires_per_call_check;
        fixture_load(f, "%s", rule_cases[i].rules);

        assert_int_equal(fixture_count_passes(f, "r", CALL(VALUE("ann")), CALL_COUNT),
                         rule_cases[i].pass_count);
        assert_int_equal(fixture_get_engine_stats(f).lanes, 1);
        assert_int_equal(test_slot.entry_count, CALL_COUNT);

        test_slot.should_block = true;
        assert_int_equal(fixture_call(f, "r", CALL(VALUE("ann"))), SEN_BLOCK_CUSTOM);
    }
}

static void test_slot_without_the_cacheable_flag_sees_every_call(void **state)
{
    check_slot_sees_every_call(state, &uncacheable_slot, false);
}

static void test_cacheable_slot_can_require_a_check_of_every_call(void **state)
{
    check_slot_sees_every_call(state, &cacheable_slot, true);
}

static void test_cacheable_slot_is_skipped_until_the_tick_ends(void **state)
{
    struct fixture *f = install_slot(state, &cacheable_slot);
    assert_int_equal(fixture_count_passes(f, "r", nullptr, CALL_COUNT), CALL_COUNT);
    assert_in_range(test_slot.entry_count, 1, CALL_COUNT / 10);

    test_slot.should_block = true;
    fixture_advance_time(f, 500);
    assert_int_equal(fixture_count_passes(f, "r", nullptr, CALL_COUNT), 0);
}

static void test_block_by_a_slot_is_not_cached(void **state)
{
    struct fixture *f = install_slot(state, &uncacheable_slot);
    test_slot.should_block = true;
    assert_int_equal(fixture_count_passes(f, "r", nullptr, CALL_COUNT), 0);
    test_slot.should_block = false;
    assert_int_equal(fixture_call(f, "r", nullptr), SEN_PASS);
    assert_int_equal(fixture_get_stats(f, "r").blocks_by[SEN_BLOCK_CUSTOM], CALL_COUNT);
}

static void test_on_exit_runs_for_every_call_that_passed(void **state)
{
    for (size_t i = 0; i < LENGTH(rule_cases); i++) {
        struct fixture *f = install_slot(state, &exit_slot);
        fixture_load(f, "%s", rule_cases[i].rules);
        fixture_count_passes(f, "r", CALL(VALUE("ann")), CALL_COUNT);
        assert_int_equal(test_slot.exit_count, rule_cases[i].pass_count);
    }
}

static void test_each_rule_kind_has_exactly_one_slot(void **state)
{
    const struct fixture *f = *state;
    const struct sen_slot_list slots = f->engine->rules.slots;
    for (sen_kind_t kind = SEN_KIND_ANY + 1; kind < SEN_KIND_COUNT; kind++) {
        size_t slot_count = 0;
        for (size_t i = 0; i < slots.count; i++)
            slot_count += slots.types[i]->rule_kind == kind;
        if (slot_count != 1)
            fail_msg("default_chain.h has %zu slots for %s rules", slot_count, sen_kind_name(kind));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_slot_without_the_cacheable_flag_sees_every_call),
        FIXTURE_TEST(test_cacheable_slot_can_require_a_check_of_every_call),
        FIXTURE_TEST(test_cacheable_slot_is_skipped_until_the_tick_ends),
        FIXTURE_TEST(test_each_rule_kind_has_exactly_one_slot),
        FIXTURE_TEST(test_block_by_a_slot_is_not_cached),
        FIXTURE_TEST(test_on_exit_runs_for_every_call_that_passed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
