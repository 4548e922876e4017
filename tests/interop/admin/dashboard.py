"""Runs Sentinel's own dashboard, from $SENTINEL_DASHBOARD_JAR, against the example service."""

import contextlib
import json
import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import urllib.parse
import urllib.request

from sample_service import TOKEN, send_request

from support import BUILD
from support.network import reserve_port
from support.runner import run_tests
from support.wait import wait_until

JAR = os.environ.get("SENTINEL_DASHBOARD_JAR")
SERVICE = BUILD / "examples/http-service"
NEW_NAME = "新 a+b%41&c"


class Deployment:
    """The dashboard and the service. Calling it sends a request as the dashboard's pages do."""

    def __init__(self, stack, directory):
        self.rules_path = pathlib.Path(directory, "rules.yaml")
        shutil.copy("tests/admin/dashboard/rules.yaml", self.rules_path)
        self.dashboard_port, self.http_port, self.admin_port = (reserve_port() for _ in range(3))
        self.machine = {"app": SERVICE.name, "ip": "127.0.0.1", "port": self.admin_port}
        self.opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        # An invalid port number prevents the dashboard from opening a command port of its own,
        # which it would do on every interface.
        dashboard = stack.enter_context(
            subprocess.Popen(
                [
                    shutil.which("java"),
                    f"-Duser.home={directory}",
                    "-Dcsp.sentinel.api.port=70000",
                    "-Dserver.address=127.0.0.1",
                    f"-Dserver.port={self.dashboard_port}",
                    "-jar",
                    JAR,
                ],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
        )
        stack.callback(dashboard.kill)
        wait_until(self.log_in, 300)
        self.start_service()
        stack.callback(self.stop_service)

    def log_in(self):
        with contextlib.suppress(OSError):
            return self.send_dashboard_request(
                "POST", "auth/login", username="sentinel", password="sentinel"
            )

    def start_service(self):
        settings = {
            "SENTINEL_DASHBOARD": f"127.0.0.1:{self.dashboard_port}",
            "SENTINEL_ADMIN_TOKEN": TOKEN,
        }
        self.service = subprocess.Popen(
            [SERVICE, self.rules_path, str(self.http_port), str(self.admin_port)],
            env={**os.environ, **settings},
            stdout=subprocess.PIPE,
        )
        self.service.stdout.readline()

    def stop_service(self):
        self.service.terminate()
        self.service.communicate()

    def send_dashboard_request(self, method, path, body=None, **query):
        query = urllib.parse.urlencode({**self.machine, **query})
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.dashboard_port}/{path}?{query}",
            None if body is None else json.dumps({**self.machine, **body}).encode(),
            {"Content-Type": "application/json"},
            method=method,
        )
        with self.opener.open(request, timeout=60) as reply:
            return json.load(reply)

    def __call__(self, *arguments, **query):
        reply = self.send_dashboard_request(*arguments, **query)
        assert reply["success"], reply
        return reply["data"]

    def send_rest_request(self, method, path, body=None):
        url = f"http://127.0.0.1:{self.admin_port}/api/v1/{path}"
        return json.loads(send_request(method, url, body).text)

    def assert_change(self, kind, change, get_expected):
        """Asserts that after `change` and a restart, the rules are get_expected(before, after)."""

        def list_rules():
            return [
                {key: value for key, value in rule.items() if key != "revision"}
                for rule in self.send_rest_request("GET", f"rules/{kind}")["rules"]
            ]

        before = list_rules()
        change()
        self.stop_service()
        self.start_service()
        after = list_rules()
        assert after == get_expected(before, after), (before, after)

    def assert_edit(self, kind, change, index, **fields):
        self.assert_change(
            kind,
            change,
            lambda before, _: [
                {**rule, **fields} if i == index else rule for i, rule in enumerate(before)
            ],
        )

    def assert_add(self, kind, change, **fields):
        self.assert_change(kind, change, lambda before, after: [*before, {**after[-1], **fields}])

    def assert_delete_last(self, kind, change):
        self.assert_change(kind, change, lambda before, _: before[:-1])


def test_service_appears(deployment):
    machines = wait_until(lambda: deployment("GET", f"app/{SERVICE.name}/machines.json"))
    assert [(machine["port"], machine["healthy"]) for machine in machines] == [
        (deployment.admin_port, True)
    ]


def test_charts_update_and_the_tree_is_drawn(deployment):
    def has_three_seconds_with_blocks():
        for _ in range(10):
            send_request("GET", f"http://127.0.0.1:{deployment.http_port}/orders")
        chart = deployment("GET", "metric/queryByAppAndResource.json", identity="orders") or []
        return sum(point["blockQps"] > 0 and point["passQps"] > 0 for point in chart) >= 3

    wait_until(has_three_seconds_with_blocks, 120)
    for kind in "root", "cluster":
        nodes = deployment("GET", "resource/machineResource.json", type=kind)
        assert any(node["resource"] == "orders" and node["oneMinuteBlock"] for node in nodes)


