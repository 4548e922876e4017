"""Child processes, and their use of CPU and memory."""

import os
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from support.files import create_temp_directory
from support.runner import add_cleanup
from support.wait import wait_until


def make_environment(variables: Mapping[str, object]) -> dict[str, str]:
    """Returns `variables` with the inherited PATH and sanitizer options, and nothing else."""
    inherited = {name: value for name, value in os.environ.items()
                 if name == "PATH" or name.endswith("SAN_OPTIONS")}
    return inherited | {name: str(value) for name, value in variables.items()}


class Process:
    """A program with its output in a log file. It is stopped when the cleanup scope ends."""

    def __init__(self, command: Iterable[object], variables: Mapping[str, object] | None = None,
                 working_directory: Path | None = None) -> None:
        self.log_path = create_temp_directory() / "log"
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log,
                                            env=make_environment(variables or {}),
                                            cwd=working_directory)
        add_cleanup(self.stop)

    def read_log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition: Callable[[], object]) -> None:
        """Waits for `condition`, but fails at once, with the log, if the program exits first."""
        def check_condition() -> object:
            has_exited = self.process.poll() is not None
            result = condition()
            assert result or not has_exited, self.read_log()
            return result
        wait_until(check_condition)

    def wait_for_log(self, text: str, min_count: int = 1) -> None:
        self.wait_until(lambda: self.read_log().count(text) >= min_count)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def read_cpu_seconds(pid: int) -> float:
    """Returns the user and system time that the running process `pid` has used."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def read_memory_kib(pid: int, field: str) -> int:
    """Returns a `field` of /proc/PID/status, such as VmRSS or VmHWM."""
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0])
