"""Settings, TLS, the HTTP endpoints, the metrics and the logs."""

import json

import grpc

from rls.harness import (
    PROGRAM,
    SHOP_RULES,
    VIP_REQUEST,
    Client,
    Server,
    create_certificate,
    fetch_path,
    make_descriptor,
    make_request,
    run_rls,
)
from support.files import create_temp_directory, write_text_file
from support.network import reserve_port
from support.process import Process
from support.runner import assert_equal, run_tests


def test_invalid_settings_are_named():
    for arguments, variables, cause in [
        ([], {}, "no rules: give --rules PATH"),
        (["--rule", SHOP_RULES], {}, "unknown option --rule; did you mean --rules"),
        (["--rules"], {}, "--rules needs a value"),
        (["--check", SHOP_RULES, "--grpc-port=70000"], {}, "--grpc-port: expected a port"),
        (["--check", SHOP_RULES, "--threads", 0], {}, "--threads: expected a number"),
        (["--check", SHOP_RULES, "--idle-timeout", 5], {}, "--idle-timeout: expected a time"),
        (["--check", SHOP_RULES, "--tls-client-ca", SHOP_RULES], {}, "TLS needs both"),
        (["--check", SHOP_RULES], {"SHADOW_MODE": "ture"}, "SHADOW_MODE: expected true or false"),
        (["--check", SHOP_RULES], {"GRPC_SERVER_USE_TLS": "true"}, "needs GRPC_SERVER_TLS_CERT"),
        (["--check", SHOP_RULES], {"REDIS_URL": "a:1", "REDIS_TYPE": "x"}, "REDIS_TYPE: expected"),
    ]:
        status, output = run_rls(*arguments, **variables)
        assert status == 2 and cause in output, output
    assert "--grpc-port PORT" in run_rls("--help")[1]


def test_unsupported_variables_are_named():
    log = Server(
        SHOP_RULES, USE_STATSD="true", TRACING_ENABLED="false", REDIS_PERSECOND_URL="b@c"
    ).read_log()
    assert "USE_STATSD is not supported" in log and "REDIS_PERSECOND_URL is not supported" in log
    assert "TRACING" not in log and "b@c" not in log


def test_sentinels_variables_are_read():
    port = reserve_port()
    server = Process(
        [PROGRAM, "--admin-port", "off"],
        {
            "SENTINEL_RLS_RULE_FILE_PATH": SHOP_RULES,
            "SENTINEL_RLS_GRPC_PORT": port,
            "SENTINEL_RLS_ACCESS_LOG": "ON",
        },
    )
    server.wait_for_log("ready")
    assert f"gRPC on 127.0.0.1 port {port}" in server.read_log()
    Client(f"127.0.0.1:{port}").send_descriptors(
        'user=a"\n', "user=banned", make_descriptor("a=b", "c=d")
    )
    for line in [
        r'entries { key: "user" value: "a\"\012" }, checkStatus=0, remaining=2',
        'entries { key: "user" value: "banned" }, checkStatus=1, remaining=0',
        'entries { key: "a" value: "b" } entries { key: "c" value: "d" }, checkStatus=3',
    ]:
        server.wait_for_log("[RlsAccessLog] domain=shop, descriptor=" + line)


def test_ratelimits_ports_are_read_and_stay_on_loopback():
    server = Server(
        SHOP_RULES,
        HOST="some-machine",
        DEBUG_PORT=0,
        USE_PROMETHEUS="true",
        PROMETHEUS_ADDR=":0",
        GRPC_UDS=create_temp_directory() / "grpc",
    )
    assert_equal(server.read_log().count(" on 127.0.0.1 port "), 4)
    assert server.is_allowed("user=a")
    assert_equal(fetch_path(server.ports["debug"], "/rlconfig")[0], 200)
    assert (
        "ratelimit_service_total_requests 1\n" in fetch_path(server.ports["metrics"], "/metrics")[1]
    )


