/* Parsing Redis URLs. */
#include "io/redis/url.h"

#include "support/test.h"

#include <string.h>

static void test_url_is_parsed_and_its_label_has_no_secret(void **)
{
    static const char *const cases[][4] = {
        /* URL, user, password, label */
        { "redis://cache", "", "", "redis://cache:6379" },
        { "valkey://cache:7000/", "", "", "redis://cache:7000" },
        { "redis://:pw@cache/0", "", "pw", "redis://cache:6379" },
        { "redis://pw@cache?db=2", "", "pw", "redis://cache:6379/2" },
        { "redis://app:p%40%2fw@[::1]:7000/3", "app", "p@/w", "redis://[::1]:7000/3" },
        { "redis://app:p@/w?:#@cache", "app", "p@/w?:#", "redis://cache:6379" },
        { "rediss://cache?sni=name", "", "", "rediss://cache:6379" },
        { "unix:///run/redis@1.sock", "", "", "unix:///run/redis@1.sock" },
        { "unix://app:pw@/run/r.sock?db=4", "app", "pw", "unix:///run/r.sock?db=4" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct sen_redis_topology topology;
        assert_int_equal(sen_redis_parse_url(&topology, cases[i][0], false, nullptr), 0);
        assert_string_equal(topology.server.user, cases[i][1]);
        assert_string_equal(topology.server.password, cases[i][2]);
        assert_string_equal(topology.server.label, cases[i][3]);
        sen_redis_topology_clear(&topology);
    }
}

static void test_invalid_url_error_names_the_part_and_no_secret(void **)
{
    static const char *const cases[][2] = {
        { nullptr, "redis://" },
        { "secret@cache:6379", "redis://" },
        { "redis://:secret@", "host" },
        { "redis://[::1", "host" },
        { "redis://app:secret", "port" },
        { "redis://cache:65536", "port" },
        { "redis://cache/secret", "database" },
        { "redis://:secret%@cache", "%XX" },
        { "redis://:secret%00@cache", "%XX" },
        { "redis://cache?password=secret", "option" },
        { "redis://cache?cacert=ca.pem", "rediss://" },
        { "rediss://:secret@cache?cacert=/nowhere.pem", "/nowhere.pem" },
        { "unix://secret", "absolute" },
        { "redis+cluster://:secret@cache", "redis://" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct sen_redis_topology topology;
        sen_error_t error;
        assert_int_equal(sen_redis_parse_url(&topology, cases[i][0], false, &error), -1);
        if (!strstr(error.message, cases[i][1]) || strstr(error.message, "secret"))
            fail_msg("case %zu: %s", i, error.message);
        sen_redis_topology_clear(&topology);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_url_is_parsed_and_its_label_has_no_secret),
        cmocka_unit_test(test_invalid_url_error_names_the_part_and_no_secret),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
