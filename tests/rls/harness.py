"""Starts sentinel-rls and other servers on loopback, and calls them with gRPC's own client."""

import json
import re
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from support import BUILD
from support.files import create_temp_directory, write_text_file
from support.network import reserve_port, send_http_request
from support.process import Process, make_environment
from support.runner import add_cleanup
from support.wait import TIMEOUT_S, wait_until

PROGRAM = str((BUILD / "bin/sentinel-rls").resolve())
V3_METHOD = "/envoy.service.ratelimit.v3.RateLimitService/ShouldRateLimit"
SHOP_RULES = Path(__file__).with_name("shop.yaml")

POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    (BUILD / "generated/rls/services.pb").read_bytes()
).file:
    POOL.Add(_file)


def get_message_class(name):
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


Request = get_message_class("envoy.service.ratelimit.v3.RateLimitRequest")
Response = get_message_class("envoy.service.ratelimit.v3.RateLimitResponse")
HealthRequest = get_message_class("grpc.health.v1.HealthCheckRequest")
HealthResponse = get_message_class("grpc.health.v1.HealthCheckResponse")


def run_in_one_window(action, seconds=1):
    """Retries `action` until it starts and ends in one wall-clock window. Returns its result."""

    def try_action():
        time.sleep(seconds - time.time() % seconds + 0.01)
        window = time.time() // seconds
        result = action()
        return time.time() // seconds == window and [result]

    return wait_until(try_action)[0]


def create_certificate(directory, name, issuer=None):
    """Creates NAME.key and NAME.pem for the DNS name `name`, and returns their contents."""
    signing = ["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes".split()
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name},IP:127.0.0.1"]
    command += ["-keyout", f"{name}.key", "-out", f"{name}.pem", *signing]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return (directory / f"{name}.key").read_bytes(), (directory / f"{name}.pem").read_bytes()


def fetch_path(port, path, body=None):
    return send_http_request(f"http://127.0.0.1:{port}{path}", body)


class Redis(Process):
    def __init__(self, *arguments, port=None):
        self.port = port or reserve_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        super().__init__([*command, "--dir", create_temp_directory(), *arguments])
        self.wait_for_log("Ready to accept")


def make_descriptor(*entries, **fields):
    """Returns a descriptor of "key=value" entries."""
    pairs = [entry.split("=", 1) for entry in entries]
    return {"entries": [{"key": key, "value": value} for key, value in pairs], **fields}


def make_request(*descriptors, domain="shop", **fields):
    """A string in `descriptors` stands for a descriptor with that one entry."""
    listed = [make_descriptor(each) if isinstance(each, str) else each for each in descriptors]
    return {"domain": domain, "descriptors": listed, **fields}


def encode_request(fields):
    return json_format.ParseDict(fields, Request()).SerializeToString()


VIP_REQUEST = encode_request(make_request("user=vip"))


class Client:
    """A client for any rate limit service. Messages are dicts in protobuf's JSON mapping."""

    def __init__(self, target, credentials=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        self.channel = (
            grpc.secure_channel(target, credentials, options)
            if credentials
            else grpc.insecure_channel(target, options)
        )
        add_cleanup(self.channel.close)

    def call(self, message, path=V3_METHOD, **options):
        return self.channel.unary_unary(path)(message, timeout=TIMEOUT_S, **options)

    def get_status(self, message, path=V3_METHOD, **options):
        try:
            self.call(message, path, **options)
            return "OK"
        except grpc.RpcError as error:
            return error.code().name

    def send_request(self, fields, path=V3_METHOD):
        return json_format.MessageToDict(
            Response.FromString(self.call(encode_request(fields), path))
        )

    def send_descriptors(self, *descriptors, **fields):
        return self.send_request(make_request(*descriptors, **fields))

    def is_allowed(self, *descriptors, **fields):
        return self.send_descriptors(*descriptors, **fields)["overallCode"] == "OK"

    def get_remaining(self, *descriptors, **fields):
        """Returns each descriptor's limitRemaining, or None if it has no limit."""
        return [
            status.get("limitRemaining", 0 if "currentLimit" in status else None)
            for status in self.send_descriptors(*descriptors, **fields)["statuses"]
        ]

    def get_health(self, service=""):
        response = self.call(
            HealthRequest(service=service).SerializeToString(), "/grpc.health.v1.Health/Check"
        )
        return json_format.MessageToDict(HealthResponse.FromString(response))["status"]


class Server(Process, Client):
    """sentinel-rls on free ports. `rules` is their text, their path, or None."""

    def __init__(self, rules, *arguments, launcher=(), **variables):
        self.rules = (
            write_text_file(create_temp_directory() / "rules.yaml", rules)
            if isinstance(rules, str)
            else rules
        )
        command = [*launcher, PROGRAM, "--grpc-port", 0, "--admin-port", 0, "--http-port", 0]
        command += ["--rules", self.rules] if self.rules else []
        Process.__init__(self, [*command, *arguments], variables)
        self.wait_for_log("ready")
        self.ports = {
            name: int(port)
            for name, port in re.findall(r"(\w+) on \S+ port (\d+)", self.read_log())
        }
        Client.__init__(
            self,
            f"127.0.0.1:{self.ports['gRPC']}"
            if "gRPC" in self.ports
            else f"unix:{variables['GRPC_UDS']}",
        )

    @contextmanager
    def expect_reload(self, outcome="loaded"):
        """On exit, waits until the log has one more occurrence of `outcome`."""
        before = self.read_log().count(outcome)
        yield
        self.wait_for_log(outcome, before + 1)

    def post_json(self, fields):
        status, text, _ = fetch_path(self.ports["HTTP"], "/json", json.dumps(fields))
        return status, json.loads(text)

    def get_metric(self, series):
        found = re.search(
            rf"^{re.escape(series)} (\S+)$", fetch_path(self.ports["admin"], "/metrics")[1], re.M
        )
        return found and float(found[1])

    def stop(self):
        """Checks the exit status, which shows a sanitizer's errors."""
        self.process.terminate()
        try:
            assert self.process.wait(TIMEOUT_S) == 0, self.read_log()
        finally:
            super().stop()


def run_rls(*arguments, **variables):
    """Runs sentinel-rls to completion, and returns its exit status and output."""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        env=make_environment(variables),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=TIMEOUT_S,
    )
    return result.returncode, result.stdout
