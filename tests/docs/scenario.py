"""Runs the manual's commands in a temporary directory, against servers that the test starts.

Each port in a command is replaced by the actual port of one of those servers. A command with any
other port or host fails the check without running, so that it cannot reach an unrelated server.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from programs import BUILD, CheckFailure, get_built_program

from support.wait import wait_until

ROOT = Path.cwd()
TIMEOUT_S = 300
SECRET = "the-readers-own-secret"
ADMIN_PORT = "8719"
NACOS_PORT = "8848"

LISTENING = r"listening on 127\.0\.0\.1:(\d+)\n"
EXAMPLE_SERVER = re.compile(r"(build/examples/\w+-(?:server|service) .* )(\d+)(?: &)?")
RLS_SERVER = re.compile(r"(sentinel-rls --rules .*?)(?: &)?")
LOOPBACK_ADDRESS = re.compile(r"(localhost|127\.0\.0\.1):(\d+)")
EXTERNAL_ADDRESS = re.compile(r"://(?!/|(localhost|127\.0\.0\.1):\d)\S+")

# Any other program, or one in the background, could connect to an unrelated port.
ALLOWED_COMMAND = re.compile(
    r"(\w+=\S+ )*(sentinelctl|sentinel-rls --check|make (build/|run-)"
    r"|curl .*(localhost|127\.0\.0\.1):\d|build/examples/\w+-client)[^|;&]*"
)

# Other tests are running from this build, so make must not rebuild it for changed settings.
MAKE = f"""make() {{
    command make -s -C {shlex.quote(str(ROOT))} -o "$BUILD/settings" "${{@/#build/$BUILD}}"
}}"""


def generate_trace() -> Iterator[str]:
    """Yields ten seconds of calls. Calls of `payments` fail in the fourth and fifth second."""
    for t in range(10000):
        for resource, interval_ms in ("orders", 7), ("payments", 16), ("search", 25):
            if t % interval_ms == 0:
                has_failed = resource == "payments" and 3000 <= t < 5000
                yield json.dumps({"t": t, "resource": resource, "error": has_failed}) + "\n"


class Scenario:
    def __init__(self, directory: Path, cleanup: ExitStack) -> None:
        self.directory = directory
        self.cleanup = cleanup
        self.servers: list[tuple[subprocess.Popen[bytes], Path]] = []
        self.ports: dict[str, str] = {}
        self.prelude = [MAKE]
        self.environment = {
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
            "HOME": str(directory),
            "BUILD": os.environ["BUILD"],
            "TOKEN": SECRET,
            "SENTINEL_ADMIN_TOKEN": SECRET,
        }
        shutil.copytree("tests/docs/files", directory, dirs_exist_ok=True)
        shutil.copytree("examples", directory / "examples")
        (directory / "build").symlink_to(BUILD)
        (directory / "trace.jsonl").write_text("".join(generate_trace()))
        (directory / ".curlrc").write_text("silent\nshow-error\n")

    def make_shell_command(self, command: str) -> list[str]:
        return ["bash", "-eo", "pipefail", "-c", "\n".join([*self.prelude, command])]

    def start_server(self, command: str, ready_pattern: str) -> str:
        """Starts a server, and returns the first group of `ready_pattern` in its output."""
        log = self.directory / f"server-{len(self.servers)}.log"
        with log.open("w") as output:
            server = subprocess.Popen(
                self.make_shell_command(f"exec {command}"),
                stdout=output,
                stderr=output,
                cwd=self.directory,
                env=self.environment,
            )
        self.servers.append((server, log))
        self.cleanup.callback(server.wait)
        self.cleanup.callback(server.terminate)
        with suppress(AssertionError):  # a timeout is reported below, with the log
            wait_until(
                lambda: server.poll() is not None or re.search(ready_pattern, log.read_text()),
                TIMEOUT_S,
            )
        if not (match := re.search(ready_pattern, log.read_text())):
            raise CheckFailure(f"{command} did not start:\n{log.read_text()}")
        return match[1]

    def stop_servers(self) -> None:
        for server, log in reversed(self.servers):
            if server.poll() is not None:
                raise CheckFailure(f"a server exited early:\n{log.read_text()}")
            server.terminate()
            server.wait(TIMEOUT_S)

    @cached_property
    def redis_socket(self) -> Path:
        path = self.directory / "redis.sock"
        self.start_server(
            f"redis-server --port 0 --save '' --unixsocket {path}", "(?i)(ready to accept)"
        )
        return path

    def map_port(self, documented_port: str) -> str:
        """Returns the actual port for `documented_port`. Starts an admin or Nacos server lazily."""
        if documented_port not in self.ports and documented_port == ADMIN_PORT:
            shutil.copy(self.directory / "rules.yaml", self.directory / "live.yaml")
            self.ports[documented_port] = self.start_server(
                f"{get_built_program('examples/http-service')} live.yaml 0 0",
                r"console at http://127\.0\.0\.1:(\d+)/",
            )
        if documented_port not in self.ports and documented_port == NACOS_PORT:
            script = f"{ROOT}/tests/datasource/fake_nacos_server.py"
            fake_nacos = shlex.join([sys.executable, script])
            self.ports[documented_port] = self.start_server(
                f"{fake_nacos} 0 --password {SECRET}", LISTENING
            )
        if documented_port not in self.ports:
            raise CheckFailure(f"no test server replaces port {documented_port}")
        return self.ports[documented_port]

    def localize_command(self, command: str) -> str:
        """Returns `command` with this scenario's servers, files and secrets substituted."""
        command = re.sub(r"=(\.\.\.|…)", f"={SECRET}", command)
        command = command.replace("0.0.0.0", "127.0.0.1")
        command = command.replace("/dev/shm/", "./")
        command = command.replace("/etc/ratelimit", "examples/envoy/rules.yaml")
        command = re.sub(r"redis://cache\b", lambda _: f"unix://{self.redis_socket}", command)
        if external_address := EXTERNAL_ADDRESS.search(command):
            raise CheckFailure(f"no test server replaces {external_address[0]}")
        return LOOPBACK_ADDRESS.sub(lambda match: f"{match[1]}:{self.map_port(match[2])}", command)

    def run_command(self, original_command: str) -> "subprocess.CompletedProcess[str]":
        """Runs a command. A server keeps running in the background, and its output is omitted."""
        if re.search(r"sentinelctl (?!check|replay)", original_command):
            url = f"http://127.0.0.1:{self.map_port(ADMIN_PORT)}"
            self.environment["SENTINEL_ADMIN_URL"] = url
        command = self.localize_command(original_command)
        if match := EXAMPLE_SERVER.fullmatch(command):
            get_built_program(command.split()[0].removeprefix("build/"))
            self.ports[match[2]] = self.start_server(f"{match[1]}0", LISTENING)
        elif match := RLS_SERVER.fullmatch(command):
            get_built_program("bin/sentinel-rls")
            self.ports[ADMIN_PORT] = self.start_server(
                f"{match[1]} --grpc-port 0 --admin-port 0", r"admin on \S+ port (\d+)\n(?s:.*)ready"
            )
        elif command.startswith("export "):
            self.prelude.append(command)
        elif not ALLOWED_COMMAND.fullmatch(command):
            raise CheckFailure(f"the command does not match ALLOWED_COMMAND: {original_command}")
        else:
            return subprocess.run(
                self.make_shell_command(command),
                stdin=subprocess.DEVNULL,
                check=False,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                cwd=self.directory,
                env=self.environment,
                timeout=TIMEOUT_S,
            )
        return subprocess.CompletedProcess(command, 0, "")


@contextmanager
def create_scenario() -> Iterator[Scenario]:
    with tempfile.TemporaryDirectory() as directory, ExitStack() as cleanup:
        scenario = Scenario(Path(directory), cleanup)
        yield scenario
        scenario.stop_servers()
