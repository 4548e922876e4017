"""gRPC: health, reflection, bad input, the caps, and the drain."""

import random
import socket
import struct

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool
from h2.settings import SettingCodes

from rls.frames import Connection, frame_message, parse_remaining
from rls.harness import (
    SHOP_RULES,
    VIP_REQUEST,
    HealthRequest,
    HealthResponse,
    Server,
    encode_request,
    fetch_path,
    get_message_class,
    make_request,
)
from support.runner import assert_equal, run_tests
from support.wait import TIMEOUT_S

SERVING, NOT_SERVING, SERVICE_UNKNOWN = 1, 2, 3


def watch_health(server, service=""):
    call = server.channel.unary_stream(
        "/grpc.health.v1.Health/Watch", HealthRequest.SerializeToString, HealthResponse.FromString
    )
    return call(HealthRequest(service=service), timeout=TIMEOUT_S)


def test_health_accepts_each_service_name():
    server = Server(SHOP_RULES)
    for name in ("", "ratelimit", "envoy.service.ratelimit.v3.RateLimitService"):
        assert_equal(server.get_health(name), "SERVING")
    assert_equal(
        server.get_status(
            HealthRequest(service="other").SerializeToString(), "/grpc.health.v1.Health/Check"
        ),
        "NOT_FOUND",
    )
    assert_equal(next(watch_health(server, "other")).status, SERVICE_UNKNOWN)


def test_reflection_describes_every_service():
    server = Server(SHOP_RULES)
    request_class = get_message_class("grpc.reflection.v1.ServerReflectionRequest")
    response_class = get_message_class("grpc.reflection.v1.ServerReflectionResponse")
    for version in ("v1", "v1alpha"):
        reflect = server.channel.stream_stream(
            f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
            request_class.SerializeToString,
            response_class.FromString,
        )
        listing, by_name, missing = reflect(
            iter(
                [
                    request_class(list_services=""),
                    request_class(file_by_filename="health.proto"),
                    request_class(
                        file_containing_symbol="envoy.service.ratelimit.v3.RateLimitServices"
                    ),
                ]
            )
        )
        assert_equal(len(by_name.file_descriptor_response.file_descriptor_proto), 1)
        assert_equal(missing.error_response.error_code, 5)
        names = [service.name for service in listing.list_services_response.service]
        assert_equal(len(names), 5)
        responses = list(reflect(request_class(file_containing_symbol=name) for name in names))
        for name, response in zip(names, responses, strict=True):
            pool = descriptor_pool.DescriptorPool()
            for file in reversed(response.file_descriptor_response.file_descriptor_proto):
                pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
            assert pool.FindServiceByName(name).methods


def test_an_invalid_call_gets_its_status():
    server = Server(SHOP_RULES)
    assert_equal(
        server.get_status(VIP_REQUEST, "/envoy.service.ratelimit.v3.RateLimitService/Other"),
        "UNIMPLEMENTED",
    )
    assert_equal(server.get_status(b"\x0a\xff"), "INTERNAL")
    assert_equal(server.get_status(b""), "UNKNOWN")
    assert_equal(server.get_status(encode_request(make_request())), "UNKNOWN")
    assert_equal(
        server.get_status(
            encode_request(make_request("user=" + "x" * 2000)), compression=grpc.Compression.Gzip
        ),
        "UNIMPLEMENTED",
    )
    assert_equal(server.get_status(encode_request(make_request("user=" + "x" * 1_000_000))), "OK")
    assert_equal(
        server.get_status(encode_request(make_request("user=" + "x" * 1_100_000))),
        "RESOURCE_EXHAUSTED",
    )
    assert_equal(server.get_remaining(*[f"user={i}" for i in range(1024)]), [2] * 1024)
    assert_equal(
        server.get_status(encode_request(make_request(*["user=a"] * 1025))), "RESOURCE_EXHAUSTED"
    )
    assert_equal(server.get_status(VIP_REQUEST + b"\x12\x00" * 500_000), "RESOURCE_EXHAUSTED")
    assert_equal(server.get_remaining("user=vip"), [99])


def test_an_invalid_stream_does_not_affect_the_others():
    connection = Connection(Server(SHOP_RULES))
    slow_stream = connection.start_stream()
    for data, status in [
        (b"", "13"),
        (b"\0\0", "13"),
        (frame_message(VIP_REQUEST)[:-1], "13"),
        (frame_message(VIP_REQUEST) * 2, "13"),
        (frame_message(VIP_REQUEST, flag=1), "13"),
        (b"\0\xff\xff\xff\xff", "8"),
    ]:
        assert_equal(connection.call(data)["grpc-status"], status)
    assert_equal(
        connection.call(frame_message(VIP_REQUEST), content_type="text/plain")[":status"], "415"
    )
    assert_equal(connection.call(frame_message(VIP_REQUEST), method="PUT")[":status"], "405")
    for byte in frame_message(VIP_REQUEST):
        connection.h2.send_data(slow_stream, bytes([byte]))
    connection.h2.end_stream(slow_stream)
    assert_equal(parse_remaining(connection.wait_for_response(slow_stream)), 99)


def test_a_value_that_is_not_utf8_is_still_counted():
    server = Server(SHOP_RULES, RESPONSE_DYNAMIC_METADATA="true")
    message = encode_request(make_request("user=??")).replace(b"??", b"\xff\xfe")
    connection = Connection(server)
    assert_equal(
        [parse_remaining(connection.call(frame_message(message))) for _ in range(2)], [2, 1]
    )


