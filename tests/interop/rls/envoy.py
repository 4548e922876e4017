"""A real Envoy, with the example's configuration, calls sentinel-rls for each request."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from rls.harness import Redis, Server, fetch_path, run_in_one_window, run_rls
from support.files import create_temp_directory, write_text_file
from support.network import is_port_listening, reserve_port
from support.process import Process
from support.runner import add_cleanup, assert_equal, run_tests
from support.wait import TIMEOUT_S

ENVOY = os.environ["ENVOY"]
EXAMPLE = Path("examples/envoy")
YEAR = 365 * 86400


class Upstream(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def make_rules(count):
    return (
        "domain: edge\ndescriptors:\n  - key: remote_address\n"
        f"    rate_limit: {{unit: year, requests_per_unit: {count}, name: client}}\n"
    )


def start_envoy(*servers, limit=None):
    """Returns Envoy's port. A failed rate limit call gives 500, so that it is detected."""
    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Upstream)
    add_cleanup(upstream.server_close)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    add_cleanup(upstream.shutdown)

    port = reserve_port()
    config = yaml.safe_load(
        (EXAMPLE / "envoy.yaml")
        .read_text()
        .replace("port_value: 10000", f"port_value: {port}")
        .replace("port_value: 8000", f"port_value: {upstream.server_port}")
    )
    resources = config["static_resources"]
    manager = resources["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]
    filter_config = manager["http_filters"][0]["typed_config"]
    filter_config.update(timeout=f"{TIMEOUT_S}s", failure_mode_deny=True)
    if limit:
        filter_config["rate_limits"] = [{"actions": [{"remote_address": {}}], **limit}]
    resources["clusters"][1]["load_assignment"]["endpoints"][0]["lb_endpoints"] = [
        {
            "endpoint": {
                "address": {
                    "socket_address": {"address": "127.0.0.1", "port_value": server.ports["gRPC"]}
                }
            }
        }
        for server in servers
    ]

    proxy = Process(
        [
            ENVOY,
            "-c",
            write_text_file(create_temp_directory() / "envoy.yaml", yaml.safe_dump(config)),
            "--concurrency",
            1,
            "--disable-hot-restart",
        ]
    )
    proxy.wait_until(lambda: is_port_listening(port))
    return port


def test_a_count_of_one_passes_one_and_an_edit_takes_effect():
    server = Server(make_rules(1))
    port = start_envoy(server)
    for expected in (200, 429):
        before = int(time.time())
        status, _, headers = fetch_path(port, "/")
        assert_equal(
            (status, headers["x-ratelimit-limit"], headers["x-ratelimit-remaining"]),
            (expected, f'1, 1;w={YEAR};name="client"', "0"),
        )
        reset = int(headers["x-ratelimit-reset"])
        assert YEAR - int(time.time()) % YEAR <= reset <= YEAR - before % YEAR
    assert_equal(headers["x-envoy-ratelimited"], "true")

    with server.expect_reload():
        server.rules.write_text(make_rules(10))
    status, _, headers = fetch_path(port, "/")
    assert_equal((status, headers["x-ratelimit-remaining"]), (200, "7"))


def test_sentinels_rules_pass_one_each_second():
    port = start_envoy(
        Server(
            "domain: edge\ndescriptors:\n"
            "  - {resources: [{key: remote_address, value: 127.0.0.1}], count: 1}\n"
        )
    )
    for _ in range(2):
        assert_equal(
            run_in_one_window(lambda: [fetch_path(port, "/")[0] for _ in range(2)]), [200, 429]
        )


def test_headers_metadata_and_hits_are_exchanged_with_envoy():
    server = Server(
        make_rules(10), LIMIT_RESPONSE_HEADERS_ENABLED="true", RESPONSE_DYNAMIC_METADATA="true"
    )
    headers = fetch_path(start_envoy(server, limit={"hits_addend": {"number": 4}}), "/")[2]
    assert_equal((headers["RateLimit-Limit"], headers["RateLimit-Remaining"]), ("10", "6"))
    refund_port = start_envoy(
        server, limit={"hits_addend": {"number": 3, "is_negative_hits": True}}
    )
    assert_equal(fetch_path(refund_port, "/")[2]["RateLimit-Remaining"], "9")


def test_two_replicas_on_one_redis_enforce_one_limit():
    redis = Redis()
    replicas = [
        Server(make_rules(20), "--redis", redis.url, "--redis-timeout", "10s") for _ in range(2)
    ]
    port = start_envoy(*replicas)
    with ThreadPoolExecutor(4) as pool:
        statuses = list(pool.map(lambda _: fetch_path(port, "/")[0], range(100)))
    assert_equal((statuses.count(200), statuses.count(429)), (20, 80))
    assert all(server.get_metric("ratelimit_service_total_requests") for server in replicas)


def test_a_replica_drains_without_a_failed_call():
    remaining_server, draining_server = (
        Server(make_rules(0)),
        Server(make_rules(0), "--drain-delay", "3s"),
    )
    port = start_envoy(remaining_server, draining_server)
    statuses = {fetch_path(port, "/")[0] for _ in range(20)}
    draining_server.process.terminate()
    while draining_server.process.poll() is None:
        statuses.add(fetch_path(port, "/")[0])
    assert_equal(statuses | {fetch_path(port, "/")[0] for _ in range(20)}, {429})


def test_the_manifests_hold_valid_configurations():
    files = {
        name: write_text_file(create_temp_directory() / name, text)
        for manifest in yaml.safe_load_all((EXAMPLE / "kubernetes.yaml").read_text())
        for name, text in manifest.get("data", {}).items()
    }
    assert_equal(run_rls("--check", files["edge.yaml"])[0], 0)
    subprocess.run([ENVOY, "--mode", "validate", "-c", files["envoy.yaml"]], check=True)


run_tests(globals())
