/* Replays what Sentinel's dashboard 1.8.9 sent during tests/interop/admin/dashboard.py. */
#include "service.h"

#include "admin/text.h"

#include <stdlib.h>
#include <string.h>

#define NEW_NAME "'新 a+b%41&c'"

/* Sends a recorded request, with Keep-Alive replaced by Connection: close. */
static void replay_request(char *recorded)
{
    struct sen_buffer request = { 0 };
    char *line;

    while (*(line = strsep(&recorded, "\n")))
        sen_append_format(&request, "%s\r\n",
                          strstr(line, "Keep-Alive") ? "Connection: close" : line);
    sen_append_format(&request, "\r\n%s", recorded ? recorded : "");
    if (send_raw_request(request.data, request.size) != 200)
        fail_msg("%s\n%s", request.data, reply.body);
    sen_text_free(&request);
}

/* Each kind's pushes are edits, then one addition, then its deletion. */
static void check_push(int *addition_count)
{
    const int initial_count = 9;

    assert_string_equal(reply.body, "success");
    send_authorized("GET /api/v1/rules", nullptr);
    if (json_integer_value(get_reply_value("total")) == initial_count)
        return;
    assert_reply("total", format_text("%d", initial_count + 1));
    ++*addition_count;
    if (!strstr(reply.body, "\"avgRt\":900")) {
        send_authorized("GET /api/v1/rules?search=a%2Bb", nullptr);
        assert_reply("rules.0.resource", NEW_NAME);
    }
}

static void check_edits(void)
{
    static const char *const expected[][2] = {
        { "0.count", "7" },
        { "1.count", "7" },
        { "1.statIntervalMs", "60000" },
        { "2.regex", "true" },
        { "2.shadow", "true" },
        { "3.tokenBucket", "{'maxTokens': 50, 'tokensPerFill': 7, 'fillInterval': '1s'}" },
        { "4.clusterConfig.flowId", "77" },
        { "5.count", "0.25" },
        { "5.timeWindow", "2.5" },
        { "5.probeNum", "3" },
        { "6.qps", "400" },
        { "6.maxThread", "800" },
        { "7.limitApp", "'ops,dev'" },
        { "7.shadow", "true" },
        { "8.count", "2000" },
        { "8.statIntervalMs", "3600000" },
    };

    send_authorized("GET /api/v1/rules", nullptr);
    assert_reply("total", "9");
    for (size_t i = 0; i < sizeof expected / sizeof *expected; i++)
        assert_reply(format_text("rules.%s", expected[i][0]), expected[i][1]);
}

static void test_dashboards_session_edits_each_kind_and_loses_nothing(void **)
{
    char *rules = read_text_file("tests/admin/dashboard/rules.yaml");
    char *session = read_text_file("tests/admin/dashboard/requests.http");
    int addition_count = 0;

    start_service(rules);
    for (char *request = session, *end; (end = strstr(request, "\n###\n")); request = end + 5) {
        bool is_push = strncmp(request, "POST", 4) == 0;
        *end = '\0';
        replay_request(request);
        if (is_push)
            check_push(&addition_count);
    }
    assert_int_equal(addition_count, 5);
    restart_service();
    check_edits();
    free(rules);
    free(session);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVICE_TEST(test_dashboards_session_edits_each_kind_and_loses_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
