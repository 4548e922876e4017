"""Measures the CPU time and memory that a program uses to reject an input."""

import os
import re
import subprocess
from typing import NamedTuple

from support import HAS_SANITIZER
from support.files import create_temp_directory
from support.process import read_cpu_seconds, read_memory_kib

MAX_PEAK_MB = 256
EVERY_CASE = "EVERY_CASE" in os.environ


class Measurement(NamedTuple):
    output: str
    cpu_s: float
    peak_mb: float


def measure_command(*command, expected_status=0):
    """Runs `command` under time(1), so that its peak memory excludes that of this process."""
    report = create_temp_directory() / "cost"
    result = subprocess.run(
        ["time", "-q", "-f", "%U %S %M", "-o", report, *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    assert result.returncode == expected_status, result.stdout[-2000:]
    user_s, system_s, peak_kib = map(float, report.read_text().split())
    return Measurement(result.stdout, user_s + system_s, peak_kib * 1024 / 1e6)


def measure_request(pid, send_request):
    """Calls `send_request`, and measures the running server `pid`."""
    start_cpu_s = read_cpu_seconds(pid)
    output = str(send_request())
    peak_kib = read_memory_kib(pid, "VmHWM")
    return Measurement(output, read_cpu_seconds(pid) - start_cpu_s, peak_kib * 1024 / 1e6)


def check_cases(cases):
    """Prints each (name, measurement, error_pattern) of `cases`, then fails if any has failed."""
    failures = []
    for name, measurement, error_pattern in cases:
        notes = []
        if not re.search(error_pattern, measurement.output):
            notes.append(f"unexpected output {measurement.output[:300]!r}")
        if measurement.peak_mb > MAX_PEAK_MB and not HAS_SANITIZER:
            notes.append(f"over {MAX_PEAK_MB} MB")
        failures += [f"{name}: {note}" for note in notes]
        if measurement.cpu_s >= 1:
            notes.append("slow")
        print(
            f"{measurement.cpu_s:6.2f} s {measurement.peak_mb:5.0f} MB  {name}",
            *notes,
            sep="; ",
            flush=True,
        )
    assert not failures, "\n".join(failures)
