/* sen_entry_explain: the deciding rule, its limit, what remains and when it resets. */
#include "fixture.h"

struct expected_explanation {
    sen_verdict_t verdict;
    sen_kind_t kind;
    int64_t id; /* 0 if the rule is no longer active */
    double limit;
    uint64_t remaining;
    uint64_t reset_ms;
};

static void assert_explanation(const sen_entry_t *entry, struct expected_explanation expected)
{
    sen_explanation_t explanation;
    assert_true(sen_entry_explain(entry, &explanation));
    assert_int_equal(explanation.verdict, expected.verdict);
    assert_int_equal(explanation.kind, expected.kind);
    assert_int_equal(explanation.rule ? explanation.rule->id : 0, expected.id);
    assert_true(explanation.limit == expected.limit);
    assert_int_equal(explanation.remaining, expected.remaining);
    assert_int_equal(explanation.reset_ms, expected.reset_ms);
    sen_explanation_free(&explanation);
}

static void assert_no_explanation(const sen_entry_t *entry)
{
    sen_explanation_t explanation;
    assert_false(sen_entry_explain(entry, &explanation));
    assert_null(explanation.rule);
    sen_explanation_free(&explanation);
}

static void test_a_block_reports_its_rule_and_the_remaining_permits(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{id: 1, resource: db, count: 50}, {id: 2, resource: db, count: 10}]");
    fixture_set_time(f, 200);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 8), 8);
    sen_entry_t entry;
    fixture_enter(f, "db", CALL(.count = 3), &entry);
    fixture_advance_time(f, 5000);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_FLOW, SEN_KIND_FLOW, 2, 10, 2, 800 });
}

static void test_the_first_block_in_the_chain_is_the_verdict(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {id: 1, resource: db, count: 0}\n"
                    "- {id: 2, resource: db, count: 0, limitApp: web}\n"
                    "- {id: 3, resource: db, count: 0, limitApp: web, grade: concurrency}\n"
                    "param: [{id: 4, resource: db, paramIdx: 0, count: 0}]\n"
                    "system: [{id: 5, qps: 1}, {id: 6, qps: 0}]\n"
                    "authority: [{id: 7, resource: db, strategy: deny, limitApp: bot}]");
    sen_entry_t entry;
    fixture_enter(f, "db", CALL(.origin = "bot", .inbound = true, VALUE("a")), &entry);
    assert_explanation(&entry, (struct expected_explanation){ SEN_BLOCK_AUTHORITY,
                                                              SEN_KIND_AUTHORITY, 7, 0, 0, 0 });
    fixture_enter(f, "db", CALL(.origin = "web", .inbound = true, VALUE("a")), &entry);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_SYSTEM, SEN_KIND_SYSTEM, 6, 0, 0, 0 });
    fixture_enter(f, "db", CALL(.origin = "web", VALUE("a")), &entry);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_PARAM, SEN_KIND_PARAM, 4, 0, 0, 0 });
    fixture_enter(f, "db", CALL(.origin = "web"), &entry);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_BLOCK_FLOW, SEN_KIND_FLOW, 2, 0, 0, 0 });
    fixture_enter(f, "db", nullptr, &entry);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_BLOCK_FLOW, SEN_KIND_FLOW, 1, 0, 0, 0 });
}

static void test_a_queued_call_reports_the_rule_with_the_longest_wait(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {id: 1, resource: db, count: 2}\n"
                    "- {id: 2, resource: db, count: 5, controlBehavior: pacing}\n"
                    "- {id: 3, resource: db, count: 10, controlBehavior: pacing}");
    fixture_call(f, "db", nullptr);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    assert_int_equal(entry.wait_ns, 200 * MS);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 2, 5, 1, 400 });
    sen_exit(&entry, SEN_CANCELLED);
}