def test_a_port_in_use_is_an_error():
    port = Server(SHOP_RULES).ports["gRPC"]
    status, output = run_rls("--rules", SHOP_RULES, "--grpc-port", port, "--admin-port", "off")
    assert status == 1 and f"cannot listen for gRPC on 127.0.0.1 port {port}" in output, output


def create_tls_client(server, authority, identity=()):
    return Client(
        f"127.0.0.1:{server.ports['gRPC']}", grpc.ssl_channel_credentials(authority, *identity)
    )


def test_tls_serves_and_reloads_its_certificate():
    directory = create_temp_directory()
    old = create_certificate(directory, "server")[1]
    server = Server(
        SHOP_RULES, "--tls-cert", directory / "server.pem", "--tls-key", directory / "server.key"
    )
    client = create_tls_client(server, old)
    assert_equal(client.get_remaining(*[f"user={i:0900}" for i in range(1000)]), [2] * 1000)
    assert_equal(server.get_status(VIP_REQUEST), "UNAVAILABLE")
    with server.expect_reload("loaded for TLS"):
        new = create_certificate(directory, "server")[1]
    assert_equal(
        [create_tls_client(server, new).get_status(VIP_REQUEST), client.get_status(VIP_REQUEST)],
        ["OK", "OK"],
    )

    status, output = run_rls(
        "--rules",
        SHOP_RULES,
        "--grpc-port",
        0,
        "--admin-port",
        "off",
        "--tls-cert",
        directory / "server.pem",
        "--tls-key",
        write_text_file(directory / "bad.key", "no"),
    )
    assert status == 1 and "bad.key: cannot be used for TLS" in output, output


def test_mutual_tls_accepts_only_the_named_client():
    directory = create_temp_directory()
    authority = create_certificate(directory, "ca")[1]
    create_certificate(directory, "server", "ca")
    identities = [
        create_certificate(directory, "envoy", "ca"),
        create_certificate(directory, "other", "ca"),
        create_certificate(create_temp_directory(), "envoy"),
        (),
    ]
    server = Server(
        SHOP_RULES,
        GRPC_SERVER_USE_TLS="true",
        GRPC_SERVER_TLS_CERT=directory / "server.pem",
        GRPC_SERVER_TLS_KEY=directory / "server.key",
        GRPC_CLIENT_TLS_CACERT=directory / "ca.pem",
        GRPC_CLIENT_TLS_SAN="envoy",
    )
    assert_equal(
        [
            create_tls_client(server, authority, identity).get_status(VIP_REQUEST)
            for identity in identities
        ],
        ["OK"] + ["UNAVAILABLE"] * 3,
    )


def test_json_responds_as_grpc_does():
    server = Server(
        SHOP_RULES, RESPONSE_DYNAMIC_METADATA="true", LIMIT_RESPONSE_HEADERS_ENABLED="true"
    )
    fields = make_request(make_descriptor("model=small", hitsAddend=0), "user=staff", "other=é\0")
    server.wait_until(lambda: server.post_json(fields) == (200, server.send_request(fields)))
    assert_equal([server.post_json(make_request("once=a"))[0] for _ in range(2)], [200, 429])
    snake_case = make_descriptor("k=v", hits_addend="2", limit={"requests_per_unit": 9, "unit": 6})
    assert_equal(
        server.post_json(make_request(snake_case, hitsAddend=None))[1]["statuses"][0][
            "limitRemaining"
        ],
        7,
    )
    assert_equal(
        fetch_path(server.ports["admin"], "/json", json.dumps(make_request("once=a")))[0], 429
    )