def test_flow_rules_are_edited(deployment):
    def save_rule(index):
        deployment(
            "PUT", "v1/flow/save.json", id=deployment("GET", "v1/flow/rules")[index]["id"], count=7
        )

    for index in 0, 1, 2, 4:
        deployment.assert_edit("flow", lambda: save_rule(index), index, count=7)
    deployment.assert_edit(
        "flow",
        lambda: save_rule(3),
        3,
        tokenBucket={"maxTokens": 50, "tokensPerFill": 7, "fillInterval": "1s"},
    )

    new_rule = {
        "resource": NEW_NAME,
        "count": 3,
        "grade": 1,
        "strategy": 0,
        "controlBehavior": 0,
        "limitApp": "default",
        "clusterMode": False,
        "clusterConfig": {"thresholdType": 0},
    }
    deployment("GET", "v1/flow/rules")
    deployment.assert_add(
        "flow", lambda: deployment("POST", "v1/flow/rule", new_rule), resource=NEW_NAME, count=3
    )
    last_id = deployment("GET", "v1/flow/rules")[-1]["id"]
    deployment.assert_delete_last(
        "flow", lambda: deployment("DELETE", "v1/flow/delete.json", id=last_id)
    )


def test_degrade_rules_are_edited(deployment):
    row = deployment("GET", "degrade/rules.json")[0]
    deployment.assert_edit(
        "degrade",
        lambda: deployment("PUT", f"degrade/rule/{row['id']}", {**row, "count": 0.25}),
        0,
        count=0.25,
    )
    new_rule = {
        "resource": NEW_NAME,
        "limitApp": "default",
        "grade": 0,
        "count": 200,
        "timeWindow": 5,
        "minRequestAmount": 5,
        "slowRatioThreshold": 0.6,
        "statIntervalMs": 1000,
    }
    deployment("GET", "degrade/rules.json")
    deployment.assert_add(
        "degrade", lambda: deployment("POST", "degrade/rule", new_rule), slowRatioThreshold=0.6
    )
    last_id = deployment("GET", "degrade/rules.json")[-1]["id"]
    deployment.assert_delete_last(
        "degrade", lambda: deployment("DELETE", f"degrade/rule/{last_id}")
    )


def test_system_rules_are_edited(deployment):
    row = deployment("GET", "system/rules.json")[0]
    deployment.assert_edit(
        "system", lambda: deployment("GET", "system/save.json", id=row["id"], qps=400), 0, qps=400
    )
    deployment("GET", "system/rules.json")
    deployment.assert_add(
        "system", lambda: deployment("GET", "system/new.json", avgRt=900), avgRt=900
    )
    last_id = deployment("GET", "system/rules.json")[-1]["id"]
    deployment.assert_delete_last(
        "system", lambda: deployment("GET", "system/delete.json", id=last_id)
    )


def assert_nested_rule_edits(deployment, kind, path, change, new_rule):
    row = deployment("GET", f"{path}/rules")[0]
    body = {**row, "rule": {**row["rule"], **change}}
    deployment.assert_edit(
        kind, lambda: deployment("PUT", f"{path}/rule/{row['id']}", body), 0, **change
    )
    deployment("GET", f"{path}/rules")
    deployment.assert_add(
        kind, lambda: deployment("POST", f"{path}/rule", {"rule": new_rule}), resource=NEW_NAME
    )
    last_id = deployment("GET", f"{path}/rules")[-1]["id"]
    deployment.assert_delete_last(kind, lambda: deployment("DELETE", f"{path}/rule/{last_id}"))


def test_authority_rules_are_edited(deployment):
    assert_nested_rule_edits(
        deployment,
        "authority",
        "authority",
        {"limitApp": "ops,dev"},
        {"resource": NEW_NAME, "limitApp": "bot", "strategy": 1},
    )


def test_param_rules_are_edited(deployment):
    assert_nested_rule_edits(
        deployment,
        "param",
        "paramFlow",
        {"count": 2000},
        {
            "resource": NEW_NAME,
            "paramIdx": 1,
            "grade": 1,
            "count": 5,
            "limitApp": "default",
            "controlBehavior": 0,
            "durationInSec": 1,
            "burstCount": 0,
            "maxQueueingTimeMs": 0,
            "paramFlowItemList": [{"object": "42", "classType": "long", "count": 9}],
            "clusterMode": False,
            "clusterConfig": {"thresholdType": 0, "fallbackToLocalWhenFail": True},
        },
    )


def test_edit_on_a_stale_page_is_rejected_with_a_reason(deployment):
    row = deployment("GET", "v1/flow/rules")[0]
    deployment.send_rest_request("POST", "rules/flow", {"resource": "newer", "count": 1})
    reply = deployment.send_dashboard_request("PUT", "v1/flow/save.json", id=row["id"], count=9)
    assert not reply["success"] and "stale" in reply["msg"] and '"newer"' in reply["msg"]


if not JAR:
    print("ok dashboard # SKIP set SENTINEL_DASHBOARD_JAR to the jar of Sentinel's dashboard")
    sys.exit()
with tempfile.TemporaryDirectory() as temp_directory, contextlib.ExitStack() as exit_stack:
    run_tests(globals(), Deployment(exit_stack, temp_directory))