def test_corrupted_messages_each_get_a_response():
    server = Server(
        SHOP_RULES,
        "--access-log",
        RESPONSE_DYNAMIC_METADATA="true",
        LIMIT_RESPONSE_HEADERS_ENABLED="true",
    )
    connection = Connection(server)
    rng = random.Random(1)
    valid_message = encode_request(
        make_request(
            "tenant=a",
            "coupon=b",
            "path=/files/a",
            "model=small",
            {"entries": [{"key": "k"}], "limit": {"unit": "DAY"}, "hitsAddend": 3},
        )
    )
    status_codes = set()
    for _ in range(1000):
        message = bytearray(valid_message)
        for _ in range(rng.randint(1, 3)):
            message[rng.randrange(len(message))] = rng.choice([0, 1, 8, 18, 97, 128, 255])
        status_codes.add(connection.call(frame_message(message))["grpc-status"])
    assert {"0", "13"} <= status_codes <= {"0", "2", "3", "13"}, status_codes


def test_a_burst_of_cancelled_calls_keeps_the_connection():
    connection = Connection(Server(SHOP_RULES))
    for i in range(3000):
        stream = connection.start_stream()
        if i % 2:
            connection.h2.send_data(
                stream, frame_message(encode_request(make_request("user=a"))), end_stream=True
            )
        connection.h2.reset_stream(stream, 8)
    assert_equal(parse_remaining(connection.call(frame_message(VIP_REQUEST))), 99)
    assert_equal(connection.goaways, [])


def test_unfinished_messages_are_capped_and_small_calls_continue():
    server = Server(SHOP_RULES)
    connections = [Connection(server) for _ in range(5)]
    for connection in connections:
        assert_equal(connection.h2.remote_settings.max_concurrent_streams, 1024)
        for _ in range(20):
            connection.h2.send_data(connection.start_stream(), struct.pack(">BI", 0, 1 << 20))
        connection.sync()
        connection.sync()
    assert_equal(
        [
            sum(response.get("grpc-status") == "8" for response in connection.responses.values())
            for connection in connections
        ],
        [6, 6, 6, 6, 20],
    )
    assert_equal(
        parse_remaining(
            connections[0].call(frame_message(encode_request(make_request(*["user=vip"] * 8))))
        ),
        99,
    )
    for connection in connections:
        connection.socket.close()
    server.wait_until(lambda: server.get_metric("sentinel_rls_buffered_bytes") == 0)


def test_a_slow_reader_gets_every_response_and_delays_no_other_client():
    server = Server(
        "domain: shop\ndescriptors:\n- {key: user, metadata: {m: %s}, rate_limit: "
        "{unit: year, requests_per_unit: 100}}" % ("x" * 250_000),
        RESPONSE_DYNAMIC_METADATA="true",
    )
    connection = Connection(server)
    connection.h2.update_settings({SettingCodes.INITIAL_WINDOW_SIZE: 1 << 20})
    connection.h2.increment_flow_control_window(1 << 30)
    connection.sync()
    streams = [connection.start_stream() for _ in range(40)]
    for stream in streams:
        connection.h2.send_data(stream, frame_message(VIP_REQUEST), end_stream=True)
    connection.flush()
    assert server.is_allowed("user=other")
    assert_equal(
        [parse_remaining(connection.wait_for_response(stream)) for stream in streams],
        list(range(99, 59, -1)),
    )


def test_connections_are_capped():
    server = Server(SHOP_RULES, "--max-connections", 1)
    first = Connection(server)
    with socket.create_connection(("127.0.0.1", server.ports["gRPC"]), TIMEOUT_S) as second:
        assert_equal(second.recv(1), b"")
    first.socket.close()
    server.wait_until(lambda: server.get_metric("sentinel_rls_connections") == 0)
    assert_equal(parse_remaining(Connection(server).call(frame_message(VIP_REQUEST))), 99)


def test_an_idle_connection_is_closed():
    connection = Connection(Server(SHOP_RULES, "--idle-timeout", "200ms"))
    connection.receive_until(lambda: not connection.is_open)
    assert_equal(connection.goaways[-1], (0, 0))


def test_a_connection_past_its_maximum_age_gets_goaway():
    connection = Connection(Server(SHOP_RULES, GRPC_MAX_CONNECTION_AGE="0h0m0.2s"))
    connection.receive_until(lambda: not connection.is_open)
    assert_equal(connection.goaways, [(2**31 - 1, 0), (0, 0)])


def test_a_connection_that_is_not_http2_is_closed():
    server = Server(SHOP_RULES)
    with socket.create_connection(("127.0.0.1", server.ports["gRPC"]), TIMEOUT_S) as peer:
        peer.sendall(b"GET / HTTP/1.1\r\nHost: rls\r\n\r\n")
        while peer.recv(4096):
            pass
    assert server.is_allowed("user=a")


def test_sigterm_turns_health_off_and_finishes_open_calls():
    server = Server(SHOP_RULES, "--drain-delay", "1h")
    health_stream = watch_health(server)
    assert_equal(next(health_stream).status, SERVING)
    connection = Connection(server)
    stream = connection.start_stream()
    connection.sync()

    server.process.terminate()
    assert_equal(next(health_stream).status, NOT_SERVING)
    assert_equal(server.get_health("ratelimit"), "NOT_SERVING")
    assert_equal(fetch_path(server.ports["HTTP"], "/healthcheck")[0], 500)
    assert_equal(server.get_remaining("user=vip"), [99])

    server.process.terminate()
    connection.receive_until(lambda: len(connection.goaways) == 2)
    assert_equal(connection.goaways, [(2**31 - 1, 0), (stream, 0)])
    connection.h2.send_data(stream, frame_message(VIP_REQUEST), end_stream=True)
    assert_equal(parse_remaining(connection.wait_for_response(stream)), 98)
    assert_equal(health_stream.code(), grpc.StatusCode.UNAVAILABLE)
    assert_equal(server.process.wait(TIMEOUT_S), 0)


run_tests(globals())
