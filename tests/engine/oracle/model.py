"""A slow, single-threaded model of the rules, which replays a trace as sentinelctl does."""

import heapq
import ipaddress
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from limiters import (
    BUCKET_NS,
    MS,
    SECOND,
    Breaker,
    Grant,
    Node,
    Pacer,
    Rule,
    TokenBucket,
    BurstBucket,
    WarmUp,
    Window,
)
from reference_rules import Document, ResolvedRule, RuleSet, get_algorithm

type Line = dict[str, Any]
type RuleResults = Iterator[tuple[Rule, Grant | None]]

START_NS = 24 * 3600 * SECOND
DIRECT, RELATE, CHAIN = range(3)


@dataclass(eq=False)
class Call:
    resource: str
    origin: str = ""
    entrance: str = ""
    count: int = 1
    inbound: bool = False
    prioritized: bool = False
    args: list[str] = field(default_factory=list)
    rt: int = 0
    error: bool = False
    wait_ms: int = 0
    concurrency_nodes: list[Node] = field(default_factory=list)
    # The windows of shadow rules that would have blocked the call, and so do not count it.
    exceeded_windows: list[Window] = field(default_factory=list)

    def get_node_keys(self) -> list[Hashable]:
        """Returns the keys of the nodes in which the call is counted."""
        keys: list[Hashable] = [
            (self.resource,),
            (self.resource, "origin", self.origin),
            (self.resource, "entrance", self.entrance),
        ]
        return keys + ["inbound"] * self.inbound


def is_listed(origin: str, names: str) -> bool:
    def is_in_range(name: str) -> bool:
        try:
            return "/" in name and ipaddress.ip_address(origin) in ipaddress.ip_network(name)
        except ValueError:
            return False

    return bool(origin) and any(
        name.strip() == origin or is_in_range(name.strip()) for name in names.split(",")
    )


def grant_if(condition: bool) -> Grant | None:
    return Grant() if condition else None


