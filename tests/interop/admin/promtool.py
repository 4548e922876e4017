"""Runs Prometheus's linter on /metrics, which includes a resource name that needs escaping."""
import subprocess
import sys

from sample_service import run_sample_service, send_request

from support.wait import wait_until

with run_sample_service(100) as (url, _):
    wait_until(lambda: 'reason="flow"' in send_request("GET", url + "metrics").text)
    metrics = send_request("GET", url + "metrics").text

assert "onerror" in metrics
series = [line.rsplit(" ", 1)[0] for line in metrics.split("\n") if line and line[0] != "#"]
assert len(series) == len(set(series))
subprocess.run([sys.argv[1], "check", "metrics"], input=metrics.encode(), check=True)
print("ok metrics_pass_promtool")
