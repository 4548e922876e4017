"""Runs envoyproxy/ratelimit beside sentinel-rls, and compares their responses.

RATELIMIT names its program. RATELIMIT_SOURCE may name its source, for the sample configurations.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

import grpc
import yaml

from rls.harness import Redis, Server, fetch_path, run_rls
from rls.peers import RATELIMIT, Ratelimit
from support.files import create_temp_directory, write_text_file
from support.runner import assert_equal, cleanup_scope, run_tests

SOURCE = os.environ.get("RATELIMIT_SOURCE")
SHOP_RULES = Path("tests/rls/shop.yaml").read_text()


def list_rule_paths(descriptors, prefix=()):
    for each in descriptors or []:
        path = (*prefix, (str(each["key"]), str(each.get("value") or "")))
        yield path
        yield from list_rule_paths(each.get("descriptors"), path)


def make_random_descriptor(rng, known_paths):
    def choose_word():
        return rng.choice(["a", "b", "c/d", "a.json", ""])

    path = list(rng.choice(known_paths))
    if rng.random() < 0.1:
        path = rng.choice([path[1:], path + [("more", "")], path + list(rng.choice(known_paths))])
    fields = {
        "entries": [
            {
                "key": key,
                "value": value.replace("*", choose_word())
                if value and rng.random() < 0.9
                else choose_word(),
            }
            for key, value in path
        ]
    }
    if rng.random() < 0.15:
        fields["hitsAddend"] = rng.choice([0, 1, 7, 1000])
    if rng.random() < 0.05:
        fields["entries"].append({"key": "override", "value": choose_word()})
        fields["limit"] = {"requestsPerUnit": rng.choice([0, 5, 50]), "unit": "YEAR"}
    return fields


def get_outcome(server, fields):
    try:
        response = server.send_request(fields)
    except grpc.RpcError as error:
        return error.code(), error.details()
    # Go's text format varies its spaces on purpose, and omits a zero.
    for described in response.get("dynamicMetadata", {}).get("descriptors", []):
        if "limit" in described:
            described["limit"] = described["limit"].replace("requests_per_unit:0", "").split()
    return response


def run_on_both(rls_server, reference_server, action):
    """Runs `action` on each within one second of the clock, or returns None."""
    if time.time() % 1 > 0.85:
        time.sleep(1.005 - time.time() % 1)
    second = int(time.time())
    pair = action(rls_server), action(reference_server)
    return pair if int(time.time()) == second else None


def compare_servers(text, call_count, use_redis=False, **variables):
    """Returns False if a stall has desynchronized the counters of the two servers."""
    rules = yaml.safe_load(text)
    known_paths = list(list_rule_paths(rules.get("descriptors"))) or [(("any", ""),)]
    reference_server = Ratelimit({"rules.yaml": text}, Redis(), **variables)
    rls_server = Server(
        text,
        *(["--redis", Redis().url, "--redis-timeout", "10s"] if use_redis else []),
        **variables,
    )
    assert_equal(
        *[
            sorted(fetch_path(port, "/rlconfig")[1].splitlines())
            for port in (rls_server.ports["HTTP"], reference_server.ports["debug"])
        ]
    )

    def post_json(server):
        status, text, _ = fetch_path(server.ports["HTTP"], "/json", json.dumps(fields))
        return status, status == 400 or json.loads(text)

    rng = random.Random(text + str(variables))
    for i in range(call_count):
        listed = [
            make_random_descriptor(rng, known_paths)
            for _ in range(rng.choice([0] + [1, 1, 2, 3] * 20))
        ]
        fields = {
            "domain": rng.choice(["", "other"] + [rules["domain"]] * 50),
            "hitsAddend": rng.choice([0, 0, 0, 1, 2, 9]),
            "descriptors": list({str(each["entries"]): each for each in listed}.values()),
        }
        use_json = i % 10 == 0 and "RESPONSE_DYNAMIC_METADATA" not in variables
        pair = run_on_both(
            rls_server,
            reference_server,
            post_json if use_json else lambda server: get_outcome(server, fields),
        )
        if not pair:
            return False
        assert pair[0] == pair[1], f"\n{fields}\n  ours {pair[0]}\ntheirs {pair[1]}"
    return True


def assert_servers_agree(text, call_count, **options):
    for _ in range(10):
        with cleanup_scope():
            if compare_servers(text, call_count, **options):
                return
    raise AssertionError("the machine is too busy to compare the two")


def test_random_requests_get_the_same_responses():
    assert_servers_agree(SHOP_RULES, 2000)


def test_servers_agree_on_redis():
    assert_servers_agree(SHOP_RULES, 1000, use_redis=True)


def test_servers_agree_under_each_option():
    for name in (
        "SHADOW_MODE",
        "QUOTA_MODE",
        "LIMIT_RESPONSE_HEADERS_ENABLED",
        "RESPONSE_DYNAMIC_METADATA",
    ):
        assert_servers_agree(SHOP_RULES, 500, **{name: "true"})
    # In envoyproxy/ratelimit, a shadow rule that is over its limit stops the others from counting.
    assert_servers_agree(
        SHOP_RULES.replace("shadow_mode: true", "shadow_mode: false"),
        500,
        STOP_CACHE_KEY_INCREMENT_WHEN_OVERLIMIT="true",
    )


def test_servers_agree_on_the_sample_configurations():
    samples = [
        path
        for directory in ("test", "examples", "integration-test")
        for path in sorted(Path(SOURCE, directory).glob("**/config/*.yaml"))
    ]
    assert samples
    for path in samples:
        text = path.read_text()
        with cleanup_scope():
            reference_server = Ratelimit({"rules.yaml": text}, Redis())
            valid = "Error loading new configuration" not in reference_server.read_log()
            status, output = run_rls(
                "--check", write_text_file(create_temp_directory() / path.name, text)
            )
        assert (status == 0) == valid, (path, output)
        if valid:
            assert_servers_agree(text, 500, LIMIT_RESPONSE_HEADERS_ENABLED="true")
        print("#", path.name, "agrees" if valid else "is rejected by both", flush=True)


if not RATELIMIT:
    print("ok ratelimit # SKIP set RATELIMIT to envoyproxy/ratelimit's program")
    sys.exit()
if not SOURCE:
    print("ok samples # SKIP set RATELIMIT_SOURCE to envoyproxy/ratelimit's source")
    del test_servers_agree_on_the_sample_configurations
run_tests(globals())