class Model:
    def __init__(self, resources: set[str], origins: set[str]) -> None:
        self.resources = resources
        self.origins = origins
        self.now = START_NS
        self.rule_set = RuleSet()
        self.nodes: defaultdict[Hashable, Node] = defaultdict(Node)
        self.system_metrics = {"load": -1.0, "cpu": -1.0}
        self.inbound_exits = Window()
        self.inbound_response = Window()
        self.min_response_ns: dict[int, int] = {}

    def load(self, document: Document) -> None:
        self.rule_set.load(document)
        for resource, resolved in self.list_flow_rules():
            if "tokenBucket" in resolved.rule:
                for bucket in resolved.states.values():
                    bucket.reconfigure(self.now, resolved.rule["tokenBucket"])
            elif self.has_own_window(resolved.rule) and not resolved.states:
                self.initialize_window(resolved, resource)

    def list_flow_rules(self) -> list[tuple[str, ResolvedRule]]:
        return [
            (resource, resolved)
            for resource in self.resources
            for resolved in self.rule_set.get_rules("flow", resource)
        ]

    def initialize_window(self, resolved: ResolvedRule, resource: str) -> None:
        """Copies the last two buckets into a new window, each at its latest possible time."""
        for node_key in {
            self.get_node_key(resolved.rule, resource, origin) for origin in self.origins
        }:
            for time in self.now - self.now % BUCKET_NS - 1, self.now:
                resolved.get_state(Window, node_key).add(
                    time, self.nodes[node_key].window.permits[time // BUCKET_NS]
                )

    def check_authority(self, call: Call) -> RuleResults:
        rules = [resolved.rule for resolved in self.rule_set.get_rules("authority", call.resource)]
        allowed = any(
            is_listed(call.origin, rule["limitApp"])
            for rule in rules
            if rule.get("strategy", 0) == 0 and not rule.get("shadow")
        )
        for rule in rules:
            denies = rule.get("strategy", 0) == 1
            yield (
                rule,
                grant_if(not is_listed(call.origin, rule["limitApp"]) if denies else allowed),
            )

    def estimate_capacity(self) -> float:
        buckets = [self.now // BUCKET_NS, self.now // BUCKET_NS - 1]
        exits = max(self.inbound_exits.permits[bucket] for bucket in buckets)
        min_response = min(self.min_response_ns.get(bucket, 5000 * MS) for bucket in buckets)
        return 2 * max(1, exits) * max(1, min_response // MS) / 1000

    def check_system(self, call: Call) -> RuleResults:
        if not call.inbound:
            return
        node = self.nodes["inbound"]
        for rule in self.rule_set.document.get("system", []):
            limits = {name: limit for name, limit in rule.items() if limit >= 0}
            if "qps" in limits:
                yield rule, node.window.evaluate(self.now, call.count, limits["qps"])
            if "maxThread" in limits:
                yield rule, grant_if(node.in_flight < limits["maxThread"])
            if "avgRt" in limits:
                max_total_ns = limits["avgRt"] * MS * self.inbound_exits.get_sum(self.now)
                yield rule, grant_if(self.inbound_response.get_sum(self.now) <= max_total_ns)
            if "highestSystemLoad" in limits:
                yield (
                    rule,
                    grant_if(
                        self.system_metrics["load"] <= limits["highestSystemLoad"]
                        or node.in_flight <= max(1, self.estimate_capacity())
                    ),
                )
            if "highestCpuUsage" in limits:
                yield rule, grant_if(self.system_metrics["cpu"] <= limits["highestCpuUsage"])

    def evaluate_param_rule(self, resolved: ResolvedRule, call: Call, value: str) -> Grant | None:
        rule = resolved.rule
        items = {item["object"]: item for item in rule.get("paramFlowItemList", [])}
        count = items.get(value, rule)["count"]
        duration = rule.get("durationInSec", 1) * SECOND
        match get_algorithm("param", {**rule, "count": count}):
            case "concurrency":
                node = resolved.get_state(Node, value)
                fits_limit = node.in_flight + 1 <= count
                return Grant(lambda: call.concurrency_nodes.append(node)) if fits_limit else None
            case "pacing":
                return resolved.get_state(Pacer, value).evaluate(
                    self.now, call.count, count, duration, rule.get("maxQueueingTimeMs", 0)
                )
            case "fractional":
                return resolved.get_state(Pacer, value).evaluate(
                    self.now, call.count, count, rule["statIntervalMs"] * MS, 0
                )
            case "reject":
                window = resolved.get_state(Window, value)
                fits = window.evaluate(self.now, call.count, count)
                return fits and Grant(lambda: window.add(self.now, call.count))
        return resolved.get_state(BurstBucket, value).evaluate(
            self.now, call.count, int(count), rule.get("burstCount", 0), duration
        )

    def check_param(self, call: Call) -> RuleResults:
        for resolved in self.rule_set.get_rules("param", call.resource):
            if -len(call.args) <= resolved.rule["paramIdx"] < len(call.args):
                yield (
                    resolved.rule,
                    self.evaluate_param_rule(resolved, call, call.args[resolved.rule["paramIdx"]]),
                )

    @staticmethod
    def get_node_key(rule: Rule, resource: str, origin: str) -> Hashable:
        """Returns the key of the node that a flow rule reads."""
        if rule.get("strategy", DIRECT) == RELATE:
            return (rule["refResource"],)
        if rule.get("strategy", DIRECT) == CHAIN:
            return resource, "entrance", rule["refResource"]
        limit_app = rule.get("limitApp", "default")
        if limit_app == "default":
            return (resource,)
        return resource, "origin", origin if limit_app == "other" else limit_app

    def evaluate_flow_rule(self, resolved: ResolvedRule, call: Call) -> Grant | None:
        rule, now, n = resolved.rule, self.now, call.count
        node_key = self.get_node_key(rule, call.resource, call.origin)
        node = self.nodes[node_key]
        key = call.origin if rule.get("limitApp") == "other" else None
        kind = get_algorithm("flow", rule)
        if kind == "bucket":
            return resolved.get_state(TokenBucket, key).evaluate(now, n, rule["tokenBucket"])

        count = rule["count"]
        if kind.startswith("warm-up"):
            count = resolved.get_state(WarmUp, key).compute_rate(now, rule, node)
        match kind:
            case "concurrency":
                return grant_if(node.in_flight + n <= count)
            case "pacing" | "warm-up pacing":
                return resolved.get_state(Pacer, key).evaluate(
                    now, n, count, SECOND, rule.get("maxQueueingTimeMs", 500)
                )
            case "fractional":
                return resolved.get_state(Pacer, key).evaluate(
                    now, n, count, rule.get("statIntervalMs", 1000) * MS, 0
                )
            case "warm-up":
                return node.window.evaluate(now, n, count)
        if not self.has_own_window(rule):
            return node.window.evaluate(now, n, count, call.prioritized and not rule.get("shadow"))
        window = resolved.get_state(Window, node_key)
        grant = window.evaluate(now, n, count, call.prioritized)
        if not grant:
            call.exceeded_windows.append(window)
        return grant

    @staticmethod
    def has_own_window(rule: Rule) -> bool:
        return (
            get_algorithm("flow", rule) == "reject"
            and Window.from_rule(rule).get_layout() != Window().get_layout()
        )

    def record_pass(self, call: Call, occupied_windows: list[Window]) -> None:
        """Counts a passed call in each window and node that it belongs to."""
        for resource, resolved in self.list_flow_rules():
            node_key = self.get_node_key(resolved.rule, resource, call.origin)
            window = (
                resolved.get_state(Window, node_key) if self.has_own_window(resolved.rule) else None
            )
            if window and node_key in call.get_node_keys() and window not in call.exceeded_windows:
                window.add(self.now, call.count, window in occupied_windows)
        nodes = [self.nodes[node_key] for node_key in call.get_node_keys()]
        is_occupied = any(node.window in occupied_windows for node in nodes)
        for node in nodes:
            node.window.add(self.now, call.count, is_occupied)
        call.concurrency_nodes += nodes
        for node in call.concurrency_nodes:
            node.in_flight += 1

    def check_flow(self, call: Call) -> RuleResults:
        resolved_rules = self.rule_set.get_rules("flow", call.resource)
        named = {
            resolved.rule.get("limitApp")
            for resolved in resolved_rules
            if not resolved.rule.get("shadow")
        }
        for resolved in sorted(
            resolved_rules, key=lambda resolved: "limitApp" not in resolved.rule
        ):
            limit_app = resolved.rule.get("limitApp", "default")
            is_other = limit_app == "other" and call.origin not in named
            if limit_app not in ("default", call.origin) and not is_other:
                continue
            if (
                resolved.rule.get("strategy") != CHAIN
                or resolved.rule["refResource"] == call.entrance
            ):
                yield resolved.rule, self.evaluate_flow_rule(resolved, call)

    def check_degrade(self, call: Call) -> RuleResults:
        for resolved in self.rule_set.get_rules("degrade", call.resource):
            yield resolved.rule, resolved.get_state(Breaker).evaluate(self.now, resolved.rule, call)

    def enter_call(self, call: Call) -> str | None:
        """Returns None if the call passes, or else the kind of rule that blocks it."""
        grants: list[Grant] = []
        for kind, check in [
            ("authority", self.check_authority),
            ("system", self.check_system),
            ("param", self.check_param),
            ("flow", self.check_flow),
            ("degrade", self.check_degrade),
        ]:
            for rule, grant in check(call):
                if grant:
                    grants.append(replace(grant, wait_ns=0) if rule.get("shadow") else grant)
                elif not rule.get("shadow"):
                    return kind

        call.wait_ms = max((math.ceil(grant.wait_ns / MS) for grant in grants), default=0)
        for grant in grants:
            grant.commit()
        self.record_pass(call, [grant.occupied_window for grant in grants if grant.occupied_window])
        return None

    def exit_call(self, call: Call) -> None:
        response_ns = call.rt * MS
        for node in call.concurrency_nodes:
            node.in_flight -= 1
        if call.inbound:
            self.inbound_exits.add(self.now, call.count)
            self.inbound_response.add(self.now, response_ns)
            bucket = self.now // BUCKET_NS
            self.min_response_ns[bucket] = min(
                response_ns, self.min_response_ns.get(bucket, response_ns)
            )
        for resolved in self.rule_set.get_rules("degrade", call.resource):
            resolved.get_state(Breaker).record_exit(
                self.now, resolved.rule, call, response_ns, call.error
            )


def replay(rules: Document, trace: list[Line]) -> Iterator[str]:
    """Yields the verdict of each call in the trace."""
    model = Model(
        {line["resource"] for line in trace if "resource" in line},
        {line.get("origin", "") for line in trace},
    )
    model.load(rules)
    exits: list[tuple[int, int, Call]] = []
    for line_index, line in enumerate(trace):
        fields = dict(line)
        now = START_NS + fields.pop("t") * MS
        while exits and exits[0][0] <= now:
            model.now, _, call = heapq.heappop(exits)
            model.exit_call(call)
        model.now = now

        if "rules" in fields:
            model.load(fields["rules"])
        elif "resource" not in fields:
            model.system_metrics.update(fields)
        elif blocking_kind := model.enter_call(call := Call(**fields)):
            yield f"block {blocking_kind}"
        else:
            heapq.heappush(exits, (now + (call.wait_ms + call.rt) * MS, line_index, call))
            yield f"wait {call.wait_ms}" if call.wait_ms else "pass"
