/* Rule files in the forms that users have, each parsed as its author intended. */
#include "expect.h"

static sen_rules_t *parse_sample(const char *name, struct problem_report *report)
{
    char path[128];
    snprintf(path, sizeof path, "tests/rules/files/%s", name);
    sen_parse_options_t options = make_reporting_options(report);
    return sen_rules_parse_file(path, &options, nullptr);
}

static void expect_sample(const char *name, const char *expected)
{
    struct problem_report report;
    sen_rules_t *rules = parse_sample(name, &report);
    assert_string_equal(report.errors, "");
    assert_string_equal(report.warnings, "");
    expect_list(rules, expected);
}

static void test_handwritten_flow_rules_take_their_defaults(void **)
{
    expect_sample("flow-handwritten.json",
                  "flow resource=/kiln/fire count=12;"
                  "flow resource=GET:http://glaze-svc/pots/{id} count=40 regex=false grade=1 "
                  "limitApp=default strategy=0 controlBehavior=0 statIntervalMs=1000 sampleCount=2;"
                  "flow resource=窑炉:预热 count=90 controlBehavior=1 warmUpPeriodSec=10 "
                  "warmUpColdFactor=3;"
                  "flow resource=kilnRead count=7 strategy=1 refResource=kilnWrite");
    expect_sample("flow-comments-strings.json",
                  "flow resource=GET:http://loom-svc/threads count=8 controlBehavior=2 "
                  "maxQueueingTimeMs=250; flow resource=loomHalt count=0 clusterMode=false");
    expect_sample("flow-spring-kebab.yaml",
                  "flow resource=POST:/orchard/pick count=60 controlBehavior=1 warmUpPeriodSec=15;"
                  "flow resource=orchard:press limitApp=other grade=1 count=5");
}

static void test_dashboard_exports_load_without_a_warning(void **)
{
    expect_sample("flow-dashboard-export.json",
                  "flow id=4 resource=/ferry/book count=25 clusterConfig.thresholdType=-;"
                  "flow resource=/ferry/cabins limitApp=kiosk grade=0 count=6;"
                  "flow resource=/ferry/pay count=300 clusterMode=true clusterConfig.flowId=7001 "
                  "clusterConfig.thresholdType=1 clusterConfig.fallbackToLocalWhenFail=true");
    expect_sample(
        "degrade-dashboard-export.json",
        "degrade resource=org.example.tram.RouteService:plan(java.lang.String,int) grade=0 "
        "count=350 slowRatioThreshold=0.4 minRequestAmount=8 statIntervalMs=5000 "
        "timeWindow=12; degrade resource=tramFare grade=1 count=0.25 minRequestAmount=10 "
        "statIntervalMs=1000 timeWindow=20 inclusive=false sampleCount=1");
    expect_sample("authority-nested-rule.json",
                  "authority id=31 resource=/lock/raise limitApp=barge,tug strategy=0;"
                  "authority id=32 resource=/lock/drain limitApp=canoe strategy=1");
}

static void test_authority_lists_are_trimmed_and_all_kept(void **)
{
    expect_sample("authority-flat.json",
                  "authority resource=/vault/open limitApp=teller,auditor strategy=0;"
                  "authority resource=/vault/peek limitApp=crawler,198.51.100.7 strategy=1;"
                  "authority resource=/vault/count limitApp=auditor strategy=0;"
                  "authority resource=/vault/open limitApp=auditor strategy=1");
}

static void test_golang_flow_rules_keep_their_meaning(void **)
{
    expect_sample("flow-golang.json",
                  "flow resource=GET:/tide/now count=30 id=-;"
                  "flow resource=tidePush count=20 controlBehavior=2 maxQueueingTimeMs=400;"
                  "flow resource=tideChart count=150 controlBehavior=1 warmUpPeriodSec=20;"
                  "flow resource=tideExport count=120 statIntervalMs=60000;"
                  "flow resource=tideRead count=9 strategy=1 refResource=tideWrite");
}

static void test_envoy_bootstrap_gives_a_bucket_per_filter(void **)
{
    expect_sample("envoy-bootstrap.yaml",
                  "flow resource=mail_in tokenBucket.maxTokens=40 tokenBucket.tokensPerFill=8 "
                  "tokenBucket.fillInterval=0.25s runtimeKey=mail.limit runtimeOff=true;"
                  "flow resource=chat_in tokenBucket.maxTokens=3 tokenBucket.tokensPerFill=1 "
                  "tokenBucket.fillInterval=2s runtimeKey=- runtimeOff=false");
}

static void test_every_invalid_rule_is_named_and_no_valid_one(void **)
{
    struct problem_report report;
    assert_null(parse_sample("degrade-legacy-and-mistakes.json", &report));
    assert_int_equal(report.error_count, 4);
    assert_contains(report.errors,
                    "mistakes.json:4: degrade[2].slowRatioThreshold: must be <= 1, got "
                    "200 (resource \"quarrySwap\")");
    assert_contains(report.errors, ":5: degrade[3].count: an error ratio must be <= 1");
    assert_contains(report.errors, ":6: degrade[4].timeWindow: is required");
    assert_contains(report.errors,
                    ":7: degrade[5].grade: must be 0 (slowRatio), 1 (errorRatio) or");

    assert_null(parse_sample("param-flat-items.json", &report));
    assert_int_equal(report.error_count, 1);
    assert_contains(report.errors, ":14: param[2].paramIdx: is required");
}

static void test_a_file_that_cannot_be_read_is_named(void **)
{
    struct problem_report report;
    assert_null(parse_sample("absent.yaml", &report));
    assert_int_equal(report.first_error.code, SEN_ERROR_IO);
    assert_contains(report.errors, "files/absent.yaml: cannot be read");
    assert_null(parse_sample("", &report));
    assert_int_equal(report.first_error.code, SEN_ERROR_IO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_handwritten_flow_rules_take_their_defaults),
        cmocka_unit_test(test_dashboard_exports_load_without_a_warning),
        cmocka_unit_test(test_authority_lists_are_trimmed_and_all_kept),
        cmocka_unit_test(test_golang_flow_rules_keep_their_meaning),
        cmocka_unit_test(test_envoy_bootstrap_gives_a_bucket_per_filter),
        cmocka_unit_test(test_every_invalid_rule_is_named_and_no_valid_one),
        cmocka_unit_test(test_a_file_that_cannot_be_read_is_named),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
