"""How requests are matched and counted, in both rule formats."""

import time
from concurrent.futures import ThreadPoolExecutor

from rls.harness import (
    SHOP_RULES,
    Client,
    Server,
    encode_request,
    make_descriptor,
    make_request,
    run_in_one_window,
)
from support.runner import assert_equal, run_tests

YEAR = 365 * 86400
SENTINEL_RULES = """
domain: shop
descriptors:
  - {resources: [{key: plan, value: free}], count: 5.9}
  - {resources: [{key: plan, value: free}, {key: path, value: "/*"}], count: 7}
  - {resources: [{key: id, value: Aa}], count: 10}
  - {resources: [{key: id, value: BB}], count: 20}
  - {resources: [{key: a, value: b}, {key: c, value: d}], count: 30}
  - {resources: [{key: big, value: one}], count: 1e12}
"""


def test_a_status_has_the_limit_the_remainder_and_the_reset():
    server = Server(SHOP_RULES)
    before = int(time.time())
    response = server.send_descriptors("user=vip")
    reset = int(response["statuses"][0].pop("durationUntilReset").rstrip("s"))
    assert YEAR - int(time.time()) % YEAR <= reset <= YEAR - before % YEAR
    assert_equal(
        response,
        {
            "overallCode": "OK",
            "statuses": [
                {
                    "code": "OK",
                    "limitRemaining": 99,
                    "currentLimit": {"requestsPerUnit": 100, "unit": "YEAR", "name": "vip"},
                }
            ],
        },
    )


def test_each_unit_has_its_own_window_from_the_epoch():
    units = {
        "SECOND": 1,
        "MINUTE": 60,
        "HOUR": 3600,
        "DAY": 86400,
        "WEEK": 7 * 86400,
        "MONTH": 30 * 86400,
        "YEAR": YEAR,
    }
    server = Server(
        "domain: shop\ndescriptors:\n"
        + "".join(
            f"- {{key: {unit}, rate_limit: {{unit: {unit.lower()}, requests_per_unit: 9}}}}\n"
            for unit in units
        )
    )
    now, response = run_in_one_window(
        lambda: (int(time.time()), server.send_descriptors(*[f"{unit}=x" for unit in units]))
    )
    assert_equal(
        [
            (status["currentLimit"]["unit"], status["durationUntilReset"])
            for status in response["statuses"]
        ],
        [(unit, f"{seconds - now % seconds}s") for unit, seconds in units.items()],
    )


def test_v2_shares_counters_with_v3():
    server = Server(SHOP_RULES)
    assert server.is_allowed("once=a")
    response = server.send_request(
        make_request("once=a"), "/envoy.service.ratelimit.v2.RateLimitService/ShouldRateLimit"
    )
    assert_equal(response["overallCode"], "OVER_LIMIT")


def test_a_descriptor_without_a_limit_is_ok():
    server = Server(SHOP_RULES)
    unlimited_response = {"overallCode": "OK", "statuses": [{"code": "OK"}]}
    for unmatched in [
        "other=x",
        "user=guest",
        "path=/",
        make_descriptor(),
        make_descriptor("user=a", "more=b"),
    ]:
        assert_equal(server.send_descriptors(unmatched), unlimited_response)
    assert_equal(server.send_descriptors("user=banned", domain="other"), unlimited_response)
    assert_equal(
        server.send_descriptors("user=staff")["statuses"],
        [{"code": "OK", "limitRemaining": 2**32 - 1}],
    )
    assert not server.is_allowed("user=banned")


def test_precedence_is_exact_value_then_wildcards_in_order_then_bare_key():
    server = Server(SHOP_RULES)
    assert_equal(
        server.get_remaining(
            "path=/api/status",
            "path=/api/a/items/b.json",
            "path=/api//items/.json",
            "path=/api/a/items/b.xml",
            "path=/api/",
            "path=/api",
            "user=",
        ),
        [49, 29, 29, 39, 39, None, 2],
    )
    assert_equal(
        server.get_remaining(
            make_descriptor("path=/cart", "method=POST"),
            make_descriptor("path=/api/cart", "method=POST"),
        ),
        [59, None],
    )


def test_a_wildcard_counts_each_value_unless_it_shares():
    server = Server(SHOP_RULES)
    assert_equal(
        server.get_remaining("path=/api/a", "path=/api/b", "path=/files/a", "path=/files/b"),
        [39, 39, 9, 8],
    )
    assert_equal(
        server.get_remaining(
            *[
                make_descriptor(f"path=/files/{name}", f"method={method}")
                for name, method in [("a", "GET"), ("b", "GET"), ("b", "PUT")]
            ]
        ),
        [19, 18, 19],
    )


def test_keys_are_compared_whole():
    server = Server(SHOP_RULES)
    values = ["Aa", "BB", "a", "a\0", "a\0b", "a\0c", "a|b", "a_b", "x" * 5000, "x" * 5000 + "y"]
    for expected in (True, False):
        assert_equal(
            [server.is_allowed(f"once={value}") for value in values], [expected] * len(values)
        )
    assert_equal(
        server.get_remaining(
            make_descriptor("region=a_zone_b", "zone=c"),
            make_descriptor("region=a", "zone=b_zone_c"),
            "user_vip=",
            "user=vip\0",
        ),
        [9, 9, None, 2],
    )


