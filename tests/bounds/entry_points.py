"""Each entry point of the real programs rejects input just past its limits, in bounded memory.

Unless EVERY_CASE is set, each entry point gets only its most expensive inputs.
"""

import json
import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from hashlib import md5
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from cost import EVERY_CASE, measure_request, check_cases, measure_command
from oversized_inputs import (
    MIB,
    MAX_RULES,
    INPUTS,
    MAX_TEXT_SIZE,
    MAX_VALUES,
    format_array,
    generate_inputs,
    format_nested_array,
)
from rls.harness import PROGRAM, Redis, Server, encode_request, make_request
from support import BUILD
from support.files import create_temp_directory, write_text_file
from support.runner import run_tests

HOST = BUILD / "tests/bounds-host"
SENTINELCTL = BUILD / "bin/sentinelctl"
MAX_BODY_SIZE = 16 * MIB
MAX_BODY_VALUES = 1_000_000  # an empty object counts as two
MAX_TRACE_LINE_SIZE = 16 * MIB
MAX_NACOS_REPLY_SIZE = 16 * MIB
MAX_RLS_REQUEST_SIZE = MIB
AUTHORIZED = {"Authorization": "Bearer s3cret"}


# The other entry points share the file's parser, so they need only the largest inputs.
LARGEST_INPUTS = [
    "one_byte_too_many.json",
    "one_rule_too_many.json",
    "a_name_of_the_maximum_text_size.json",
]


@contextmanager
def create_temp_file(name, text):
    path = write_text_file(create_temp_directory() / name, text)
    yield path
    path.unlink()


def measure_file_inputs(command, inputs, expected_status=0):
    for name, text, error_pattern in inputs:
        with create_temp_file(name, text) as path:
            yield (
                name,
                measure_command(*command, path, expected_status=expected_status),
                error_pattern,
            )


def test_an_oversized_rule_file_is_rejected():
    names = INPUTS if EVERY_CASE else ["one_key_too_many.json", "tiny_numbers.yaml"]
    check_cases(measure_file_inputs([HOST, "load"], generate_inputs(names)))


def test_an_oversized_watched_file_is_rejected():
    names = (
        [*LARGEST_INPUTS, "one_rule_too_many.yaml"] if EVERY_CASE else ["one_byte_too_many.json"]
    )
    check_cases(measure_file_inputs([HOST, "watch"], generate_inputs(names)))


def test_an_oversized_redis_value_is_rejected():
    redis = Redis()

    def measure_cases():
        for name, text, error_pattern in [
            *generate_inputs(LARGEST_INPUTS if EVERY_CASE else []),
            ("twice the limit", " " * 2 * MAX_TEXT_SIZE, "MiB"),
        ]:
            subprocess.run(
                ["redis-cli", "-p", str(redis.port), "-x", "SET", "rules"],
                input=text,
                text=True,
                stdout=subprocess.DEVNULL,
                check=True,
            )
            yield name, measure_command(HOST, "redis", redis.url), error_pattern

    check_cases(measure_cases())


