"""Replicas that share their counters in a real Redis."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from rls.frames import Connection, frame_message, parse_remaining
from rls.harness import (
    SHOP_RULES,
    Redis,
    Server,
    create_certificate,
    encode_request,
    make_descriptor,
    make_request,
    run_in_one_window,
    run_rls,
)
from support.files import create_temp_directory
from support.network import reserve_port
from support.process import Process
from support.runner import assert_equal, run_tests
from support.wait import wait_until

DEGRADED = "sentinel_rls_degraded_descriptors_total"


def start_replica(redis, *arguments, rules=SHOP_RULES, timeout="10s", **variables):
    return Server(rules, "--redis", redis.url, "--redis-timeout", timeout, *arguments, **variables)


def run_redis_command(redis, *words):
    return subprocess.run(
        ["redis-cli", "-p", str(redis.port), *map(str, words)],
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def test_two_replicas_enforce_one_limit():
    redis = Redis()
    replicas = [start_replica(redis), start_replica(redis, "--threads", 2)]
    with ThreadPoolExecutor(8) as pool:
        assert_equal(
            sum(pool.map(lambda i: replicas[i % 2].is_allowed("user=vip"), range(400))), 100
        )
    assert_equal([server.get_metric(DEGRADED) for server in replicas], [0, 0])
    assert_equal(start_replica(redis, "--app", "other").get_remaining("user=vip"), [99])


def test_every_mode_counts_in_redis():
    redis = Redis()
    first, second = (
        start_replica(redis),
        start_replica(redis, STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT="true"),
    )
    assert_equal(first.get_remaining("user=vip", "user=a", "user=a\0", hitsAddend=2), [98, 1, 1])
    assert_equal(second.get_remaining(make_descriptor("user=vip", hitsAddend=0)), [98])
    assert_equal(second.get_remaining(make_descriptor("user=vip", isNegativeHits=True)), [99])
    assert_equal(second.get_remaining("user=vip", "user=a", hitsAddend=2), [99, 0])
    assert_equal(
        first.get_remaining(make_descriptor("user=a", hitsAddend=2, isNegativeHits=True)), [1]
    )
    assert_equal(first.post_json(make_request("user=vip"))[1]["statuses"][0]["limitRemaining"], 98)
    assert not first.is_allowed(make_descriptor("user=b", hitsAddend=2**64 - 1))
    assert not second.is_allowed("user=b")


def test_sentinels_rules_count_only_what_passes():
    redis = Redis()
    rules = "domain: shop\ndescriptors: [{resources: [{key: plan, value: free}], count: 5}]"
    replicas = [start_replica(redis, rules=rules) for _ in range(2)]
    assert_equal(
        run_in_one_window(
            lambda: [
                replicas[i % 2].is_allowed("plan=free", hitsAddend=hits)
                for i, hits in enumerate((3, 3, 2, 1))
            ]
        ),
        [True, False, True, False],
    )


def test_the_event_loop_continues_while_redis_is_unresponsive():
    redis = Redis()
    server = start_replica(redis)
    connection, abandoned = Connection(server), Connection(server)
    assert_equal(server.get_remaining("user=vip"), [99])
    redis.process.send_signal(signal.SIGSTOP)
    streams = []
    for peer in (connection, connection, abandoned):
        streams.append(peer.start_stream())
        peer.h2.send_data(
            streams[-1], frame_message(encode_request(make_request("user=vip"))), end_stream=True
        )
        peer.sync()
    connection.h2.reset_stream(streams[1], 8)
    abandoned.socket.close()
    assert_equal(
        connection.call(frame_message(encode_request(make_request("other=x"))))["grpc-status"], "0"
    )
    assert "ended" not in connection.responses[streams[0]]
    redis.process.send_signal(signal.SIGCONT)
    assert_equal(parse_remaining(connection.wait_for_response(streams[0])), 98)


def test_an_outage_grants_no_new_quota_and_recovers():
    redis = Redis()
    server = start_replica(redis, timeout="2s", REDIS_HEALTH_CHECK_ACTIVE_CONNECTION="true")
    assert_equal(server.get_remaining("user=vip", hitsAddend=95), [5])
    redis.stop()
    assert_equal(sum(server.is_allowed("user=vip") for _ in range(20)), 5)
    assert_equal(server.get_metric(DEGRADED), 20)
    server.wait_until(lambda: server.get_health() == "NOT_SERVING")

    redis = Redis(port=redis.port)
    server.wait_until(lambda: server.get_health() == "SERVING")
    assert_equal(
        [server.is_allowed("once=a"), start_replica(redis).is_allowed("once=a")], [True, False]
    )


def test_a_replica_that_starts_in_an_outage_takes_only_a_share():
    redis = Redis()
    redis.stop()
    assert_equal(
        [
            sum(server.is_allowed("user=vip") for _ in range(60))
            for server in (start_replica(redis), start_replica(redis, "--replicas", 2))
        ],
        [10, 50],
    )


def test_hits_that_redis_answers_late_count_once():
    redis = Redis()
    server = start_replica(redis, timeout="1s", REDIS_HEALTH_CHECK_ACTIVE_CONNECTION="true")
    assert_equal(server.get_remaining("user=vip"), [99])
    redis.process.send_signal(signal.SIGSTOP)
    assert_equal(server.get_remaining("user=vip", hitsAddend=30), [69])
    redis.process.send_signal(signal.SIGCONT)
    server.wait_until(lambda: server.get_health() == "SERVING")
    assert_equal(server.get_remaining("user=vip"), [68])


def test_ratelimits_variables_find_redis():
    password, path = "p@ss/w%rd", create_temp_directory() / "redis"
    redis = Redis("--requirepass", password, "--unixsocket", path)
    variables_in_common = {"REDIS_AUTH": password, "CACHE_KEY_PREFIX": "edge_"}
    by_port = Server(
        SHOP_RULES,
        "--redis-timeout",
        "10s",
        REDIS_SOCKET_TYPE="tcp",
        REDIS_URL=f"127.0.0.1:{redis.port}",
        **variables_in_common,
    )
    by_path = Server(
        SHOP_RULES,
        "--redis-timeout",
        "10s",
        REDIS_URL=path,
        **{**variables_in_common, "REDIS_AUTH": f"default:{password}"},
    )
    assert_equal(
        [by_port.get_remaining("user=vip"), by_path.get_remaining("user=vip")], [[99], [98]]
    )
    assert password not in by_port.read_log()


def test_ratelimits_variables_find_redis_through_its_sentinel():
    redis = Redis()
    port = reserve_port()
    settings = create_temp_directory() / "sentinel.conf"
    settings.write_text(
        f"bind 127.0.0.1\nport {port}\nrequirepass watch\n"
        f"sentinel monitor main 127.0.0.1 {redis.port} 1\n"
    )
    Process(["redis-server", settings, "--sentinel"]).wait_for_log("+monitor")
    server = Server(
        SHOP_RULES,
        "--redis-timeout",
        "10s",
        REDIS_TYPE="SENTINEL",
        REDIS_URL=f"main,127.0.0.1:{port}",
        REDIS_SENTINEL_AUTH="watch",
    )
    assert_equal(
        [server.get_remaining("user=vip"), start_replica(redis).get_remaining("user=vip")],
        [[99], [98]],
    )


def test_ratelimits_variables_find_a_cluster():
    buses = [reserve_port() for _ in range(3)]
    nodes = [Redis("--cluster-enabled", "yes", "--cluster-port", bus) for bus in buses]
    for i, node in enumerate(nodes):
        run_redis_command(node, "CLUSTER", "SET-CONFIG-EPOCH", i + 1)
        run_redis_command(
            node, "CLUSTER", "ADDSLOTSRANGE", i * 16384 // 3, (i + 1) * 16384 // 3 - 1
        )
        for other, bus in zip(nodes[:i], buses[:i], strict=True):
            run_redis_command(node, "CLUSTER", "MEET", "127.0.0.1", other.port, bus)
    wait_until(
        lambda: all(
            "cluster_state:ok" in run_redis_command(node, "CLUSTER", "INFO") for node in nodes
        )
    )
    replicas = [
        Server(
            SHOP_RULES,
            "--redis-timeout",
            "10s",
            REDIS_TYPE="CLUSTER",
            REDIS_URL=",".join(f"127.0.0.1:{node.port}" for node in seeds),
        )
        for seeds in (nodes, nodes[2:])
    ]
    replicas.append(
        Server(
            SHOP_RULES,
            "--redis-timeout",
            "10s",
            "--redis",
            f"redis+cluster://127.0.0.1:{nodes[0].port}",
        )
    )
    users = [f"user={i:0{width}}" for i in range(30) for width in (2, 1000)]
    assert_equal(
        [server.get_remaining(*users) for server in replicas], [[2] * 60, [1] * 60, [0] * 60]
    )
    assert_equal([server.get_metric(DEGRADED) for server in replicas], [0, 0, 0])
    assert all(int(run_redis_command(node, "DBSIZE")) > 5 for node in nodes)


def test_ratelimits_variables_secure_the_connection_to_redis():
    directory, port = create_temp_directory(), reserve_port()
    for name, issuer in ("ca", None), ("redis", "ca"), ("client", "ca"), ("other", None):
        create_certificate(directory, name, issuer)
    Redis(
        "--tls-port",
        port,
        "--tls-cert-file",
        directory / "redis.pem",
        "--tls-key-file",
        directory / "redis.key",
        "--tls-ca-cert-file",
        directory / "ca.pem",
        "--requirepass",
        "word",
    )
    tls_variables = {
        "REDIS_TLS": "true",
        "REDIS_TLS_CACERT": directory / "ca.pem",
        "REDIS_AUTH": "word",
        "REDIS_TLS_CLIENT_CERT": directory / "client.pem",
        "REDIS_TLS_CLIENT_KEY": directory / "client.key",
    }
    address = f"127.0.0.1:{port}"
    replicas = [
        Server(SHOP_RULES, "--redis-timeout", "10s", REDIS_URL=address, **tls_variables),
        Server(
            SHOP_RULES, "--redis-timeout", "10s", "--redis", f"redis://{address}", **tls_variables
        ),
        Server(
            SHOP_RULES,
            "--redis-timeout",
            "10s",
            REDIS_URL=f"rediss://{address}",
            **{**tls_variables, "REDIS_TLS": ""},
        ),
    ]
    assert_equal([server.get_remaining("user=vip") for server in replicas], [[99], [98], [97]])

    status, text = run_rls(
        "--rules",
        SHOP_RULES,
        "--grpc-port",
        0,
        "--admin-port",
        0,
        REDIS_URL=address,
        **{**tls_variables, "REDIS_TLS_CACERT": directory / "other.pem"},
    )
    assert status == 1 and "certificate" in text, text


run_tests(globals())
