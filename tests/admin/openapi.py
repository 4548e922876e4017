"""Calls every operation of the OpenAPI description, and validates each body against it."""
import json
import pathlib

import jsonschema
from sample_service import TOKEN, run_sample_service, send_request

from support.runner import run_tests
from support.wait import wait_until

RULES = {
    "flow": {"resource": "a", "count": 1.5, "clusterMode": True},
    "degrade": {"resource": "a", "grade": 2, "count": 3, "timeWindow": 1},
    "system": {"qps": 1e6},
    "authority": {"resource": "a", "limitApp": "web"},
    "param": {"resource": "a", "paramIdx": -1, "count": 1,
              "paramFlowItemList": [{"object": "42", "classType": "long", "count": 2}]},
}


class Client:
    def __init__(self, url):
        self.url = url + "api/v1"
        self.served_description = json.loads(send_request("GET", self.url + "/openapi.json").text)
        self.shipped_description = json.loads(pathlib.Path("src/admin/openapi.json").read_text())
        self.called_operations = set()

    def validate_value(self, value, schema):
        for description in self.served_description, self.shipped_description:
            full_schema = {**schema, "components": description["components"]}
            jsonschema.Draft202012Validator(full_schema).validate(value)

    def __call__(self, method, path, body=None, status=200, query="", token=TOKEN, **segments):
        operation = self.shipped_description["paths"][path][method]
        url = self.url + path.format(**segments) + query
        actual_status, text, _ = send_request(method.upper(), url, body, token)
        assert actual_status == status, (method, path, actual_status, text)
        response = self.shipped_description["components"]["responses"]["Error"]
        if status < 400:
            response = operation["responses"][str(status)]
            self.called_operations.add((method, path))
            if body is not None:
                content = operation["requestBody"]["content"]
                self.validate_value(body, content["application/json"]["schema"])
        if "content" not in response:
            assert text == ""
            return None
        self.validate_value(json.loads(text), response["content"]["application/json"]["schema"])
        return json.loads(text)


def test_rules_of_each_kind_match_their_own_schema(api):
    for kind, rule in RULES.items():
        added = api("post", "/rules/{kind}", rule, 201, kind=kind)
        schema = api.served_description["components"]["schemas"][f"{kind.title()}Rule"]
        api.validate_value(added, schema)
        service_fields = api.shipped_description["components"]["schemas"]["Rule"]["properties"]
        assert set(added) <= {*schema["properties"], *service_fields}

        rule_path = {"kind": kind, "id": added["id"]}
        assert api("get", "/rules/{kind}/{id}", **rule_path) == added
        api("put", "/rules/{kind}/{id}", {**added, "shadow": True}, **rule_path)
        api("put", "/rules/{kind}/{id}", added, 409, **rule_path)
        api("put", "/rules/{kind}", api("get", "/rules/{kind}", kind=kind), kind=kind)
        api("delete", "/rules/{kind}/{id}", status=204, **rule_path)


def test_replacing_several_kinds_matches_the_schema(api):
    revision = api("get", "/rules")["revision"]
    api("put", "/rules", {"revision": revision, "system": [RULES["system"]], "authority": []})
    api("put", "/rules", {"revision": revision, "system": []}, 409)


def test_read_operations_match_their_schemas(api):
    wait_until(lambda: api("get", "/blocks")["blocks"])
    for path in "rules", "resources", "tree", "breakers", "switches":
        assert api("get", f"/{path}")["total"] > 0
    for path in "openapi.json", "status", "history", "sources":
        api("get", f"/{path}")
    cart = api("get", "/resource", query="?name=GET%20/cart")
    assert cart["origins"] and cart["hotValues"]


def test_control_operations_match_their_schemas(api):
    api("post", "/breakers/force", {"resource": "payments", "state": "open"})
    api("post", "/breakers/release", {"resource": "payments", "index": 0})
    api("put", "/switches/{key}", {"position": "off"}, key="checkout")
    api("put", "/enabled", {"enabled": True})


def test_errors_match_their_schema(api):
    api("post", "/rules/{kind}", {"count": -1}, 400, kind="flow")
    api("put", "/enabled", {"enabled": False}, 401, token="wrong")
    api("get", "/resource", status=404, query="?name=nothing")


def test_every_operation_was_called(api):
    paths = api.shipped_description["paths"]
    assert api.called_operations == {(method, path) for path, item in paths.items()
                                     for method in item if method != "parameters"}


with run_sample_service(3) as (url, _):
    run_tests(globals(), Client(url))
