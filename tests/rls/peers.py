"""Other rate limit services, on loopback and with their telemetry off. Variables name them."""

import os

from rls.harness import Client
from support.files import create_temp_directory, write_text_file
from support.network import is_port_listening, reserve_port
from support.process import Process

RATELIMIT = os.environ.get("RATELIMIT")
LIMITADOR = os.environ.get("LIMITADOR")


class Ratelimit(Process, Client):
    """envoyproxy/ratelimit. `rules` maps the names of files to their texts."""

    def __init__(self, rules, redis, launcher=(), **variables):
        root = create_temp_directory()
        for name, text in rules.items():
            write_text_file(root / "rls/config" / name, text)
        self.ports = {"gRPC": reserve_port(), "HTTP": reserve_port(), "debug": reserve_port()}
        Process.__init__(
            self,
            [*launcher, RATELIMIT],
            {
                "RUNTIME_ROOT": root,
                "RUNTIME_SUBDIRECTORY": "rls",
                "RUNTIME_WATCH_ROOT": "false",
                "HOST": "127.0.0.1",
                "GRPC_HOST": "127.0.0.1",
                "DEBUG_HOST": "127.0.0.1",
                "PORT": self.ports["HTTP"],
                "GRPC_PORT": self.ports["gRPC"],
                "DEBUG_PORT": self.ports["debug"],
                "USE_STATSD": "false",
                "DISABLE_STATS": "true",
                "REDIS_SOCKET_TYPE": "tcp",
                "REDIS_URL": f"127.0.0.1:{redis.port}",
                **variables,
            },
        )
        self.wait_until(lambda: all(map(is_port_listening, self.ports.values())))
        Client.__init__(self, f"127.0.0.1:{self.ports['gRPC']}")


class Limitador(Process):
    def __init__(self, limits, launcher=()):
        self.ports = {"gRPC": reserve_port()}
        super().__init__(
            [
                *launcher,
                LIMITADOR,
                "--rls-ip",
                "127.0.0.1",
                "--rls-port",
                self.ports["gRPC"],
                "--http-ip",
                "127.0.0.1",
                "--http-port",
                reserve_port(),
                write_text_file(create_temp_directory() / "limits.yaml", limits),
                "memory",
                "--cache",
                1000000,
            ]
        )
        self.wait_until(lambda: is_port_listening(self.ports["gRPC"]))