static void test_each_call_in_flight_reports_the_exact_remaining_permits(void **state)
{
    static const struct {
        const char *rules;
        sen_kind_t kind;
        uint64_t reset_ms;
    } cases[] = {
        { "flow: [{resource: db, count: 5000}, {id: 2, resource: db, count: 3000}]", SEN_KIND_FLOW,
          1000 },
        { "flow: [{id: 2, resource: db, count: 3000, statIntervalMs: 60000}]", SEN_KIND_FLOW,
          60000 },
        { "param: [{id: 2, resource: db, paramIdx: 0, count: 3000}]", SEN_KIND_PARAM, 1001 },
        { "system: [{id: 2, qps: 3000}]", SEN_KIND_SYSTEM, 1000 },
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct fixture *f = fixture_recreate(state, nullptr);
        fixture_load(f, "%s", cases[i].rules);
        for (uint64_t call_count = 1; call_count <= 3000; call_count++) {
            sen_entry_t entry;
            assert_int_equal(fixture_enter(f, "db", CALL(.inbound = true, VALUE("ann")), &entry),
                             SEN_PASS);
            if (call_count % 100 == 0)
                assert_explanation(
                    &entry, (struct expected_explanation){ SEN_PASS, cases[i].kind, 2, 3000,
                                                           3000 - call_count, cases[i].reset_ms });
            sen_exit(&entry, SEN_SUCCESS);
        }
    }
}

static void test_a_call_in_flight_reports_the_limit_with_the_fewest_remaining_permits(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow:\n"
                    "- {id: 1, resource: db, count: 5, grade: concurrency}\n"
                    "- {id: 2, resource: db, tokenBucket: {maxTokens: 8, fillInterval: 1s}}\n"
                    "- {id: 3, resource: db, count: 1, shadow: true}");
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    const uint64_t estimated_reset_ms = 10; /* an estimate: the time of the next exit is unknown */
    assert_explanation(&entry, (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 1, 5, 4,
                                                              estimated_reset_ms });
    sen_exit(&entry, SEN_SUCCESS);

    fixture_count_passes(f, "db", nullptr, 4);
    fixture_enter(f, "db", nullptr, &entry);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 2, 8, 2, 6000 });
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_an_items_count_is_the_limit_of_its_value(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "param: [{id: 1, resource: db, paramIdx: 0, count: 9, statIntervalMs: 5000,\n"
                    "         paramFlowItemList: [{object: ann, count: 2}]}]");
    fixture_count_passes(f, "db", CALL(VALUE("ann")), 2);
    sen_entry_t entry;
    fixture_enter(f, "db", CALL(VALUE("ann")), &entry);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_PARAM, SEN_KIND_PARAM, 1, 2, 0, 5000 });
}

static void test_explaining_consumes_no_permit_and_no_probe(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 3, statIntervalMs: 60000}]\n"
                    "degrade: [{resource: db, grade: errorCount, count: 0, timeWindow: 1,\n"
                    "           minRequestAmount: 1}]");
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    fixture_call_with_failure(f, "db", nullptr);
    for (int i = 0; i < 20; i++) {
        fixture_advance_time(f, 100);
        sen_explanation_t explanation;
        assert_true(sen_entry_explain(&entry, &explanation));
        assert_int_equal(explanation.verdict, SEN_PASS);
        sen_explanation_free(&explanation);
    }
    assert_int_equal(fixture_get_stats(f, "db").blocks, 0);
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 5), 1);
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_a_block_is_still_explained_after_reloads(void **state)
{
    struct fixture *f = *state;
    static const char rules[] =
        "flow: [{resource: cache, count: %d}, {id: 7, resource: db, count: %d}]";
    fixture_load(f, rules, 0, 1);
    fixture_call(f, "db", nullptr);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    for (int i = 0; i < 100; i++)
        fixture_load(f, rules, i, 1);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_FLOW, SEN_KIND_FLOW, 7, 1, 0, 1000 });

    sen_explanation_t earlier_explanation;
    assert_true(sen_entry_explain(&entry, &earlier_explanation));
    for (int i = 0; i < 100; i++)
        fixture_load(f, rules, i, 2);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_FLOW, SEN_KIND_FLOW, 0, 1, 0, 1000 });
    assert_string_equal(earlier_explanation.rule->resource, "db");
    assert_string_equal(earlier_explanation.rule->source, "text");
    sen_explanation_free(&earlier_explanation);
}

