"""Runs the sample service, and sends requests to its admin port."""
import contextlib
import json
import pathlib
import subprocess
import tempfile

from support import BUILD
from support.network import send_http_request

PROGRAM = BUILD / "tests/admin-sample-service"
TOKEN = "s3cret"
RULES = """
flow:
  - {resource: GET /search, count: 250}
  - {resource: GET /checkout, count: 600, statIntervalMs: 60000, runtimeKey: checkout}
  - {resource: inventory, tokenBucket: {maxTokens: 500, tokensPerFill: 200, fillInterval: 1s}}
degrade:
  - {resource: payments, grade: errorRatio, count: 0.9, timeWindow: 5}
param:
  - {resource: GET /cart, paramIdx: 0, count: 40, paramFlowItemList: [{object: bo, count: 90}]}
"""


@contextlib.contextmanager
def run_sample_service(extra_resource_count):
    """Yields the URL of the admin port, and the path of the rule file."""
    with tempfile.TemporaryDirectory() as directory:
        rules_path = pathlib.Path(directory, "rules.yaml")
        rules_path.write_text(RULES)
        with subprocess.Popen([PROGRAM, rules_path, str(extra_resource_count)], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield process.stdout.readline().strip(), rules_path
        assert process.returncode == 0


def send_request(method, url, body=None, token=TOKEN):
    """Sends `body` as JSON with the bearer `token`, and returns the HttpResponse."""
    text = None if body is None else json.dumps(body)
    return send_http_request(url, text, {"Authorization": f"Bearer {token}"}, method)
