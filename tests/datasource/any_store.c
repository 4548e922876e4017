/* Tests that every real store must pass. */
#include "any_store.h"

#include <signal.h>

#define WRITER_COUNT 3
#define WRITES_PER_WRITER 8

static const char every_kind[] =
    "flow:\n"
    "  - {resource: \"窑炉 'a' \\\"b\\\" &c=%d+\", count: 0, limitApp: other, shadow: true}\n"
    "  - {resource: '007', count: 0.1, controlBehavior: pacing, maxQueueingTimeMs: 0}\n"
    "  - {resource: 'a.*', regex: true, count: 120, statIntervalMs: 60000}\n"
    "  - {resource: b, tokenBucket: {maxTokens: 5, tokensPerFill: 2, fillInterval: 0.25s}}\n"
    "  - {resource: c, count: 9, clusterMode: true, clusterConfig: {flowId: 7, thresholdType: 0}}\n"
    "degrade: [{resource: pay, grade: errorRatio, count: 0.5, timeWindow: 10}]\n"
    "system: [{qps: 500, highestCpuUsage: 0.8}]\n"
    "authority: [{resource: vault, limitApp: 'a,b', strategy: 1}]\n"
    "param:\n"
    "  - {resource: item, paramIdx: 0, count: 5,\n"
    "     paramFlowItemList: [{object: '42', classType: long, count: 0}]}\n";

sen_source_t *start_store(void)
{
    sen_source_t *source = open_store(engine, OPTIONS(.writable = true, .no_thread = true));
    assert_created(source);
    return source;
}

static char *write_active_rules(void)
{
    sen_rules_t *rules = sen_rules_get(engine, nullptr, &error);
    char *text = sen_rules_write(rules, SEN_KIND_ANY, SEN_JSON, &error);
    sen_rules_free(rules);
    return text;
}

static void restart_engine(void)
{
    sen_engine_free(engine);
    engine = create_logging_engine("shop");
    assert_created(open_store(engine, OPTIONS(.writable = true)));
}

static bool has_active_rules(const char *expected)
{
    char *text = write_active_rules();
    bool is_equal = strcmp(text, expected) == 0;
    free(text);
    return is_equal;
}

void test_edits_of_every_kind_persist_across_a_restart(void **)
{
    sen_rules_t *rules = sen_rules_parse(every_kind, strlen(every_kind), SEN_YAML, nullptr, &error);
    int64_t deleted_id = 0;
    int64_t id = 0;

    assert_created(rules);
    restart_engine();
    for (size_t i = 0; i < sen_rules_count(rules); i++)
        assert_ok(sen_rule_add(engine, &sen_rules_array(rules)[i], nullptr, nullptr, &error));
    assert_ok(sen_rule_add(engine, RULE("orders", 1), nullptr, &id, &error));
    assert_ok(sen_rule_add(engine, RULE("temporary", 1), nullptr, &deleted_id, &error));
    assert_ok(sen_rule_update(engine, &(sen_rule_t){ .resource = "orders", .count = 2, .id = id },
                              nullptr, &error));
    assert_ok(sen_rule_delete(engine, SEN_KIND_FLOW, deleted_id, nullptr, &error));
    assert_int_equal(count_active_rules(engine), sen_rules_count(rules) + 1);
    assert_true(get_threshold("orders") == 2);

    char *before = write_active_rules();
    restart_engine();
    poll_engine_until(has_active_rules(before));
    assert_ok(sen_rule_add(engine, RULE("later", 1), nullptr, &id, &error));
    assert_true(id > deleted_id);
    free(before);
    sen_rules_free(rules);
}

void test_one_edit_reaches_every_instance(void **)
{
    sen_engine_t *threaded_reader = create_logging_engine("shop");
    sen_engine_t *writer = create_logging_engine("shop");
    int64_t id = 0;

    assert_created(open_store(writer, OPTIONS(.writable = true)));
    assert_created(open_store(threaded_reader, OPTIONS(.writable = true)));
    start_store();
    poll_engine_for_ms(100);
    assert_ok(sen_rule_add(writer, RULE("orders", 5), nullptr, &id, &error));
    poll_engine_until(get_rule_id("orders") == id &&
                      get_rule_id_in(threaded_reader, "orders") == id);

    assert_ok(sen_rules_replace(writer, SEN_KIND_FLOW, nullptr, 0, nullptr, &error));
    poll_engine_until(count_active_rules(engine) == 0 && count_active_rules(threaded_reader) == 0);
    sen_engine_free(writer);
    sen_engine_free(threaded_reader);
}

void test_concurrent_writers_lose_no_edit(void **)
{
    pid_t children[WRITER_COUNT];

    for (int i = 0; i < WRITER_COUNT; i++) {
        children[i] = fork_with_log();
        if (children[i] != 0)
            continue;
        start_store();
        for (int n = 0; n < WRITES_PER_WRITER; n++)
            while (sen_rule_add(engine, RULE("orders", 1), nullptr, nullptr, &error) != 0)
                assert_fails(-1, SEN_ERROR_CONFLICT, "");
        _exit(0);
    }
    for (int i = 0; i < WRITER_COUNT; i++)
        assert_int_equal(wait_for_exit(children[i]), 0);
    restart_engine();
    poll_engine_until(count_active_rules(engine) == (size_t)WRITER_COUNT * WRITES_PER_WRITER);
}

void test_forked_child_and_parent_both_keep_watching(void **)
{
    sen_source_t *source =
        open_store(engine, OPTIONS(.writable = true, .no_thread = !THREADS_AFTER_FORK));

    assert_created(source);
    assert_ok(sen_rule_add(engine, RULE("before", 1), nullptr, nullptr, &error));
    poll_engine_for_ms(300);
    pid_t child = fork_with_log();
    if (child == 0) {
        assert_int_equal(get_source_status(source).state, SEN_SOURCE_STOPPED);
        assert_true(get_threshold("before") == 1);
        assert_ok(sen_engine_after_fork(engine, &error));
        assert_true(is_source_ok(source));
        assert_ok(sen_rule_add(engine, RULE("child", 1), nullptr, nullptr, &error));
        poll_engine_until(get_threshold("parent") == 1);
        assert_ok(sen_rule_add(engine, RULE("last", 1), nullptr, nullptr, &error));
        sen_engine_free(engine);
        _exit(0);
    }
    poll_engine_until(get_threshold("child") == 1);
    assert_ok(sen_rule_add(engine, RULE("parent", 1), nullptr, nullptr, &error));
    assert_int_equal(wait_for_exit(child), 0);
    poll_engine_until(get_threshold("last") == 1);
    assert_int_equal(get_source_status(source).errors, 0);
}

/* The timeout is one hour, so the test hangs if the loop or the removal waits for the server. */
void assert_stalled_server_blocks_nothing(pid_t server, uint32_t *timeout_ms)
{
    *timeout_ms = 3600000;
    sen_source_t *source = open_store(engine, OPTIONS(.no_thread = true));
    assert_created(source);
    kill(server, SIGSTOP);
    poll_engine_for_ms(100);
    sen_source_remove(source);

    *timeout_ms = 50;
    assert_not_created(open_store(engine, nullptr), SEN_ERROR_IO, "timed out");
}
