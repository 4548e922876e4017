"""bench.py [SECONDS] [WORD]: decisions per CPU-second and latency, for servers that match WORD.

A server and its Redis share one core, and the load has another.
"""

import os
import re
import statistics
import subprocess
import sys
import time

from rls.harness import V3_METHOD, Redis, Server
from rls.peers import LIMITADOR, RATELIMIT, Limitador, Ratelimit
from support import BUILD
from support.files import create_temp_directory, write_text_file
from support.network import is_port_listening, reserve_port
from support.process import Process, read_cpu_seconds, read_memory_kib
from support.runner import cleanup_scope

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 3
WORD = sys.argv[2] if len(sys.argv) > 2 else ""
CORES = sorted(os.sched_getaffinity(0))
PINNED = ["taskset", "-c", CORES[0]]
RULES = (
    "domain: bench\n"
    "descriptors: [{key: user, rate_limit: {unit: day, requests_per_unit: 2000000000}}]\n"
)
LIMITS = (
    "- {namespace: bench, max_value: 2000000000, seconds: 86400, conditions: [],\n"
    '   variables: ["descriptors[0].user"]}\n'
)


def start_pinned_redis():
    redis = Redis()
    os.sched_setaffinity(redis.process.pid, CORES[:1])
    return redis


def start_nghttpd():
    directory, port = create_temp_directory(), reserve_port()
    write_text_file(directory / V3_METHOD[1:], "\0\0\0\0\2\x08\1")
    server = Process([*PINNED, "nghttpd", "--no-tls", "-a", "127.0.0.1", "-d", directory, port])
    server.wait_until(lambda: is_port_listening(port))
    server.ports = {"gRPC": port}
    return [server]


def start_in_memory():
    return [Server(RULES, launcher=PINNED)]


def start_on_redis():
    redis = start_pinned_redis()
    return [Server(RULES, "--redis", redis.url, "--redis-timeout", "10s", launcher=PINNED), redis]


def start_ratelimit():
    redis = start_pinned_redis()
    return [Ratelimit({"bench.yaml": RULES}, redis, PINNED), redis]


SERVERS = [
    ("nghttpd", "GET", start_nghttpd, True),
    ("sentinel-rls", "POST", start_in_memory, True),
    ("Limitador", "POST", lambda: [Limitador(LIMITS, PINNED)], LIMITADOR),
    ("sentinel-rls, Redis", "POST", start_on_redis, True),
    ("ratelimit, Redis", "POST", start_ratelimit, RATELIMIT),
]


def sum_cpu_seconds(processes):
    return sum(read_cpu_seconds(each.process.pid) for each in processes)


def read_resident_mb(server):
    return read_memory_kib(server.process.pid, "VmRSS") * 1024 / 1e6


def run_load(server, method, key_count, seconds, rate=0):
    command = [
        "taskset",
        "-c",
        CORES[-1],
        BUILD / "tests/rls/load",
        server.ports["gRPC"],
        method,
        key_count,
        seconds,
        rate,
    ]
    return map(float, subprocess.check_output([str(word) for word in command]).split())


def measure_server(name, method, start, key_count):
    processes = start()
    server = processes[0]
    time.sleep(0.3)
    idle_mb = read_resident_mb(server)
    run_load(server, method, key_count, SECONDS / 3)
    before = sum_cpu_seconds(processes)
    calls, seconds, _, _ = run_load(server, method, key_count, SECONDS)
    per_cpu = calls / (sum_cpu_seconds(processes) - before)
    # The load needs its whole core, so any other process skews a round. Use the median.
    rounds = [
        list(run_load(server, method, key_count, SECONDS / 7, calls / seconds / 2))
        for _ in range(7)
    ]
    _, _, p50, p99 = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{name:22}{key_count:8}{per_cpu:14,.0f}{calls / seconds:12,.0f}{p50:8.0f}{p99:8.0f}"
        f"{idle_mb:9.1f}{read_resident_mb(server):10.1f}",
        flush=True,
    )


def main():
    print(
        f"{'':22}{'keys':>8}{'per CPU-s':>14}{'peak per s':>12}{'p50 us':>8}{'p99 us':>8}"
        f"{'idle MB':>9}{'after MB':>10}"
    )
    for name, method, start, is_available in SERVERS:
        if not is_available:
            print(f"{name:22} not run: set {name.split(',')[0].upper()} to its program")
        for key_count in (1, 100000) if method == "POST" else (1,):
            if is_available and re.search(WORD, name):
                with cleanup_scope():
                    measure_server(name, method, start, key_count)


main()