static void test_a_rule_whose_item_has_changed_is_not_reported_for_an_earlier_block(void **state)
{
    struct fixture *f = *state;
    static const char rules[] = "param: [{id: 1, resource: db, paramIdx: 0, count: 9,\n"
                                "         paramFlowItemList: [{object: ann, count: %d}]}]";
    fixture_load(f, rules, 1);
    fixture_call(f, "db", CALL(VALUE("ann")));
    sen_entry_t entry;
    fixture_enter(f, "db", CALL(VALUE("ann")), &entry);
    fixture_load(f, rules, 5);
    assert_explanation(
        &entry, (struct expected_explanation){ SEN_BLOCK_PARAM, SEN_KIND_PARAM, 0, 1, 0, 1001 });
}

static void test_a_call_in_flight_is_explained_by_the_active_rules(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{id: 1, resource: db, count: 5}]");
    fixture_count_passes(f, "db", nullptr, 3);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    fixture_load(f, "flow: [{id: 2, resource: db, count: 2}]");
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 2, 2, 0, 1000 });
    sen_exit(&entry, SEN_SUCCESS);
}

static void test_there_is_no_explanation_if_no_rule_applied(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{resource: db, count: 0, limitApp: web}]");
    sen_entry_t entry = { 0 };
    assert_no_explanation(&entry);
    fixture_enter(f, "db", nullptr, &entry);
    assert_no_explanation(&entry);
    sen_exit(&entry, SEN_SUCCESS);
    assert_no_explanation(&entry);
}

static void test_a_pacer_reports_its_remaining_queue_positions(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{id: 1, resource: db, count: 10, controlBehavior: pacing}]");
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 2), 2);
    sen_entry_t entry;
    fixture_enter(f, "db", nullptr, &entry);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 1, 10, 3, 300 });
    assert_int_equal(fixture_count_passes(f, "db", nullptr, 10), 3);
    sen_exit(&entry, SEN_CANCELLED);
}

static void test_a_call_that_occupies_reports_that_rule_and_not_a_tighter_one(void **state)
{
    struct fixture *f = *state;
    fixture_load(f, "flow: [{id: 1, resource: db, count: 5}]\n"
                    "param: [{id: 2, resource: db, paramIdx: 0, count: 1}]");
    fixture_count_passes(f, "db", nullptr, 5);
    fixture_set_time(f, 700);
    sen_entry_t entry;
    fixture_enter(f, "db", CALL(.prioritized = true, VALUE("ann")), &entry);
    assert_explanation(&entry,
                       (struct expected_explanation){ SEN_PASS, SEN_KIND_FLOW, 1, 5, 4, 1300 });
    sen_exit(&entry, SEN_CANCELLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(test_a_block_reports_its_rule_and_the_remaining_permits),
        FIXTURE_TEST(test_the_first_block_in_the_chain_is_the_verdict),
        FIXTURE_TEST(test_a_queued_call_reports_the_rule_with_the_longest_wait),
        FIXTURE_TEST(test_each_call_in_flight_reports_the_exact_remaining_permits),
        FIXTURE_TEST(test_a_call_in_flight_reports_the_limit_with_the_fewest_remaining_permits),
        FIXTURE_TEST(test_an_items_count_is_the_limit_of_its_value),
        FIXTURE_TEST(test_explaining_consumes_no_permit_and_no_probe),
        FIXTURE_TEST(test_a_block_is_still_explained_after_reloads),
        FIXTURE_TEST(test_a_rule_whose_item_has_changed_is_not_reported_for_an_earlier_block),
        FIXTURE_TEST(test_a_call_in_flight_is_explained_by_the_active_rules),
        FIXTURE_TEST(test_there_is_no_explanation_if_no_rule_applied),
        FIXTURE_TEST(test_a_pacer_reports_its_remaining_queue_positions),
        FIXTURE_TEST(test_a_call_that_occupies_reports_that_rule_and_not_a_tighter_one),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