def test_an_oversized_redis_reply_is_rejected():
    def measure_case(name, reply):
        def send_reply():
            with listener.accept()[0] as connection, suppress(ConnectionError):
                connection.recv(4096)
                connection.sendall(reply.encode())
                connection.recv(4096)

        with socket.create_server(("127.0.0.1", 0)) as listener:
            Thread(target=send_reply).start()
            url = f"redis://127.0.0.1:{listener.getsockname()[1]}"
            return name, measure_command(HOST, "redis", url), "reply|protocol"

    thousand_integers = "*1000\r\n" + ":1\r\n" * 1000
    check_cases(
        [
            measure_case("a long array", f"*{MAX_TEXT_SIZE}\r\n" + ":1\r\n" * (MAX_TEXT_SIZE // 3)),
            measure_case(
                "arrays of arrays", "*1000\r\n" + ("*1000\r\n" + thousand_integers * 1000) * 20
            ),
        ]
    )


@contextmanager
def serve_nacos_reply(version, text):
    """Serves `text` on one API `version`. The fake Nacos server does not accept so large a text."""
    body = text.encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_config_path = f"/{version}/" in self.path and "/cs/" in self.path
            self.send_response(200 if is_config_path else 410)
            self.send_header("Content-MD5", md5(body).hexdigest())
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body if is_config_path else b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_an_oversized_nacos_reply_is_rejected():
    def generate_replies():
        yield "twice the reply limit", "v1", " " * 2 * MAX_NACOS_REPLY_SIZE, "MiB"
        if not EVERY_CASE:
            return
        yield (
            "tiny objects",
            "v3",
            format_array(["{}"] * (MAX_NACOS_REPLY_SIZE // 3 - 1)),
            "HTTP 200",
        )
        for name, text, error_pattern in generate_inputs(
            ["one_rule_too_many.json"], max_size=MAX_NACOS_REPLY_SIZE // 2
        ):
            yield name, "v1", text, error_pattern
            data = {"content": text, "md5": md5(text.encode()).hexdigest()}
            yield name, "v3", json.dumps({"code": 0, "data": data}), error_pattern

    def measure_cases():
        for name, version, text, error_pattern in generate_replies():
            with serve_nacos_reply(version, text) as address:
                yield f"{name}, {version}", measure_command(HOST, "nacos", address), error_pattern

    check_cases(measure_cases())


def test_oversized_sqlite_rows_are_rejected():
    def measure_case(name, error_pattern, statement, *values):
        path = create_temp_directory() / "rules.db"
        measure_command(HOST, "new-sqlite", path)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement, values)
        return name, measure_command(HOST, "sqlite", path), error_pattern

    def measure_cases():
        rows = (
            "WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < ?) "
            "INSERT INTO flow_rule (app, resource, count) SELECT 'shop', i || ?, 1 FROM n"
        )
        yield measure_case(
            "items of tiny objects",
            "too many items",
            "INSERT INTO param_rule (app, resource, count, param_idx, param_flow_item_list) "
            "VALUES ('shop', 'a', 1, 0, ?)",
            format_array(["{}"] * MAX_VALUES),
        )
        if not EVERY_CASE:
            return
        yield measure_case("a huge cell", "too big", rows, 0, "x" * 2 * MAX_TEXT_SIZE)
        yield measure_case("one row too many", "rules", rows, MAX_RULES, "")

    check_cases(measure_cases())


def measure_admin_request(name, method, path, body, error_pattern, headers=AUTHORIZED):
    """Sends one request to a new process, so that the peak memory is that of this request."""
    rules = create_temp_directory() / "rules.json"
    with subprocess.Popen(
        [HOST, "admin", rules], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as host:
        port = int(host.stdout.readline())
        measurement = measure_request(
            host.pid, lambda: send_raw_request(port, method, path, body, headers)
        )
        host.communicate()
    assert host.returncode == 0 and not rules.exists(), name
    return name, measurement, error_pattern


def send_raw_request(port, method, path, body, headers):
    """Returns the status line and body, even if the server responds before reading it all."""
    lines = [
        f"{method} {path} HTTP/1.1",
        "Host: localhost",
        "Connection: close",
        f"Content-Length: {len(body)}",
        *map(": ".join, headers.items()),
        "",
        body,
    ]
    with socket.create_connection(("127.0.0.1", port)) as connection:
        with suppress(ConnectionError):
            connection.sendall("\r\n".join(lines).encode())
        reply = b""
        with suppress(ConnectionError):
            while chunk := connection.recv(1 << 16):
                reply += chunk
    head, _, text = reply.decode().partition("\r\n\r\n")
    return head.partition("\r\n")[0] + " " + text


def test_the_admin_port_rejects_oversized_requests():
    objects = format_nested_array("{}", MAX_BODY_VALUES // 2)
    too_many_rules = format_array(f'{{"resource":"r{n}","count":1}}' for n in range(MAX_RULES + 1))
    form = {**AUTHORIZED, "Content-Type": "application/x-www-form-urlencoded"}
    flow = "/api/v1/rules/flow"

    def measure_cases():
        yield measure_admin_request(
            "one byte too many", "PUT", flow, " " * (MAX_BODY_SIZE + 1), " 413 "
        )
        yield measure_admin_request(
            "tiny objects", "PUT", flow, f'{{"rules":{objects}}}', " 4(00|13) "
        )
        yield measure_admin_request("a long header", "GET", flow, "", " 431 ", {"X": "x" * 32768})
        if not EVERY_CASE:
            return
        yield measure_admin_request(
            "one rule too many", "PUT", flow, f'{{"rules":{too_many_rules}}}', " 4(00|13) "
        )
        yield measure_admin_request(
            "a body on a read-only command", "POST", "/version", " " * 65537, " 413 ", {}
        )
        yield measure_admin_request(
            "33 parameters", "GET", flow + "?" + "&".join(f"p{n}=1" for n in range(33)), "", " 400 "
        )
        yield measure_admin_request(
            "a rule of tiny objects", "POST", flow, f'{{"a":{objects}}}', " 4"
        )
        yield measure_admin_request(
            "a switch of tiny objects", "PUT", "/api/v1/enabled", f'{{"a":{objects}}}', " 4"
        )
        yield measure_admin_request(
            "tiny objects that are not rules",
            "PUT",
            flow,
            f'{{"rules":{format_nested_array("{}", MAX_BODY_VALUES // 2 - 99)}}}',
            " 400 ",
        )
        yield measure_admin_request("nesting", "PUT", flow, "[" * MAX_BODY_SIZE, " 4(00|13) ")
        for name, data in ("tiny objects", objects), ("one rule too many", too_many_rules):
            yield measure_admin_request(
                f"setRules: {name}",
                "POST",
                "/setRules",
                f"type=flow&data={data}",
                " 4(00|13) ",
                form,
            )
        for name, text, _ in generate_inputs(INPUTS, "json", MAX_BODY_SIZE):
            yield measure_admin_request(name, "PUT", "/api/v1/rules", text, " 4(00|13) ")

    check_cases(measure_cases())


def test_sentinelctl_rejects_oversized_input():
    rules = write_text_file(create_temp_directory() / "rules.json", "[]")
    call = '{"t":0,"resource":"a"'

    def generate_traces():
        objects = format_array(["{}"] * (MAX_TRACE_LINE_SIZE // 3 - 99))
        yield "args of tiny objects", f'{call},"args":{objects}}}', "args|values"
        if not EVERY_CASE:
            return
        yield "a line too long", " " * MAX_TRACE_LINE_SIZE + call + "}", "MiB"
        yield (
            "a name that fills a line",
            f'{call},"origin":"{"x" * (MAX_TRACE_LINE_SIZE - 99)}"}}',
            "bytes",
        )
        yield "one call too many in flight", (call + ',"rt":9}\n') * 500_001, "in flight"
        for name, text, error_pattern in generate_inputs(
            LARGEST_INPUTS[1:], max_size=MAX_TRACE_LINE_SIZE - 99
        ):
            yield name, f'{{"t":0,"rules":{text}}}', error_pattern + "|values|bytes long"

    check_cases(
        measure_file_inputs([SENTINELCTL, "replay", rules], generate_traces(), expected_status=1)
    )
    if EVERY_CASE:
        names = "".join(f"{n:0200}\n" for n in range(1_000_001))
        check_cases(
            measure_file_inputs(
                [SENTINELCTL, "check", rules, "--resources"],
                [("one name too many", names, "more than")],
                expected_status=1,
            )
        )


def test_oversized_rls_requests_are_rejected():
    def measure_case(name, send_request, error_pattern):
        server = Server("domain: shop\ndescriptors: [{key: user}]\n")
        return (
            name,
            measure_request(server.process.pid, lambda: send_request(server)),
            error_pattern,
        )

    def measure_grpc_request(name, message):
        return measure_case(name, lambda server: server.get_status(message), "RESOURCE_EXHAUSTED")

    def measure_json_request(name, body):
        return measure_case(
            name,
            lambda server: send_raw_request(server.ports["HTTP"], "POST", "/json", body, {}),
            " 4(00|13) ",
        )

    def measure_cases():
        objects = format_array(["{}"] * (MAX_RLS_REQUEST_SIZE // 3 - 99))
        yield measure_json_request("/json of tiny objects", f'{{"descriptors":{objects}}}')
        if not EVERY_CASE:
            return
        yield measure_json_request("/json of one byte too many", " " * (MAX_RLS_REQUEST_SIZE + 1))
        yield measure_grpc_request("one byte too many", b"\0" * (MAX_RLS_REQUEST_SIZE + 1))
        yield measure_grpc_request(
            "one descriptor too many", encode_request(make_request(*["user=" + "x" * 999] * 1025))
        )
        yield measure_grpc_request("empty descriptors", b"\x12\x00" * (MAX_RLS_REQUEST_SIZE // 2))
        yield measure_grpc_request("unknown fields", b"\x78\x00" * (MAX_RLS_REQUEST_SIZE // 2))

    check_cases(measure_cases())


def test_oversized_rls_rules_are_rejected():
    command = [PROGRAM, "--grpc-port", 0, "--admin-port", 0, "--rules"]

    def format_descriptors(count):
        limit = "rate_limit: {unit: day, requests_per_unit: 1}"
        return "".join(f"- {{key: k, value: '{n}', {limit}}}\n" for n in range(count))

    def measure_directory(name, files, error_pattern):
        root = create_temp_directory()
        for path, text in files:
            write_text_file(root / path, text)
        return name, measure_command(*command, root, expected_status=1), error_pattern

    def measure_cases():
        nested_descriptors = "{key: k, descriptors: [" * 33 + "]}" * 33
        yield measure_directory(
            "33 entries",
            [("a.yaml", f"domain: a\ndescriptors: [{nested_descriptors}]")],
            "levels|32",
        )
        if not EVERY_CASE:
            return
        yield measure_directory(
            "one file too many", ((f"{n}.yaml", f"domain: d{n}") for n in range(10_001)), "files"
        )
        yield measure_directory(
            "one level too many", [("d/" * 9 + "a.yaml", "domain: a")], "levels"
        )
        descriptor_text = "descriptors:\n" + format_descriptors(10_000)
        count = MAX_TEXT_SIZE // len(descriptor_text)
        files = [(f"{n:04}.yaml", f"domain: d{n}\n{descriptor_text}") for n in range(count + 1)]
        yield measure_directory("one MiB too many", files, "MiB")
        yield measure_directory(
            "a limit exceeded in the last file",
            [*files[:-2], ("z.yaml", "[" * 65)],
            "levels|more than",
        )
        yield measure_directory(
            "one entry too many",
            [("a.yaml", "domain: a\ndescriptors:\n" + format_descriptors(MAX_RULES + 1))],
            "entries",
        )
        yield from measure_file_inputs(
            command, generate_inputs(["tiny_numbers.yaml"]), expected_status=1
        )

    check_cases(measure_cases())


run_tests(globals())