def test_hits_are_added_checked_and_refunded():
    server = Server(SHOP_RULES)
    assert_equal(server.get_remaining("user=vip", hitsAddend=10), [90])
    assert_equal(
        server.get_remaining(make_descriptor("user=vip", hitsAddend=5), hitsAddend=10), [85]
    )
    assert_equal(
        server.get_remaining(make_descriptor("user=vip", hitsAddend=0), hitsAddend=10), [85]
    )
    assert_equal(
        server.get_remaining(make_descriptor("user=vip", hitsAddend=3, isNegativeHits=True)), [88]
    )
    assert not server.is_allowed(make_descriptor("user=vip", hitsAddend=2**64 - 1))
    assert not server.is_allowed(make_descriptor("user=vip", hitsAddend=0))
    assert_equal(
        server.get_remaining(make_descriptor("user=vip", hitsAddend=2**63, isNegativeHits=True)),
        [100],
    )


def test_blocked_hits_count_on_every_descriptor():
    server = Server(SHOP_RULES)
    assert not server.is_allowed("user=a", "user=vip", hitsAddend=4)
    assert_equal(server.get_remaining("user=a", "user=vip"), [0, 95])


def test_charging_other_descriptors_can_be_skipped():
    server = Server(SHOP_RULES, STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT="true")
    assert_equal([server.get_remaining("once=a", "user=vip") for _ in range(3)], [[0, 99]] * 3)
    assert_equal(
        [server.get_remaining("trial=a", "user=vip") for _ in range(2)], [[0, 98], [0, 97]]
    )


def test_an_override_replaces_the_rule_within_a_known_domain():
    server = Server(SHOP_RULES)
    limit = {"requestsPerUnit": 7, "unit": "YEAR"}
    assert_equal(
        server.get_remaining(
            "user=a",
            make_descriptor("user=a", limit=limit),
            make_descriptor("other=x", limit=limit),
        ),
        [2, 5, 6],
    )
    assert_equal(
        server.get_remaining(make_descriptor("user=a", limit=limit), domain="other"), [None]
    )
    assert_equal(
        server.get_status(
            encode_request(make_request(make_descriptor("user=a", limit={"requestsPerUnit": 7})))
        ),
        "INVALID_ARGUMENT",
    )


def test_a_replaced_limit_is_skipped():
    server = Server(SHOP_RULES)
    assert_equal(server.get_remaining("user=vip", "coupon=a"), [None, 4])
    assert_equal(server.get_remaining("user=vip"), [99])


def test_shadow_mode_counts_and_passes():
    assert_equal(
        Server(SHOP_RULES).send_descriptors("trial=a", hitsAddend=2)["statuses"][0]["code"], "OK"
    )
    response = Server(SHOP_RULES, SHADOW_MODE="true").send_descriptors("user=banned")
    assert_equal((response["overallCode"], response["statuses"][0]["code"]), ("OK", "OVER_LIMIT"))


def test_quotas_block_only_when_all_are_exhausted():
    server = Server(SHOP_RULES)
    assert_equal(
        [server.is_allowed("model=large", "model=small") for _ in range(3)], [True, True, False]
    )
    server = Server(SHOP_RULES, QUOTA_MODE="true")
    assert_equal(
        [server.is_allowed("once=a", "user=a") for _ in range(4)], [True, True, True, False]
    )


def test_metadata_of_passing_rules_is_merged():
    server = Server(SHOP_RULES, RESPONSE_DYNAMIC_METADATA="true")
    assert_equal(
        server.send_descriptors("model=large", "model=small")["dynamicMetadata"],
        {
            "domain": "shop",
            "descriptors": [{"entries": ["model=large"]}, {"entries": ["model=small"]}],
            "metadata": {
                "route": "large",
                "tags": {"size": 70, "beta": True, "version": "2", "cheap": [1.5, None]},
            },
        },
    )
    assert_equal(
        server.send_descriptors("model=large", "model=small")["dynamicMetadata"]["metadata"][
            "route"
        ],
        "small",
    )


def test_headers_report_the_tightest_limit():
    server = Server(SHOP_RULES, LIMIT_RESPONSE_HEADERS_ENABLED="true", LIMIT_RESET_HEADER="X-Reset")
    response = server.send_descriptors("user=vip", "user=a", "other=x")
    assert_equal(
        {header["key"]: header["value"] for header in response["responseHeadersToAdd"]},
        {
            "RateLimit-Limit": "3",
            "RateLimit-Remaining": "2",
            "X-Reset": response["statuses"][1]["durationUntilReset"].rstrip("s"),
        },
    )
    assert "responseHeadersToAdd" not in server.send_descriptors("other=x")


def test_sentinels_rules_count_by_the_second_and_only_what_passes():
    server = Server(SENTINEL_RULES)

    def get_verdicts():
        return [server.is_allowed("plan=free", hitsAddend=hits) for hits in (3, 3, 2, 1)]

    for _ in range(2):
        assert_equal(run_in_one_window(get_verdicts), [True, False, True, False])


def test_sentinels_rules_match_exactly():
    server = Server(SENTINEL_RULES)
    assert_equal(
        server.get_remaining(
            "id=Aa",
            "id=BB",
            "a=b|c|d",
            make_descriptor("a=b", "c=d"),
            make_descriptor("c=d", "a=b"),
            make_descriptor("plan=free", "path=/x"),
            make_descriptor("plan=free", "path=/*"),
            "big=one",
        ),
        [9, 19, None, 29, None, None, 6, 2**32 - 1],
    )


def test_threads_share_one_exact_limit():
    server = Server(SHOP_RULES, "--threads", 3)
    clients = [Client(f"127.0.0.1:{server.ports['gRPC']}") for _ in range(6)]
    with ThreadPoolExecutor(len(clients)) as pool:
        passed = pool.map(
            lambda client: sum(client.is_allowed("user=vip") for _ in range(50)), clients
        )
        assert_equal(sum(passed), 100)


run_tests(globals())