def test_invalid_json_is_rejected_with_its_cause():
    port = Server(SHOP_RULES).ports["HTTP"]
    for body, status, cause in [
        ("{", 400, "invalid JSON"),
        ("[" * 100000, 400, "invalid JSON"),
        ('{"domian": "shop"}', 400, 'has no field "domian"'),
        ('{"domain": "shop"}', 400, "descriptor list must not be empty"),
        ('{"descriptors": {}}', 400, "descriptors: expected an array"),
        (
            json.dumps(make_request("a=b", hitsAddend=-1)),
            400,
            "hits_addend: expected a whole number",
        ),
        (json.dumps(make_request("a=" + "x" * (1 << 20))), 413, "at most 1 MiB"),
        (json.dumps(make_request(*["a=b"] * 1025)), 413, "at most 1024 descriptors"),
        ('{"other": [' + "{}," * 300000 + "{}]}", 413, "too many bytes"),
    ]:
        response = fetch_path(port, "/json", body)
        assert response[0] == status and cause in response[1], response


def test_json_accepts_the_maximum_descriptors_and_frees_their_memory():
    server = Server(SHOP_RULES)
    wide = make_descriptor(*(f"key{i}=value" for i in range(8)))
    status, response = server.post_json(make_request(*[wide] * 1024))
    assert_equal((status, len(response["statuses"])), (200, 1024))
    server.wait_until(lambda: server.get_metric("sentinel_rls_buffered_bytes") == 0)


def test_the_rules_and_the_health_are_listed():
    server = Server(SHOP_RULES)
    for port in (server.ports["HTTP"], server.ports["admin"]):
        assert_equal(fetch_path(port, "/healthcheck")[:2], (200, "OK"))
        assert (
            "shop.path.method_POST: unit=YEAR requests_per_unit=60, shadow_mode: false, "
            "quota_mode: false\n"
        ) in fetch_path(port, "/rlconfig")[1]
    admin = server.ports["admin"]
    listed = json.loads(fetch_path(admin, "/cluster/server/flowRules?namespace=shop")[1])
    assert_equal(
        [
            (rule["count"], rule["clusterMode"])
            for rule in listed
            if rule["resource"] == "shop|user|vip"
        ],
        [(100, True)],
    )
    assert_equal(fetch_path(admin, "/cluster/server/flowRules?namespace=other")[1], "[]")


def test_each_rule_has_its_metrics_and_shows_in_the_console():
    server = Server(SHOP_RULES)

    def get_rule_metric(name, key1, key2=""):
        rule = ".".join(filter(None, [key1, key2]))
        return server.get_metric(
            f"ratelimit_service_rate_limit_{name}"
            f'{{domain="shop",key1="{key1}",key2="{key2}",rule="{rule}"}}'
        )

    for hits in (70, 20, 25):
        server.send_descriptors("user=vip", hitsAddend=hits)
    assert_equal(
        [
            get_rule_metric(name, "user_vip")
            for name in ("total_hits", "within_limit", "near_limit", "over_limit")
        ],
        [115, 90, 20, 15],
    )
    server.send_descriptors(
        "trial=a", 'tenant=a"b', make_descriptor("region=eu", "zone=1"), hitsAddend=3
    )
    assert_equal(
        [
            get_rule_metric("shadow_mode", "trial"),
            get_rule_metric("total_hits", 'tenant_a\\"b'),
            get_rule_metric("total_hits", "region_eu", "zone"),
        ],
        [2, 3, 3],
    )

    nodes = json.loads(fetch_path(server.ports["admin"], "/clusterNode")[1])
    assert "shop.user_vip" in [node["resource"] for node in nodes]
    assert "<html" in fetch_path(server.ports["admin"], "/")[1]


def test_series_named_by_requests_are_capped():
    server = Server(SHOP_RULES)
    for batch in range(11):
        server.send_descriptors(*[f"tenant={batch}-{i}" for i in range(1000)])
    assert_equal(
        server.get_metric(
            "ratelimit_service_rate_limit_total_hits"
            '{domain="shop",key1="tenant",key2="",rule="tenant"}'
        ),
        1000,
    )


run_tests(globals())
