"""Seeded random rules and traffic."""

import copy
import random
from typing import Any

from limiters import Rule
from model import CHAIN, RELATE, Line
from reference_rules import Document

RESOURCES = ["api/a", "api/b", "db"]
PATTERNS = ["api/.*", ".*b", "api"]
ORIGINS = ["web", "app", "10.1.2.3", "2001:db8::1"]
AUTHORITY_ORIGINS = ["web", " app", "we", "10.0.0.0/8", "10.1.2.4/30", "2001:db8::/32"]
ENTRANCES = ["http", "rpc"]
VALUES = ["ann", "bob", "42", ""]


class Case:
    """A case has few resources and few features, so that each of them decides some calls."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        # A dense case has a busy thread far from its limits, which reserves permits in batches.
        self.is_dense = seed % 4 == 0
        self.rate = self.pick(3000, 6000) if self.is_dense else self.pick(5, 20, 60, 200)
        self.resources = RESOURCES[: self.pick(1, 1, 2, 3)]
        self.probabilities: dict[str, float] = {}
        self.rules = self.make_document()
        self.trace = self.make_trace(
            self.pick(5000, 10000) if self.is_dense else self.pick(200, 600)
        )

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def should_use(self, feature: str) -> bool:
        """Returns whether to use `feature` this time. In many cases its probability is 0."""
        if feature not in self.probabilities:
            self.probabilities[feature] = self.pick(0, 0, 0.1, 0.4, 0.9)
        return self.random.random() < self.probabilities[feature]

    def maybe_set(self, fields: dict[str, Any], key: str, *choices: Any) -> None:
        if self.should_use(key):
            fields[key] = self.pick(*choices)

    def pick_threshold(self, seconds: float = 1) -> float:
        """Returns a threshold near the number of calls in `seconds`."""
        if self.is_dense:
            return float(int(self.rate * seconds * self.pick(0.4, 0.55, 0.7, 0.9, 3)) + 1)
        count = int(self.rate * seconds * self.pick(0.05, 0.2, 0.4, 0.7, 1, 3)) + 1
        return float(self.pick(*[count] * 12, count + 0.5, 0, 0.4, 1))

    def pick_concurrency(self) -> int:
        return int(
            self.pick(
                self.rate // 50, self.rate // 10, self.rate, *() if self.is_dense else (1, 2, 5)
            )
        )

    def add_window(self, rule: Rule) -> None:
        interval, sample_count = self.pick(
            (1000, 2), (1000, 5), (200, 1), (500, 2), (3000, 10), (2000, 4), (60000, 10)
        )
        rule.update(statIntervalMs=interval, count=self.pick_threshold(min(interval / 1000, 4)))
        if sample_count != 10:
            rule["sampleCount"] = sample_count
        self.maybe_set(rule, "strictWindow", True)

    def pick_target(self) -> Rule:
        if self.should_use("regex"):
            return {"resource": self.pick(*PATTERNS), "regex": True}
        return {"resource": self.pick(*self.resources)}

    def make_flow_rule(self) -> Rule:
        rule = self.pick_target()
        self.maybe_set(rule, "limitApp", "web", "app", "other", "other")
        if self.should_use("strategy"):
            rule["strategy"] = self.pick(RELATE, CHAIN)
            rule["refResource"] = self.pick(*RESOURCES if rule["strategy"] == RELATE else ENTRANCES)
        rule["count"] = self.pick_threshold()
        rejects = ["reject"] * (10 if self.is_dense else 2)
        match self.pick(*rejects, "window", "concurrency", "shaped", "shaped", "bucket"):
            case "window":
                self.add_window(rule)
            case "concurrency":
                rule.update(grade=0, count=self.pick_concurrency())
            case "shaped":
                rule["controlBehavior"] = self.pick(1, 2, 3)
                if rule["controlBehavior"] != 2:
                    rule["warmUpPeriodSec"] = self.pick(1, 2, 5)
                if rule["controlBehavior"] != 1:
                    self.maybe_set(rule, "maxQueueingTimeMs", 0, 20, 2000)
            case "bucket":
                rule["tokenBucket"] = {
                    "maxTokens": int(rule.pop("count")),
                    "tokensPerFill": int(self.pick_threshold(0.3)) + 1,
                    "fillInterval": self.pick("1s", "0.25s", "0.07s"),
                }
        return rule

    def make_param_rule(self) -> Rule:
        rule = self.pick_target() | {
            "paramIdx": self.pick(0, 0, 1, -1, -2),
            "count": self.pick_threshold(0.3),
        }
        match self.pick("burst", "burst", "window", "pacing", "concurrency"):
            case "burst":
                self.maybe_set(rule, "burstCount", 1, 10)
                self.maybe_set(rule, "durationInSec", 2)
            case "window":
                self.add_window(rule)
            case "pacing":
                rule["controlBehavior"] = 2
                self.maybe_set(rule, "maxQueueingTimeMs", 20, 600)
                self.maybe_set(rule, "durationInSec", 2)
            case "concurrency":
                rule.update(grade=0, count=self.pick_concurrency())
        self.maybe_set(
            rule,
            "paramFlowItemList",
            [{"object": "42", "classType": "long", "count": self.pick_threshold(0.3)}],
        )
        return rule

    def make_degrade_rule(self) -> Rule:
        grade = self.pick(0, 1, 1, 2)
        counts = [(0, 5, 20, 100), (0, 0.1, 0.2, 0.5, 1), (0, 2, self.rate // 10)][grade]
        rule = self.pick_target() | {
            "grade": grade,
            "count": self.pick(*counts),
            "timeWindow": self.pick(1, 1, 2),
        }
        if grade == 0:
            rule["slowRatioThreshold"] = self.pick(0, 0.2, 0.5, 1)
        self.maybe_set(rule, "minRequestAmount", 1, 3, self.rate // 4 + 1)
        self.maybe_set(rule, "statIntervalMs", 200, 600, 5000)
        return rule

    def make_system_rule(self) -> Rule:
        limits = {
            "qps": self.pick_threshold(),
            "maxThread": self.pick_concurrency(),
            "avgRt": self.pick(3, 20, 90),
            "highestSystemLoad": 4,
            "highestCpuUsage": 0.8,
        }
        return dict(self.random.sample(sorted(limits.items()), self.pick(1, 1, 2)))

    def make_authority_rule(self) -> Rule:
        names = ",".join(self.random.sample(AUTHORITY_ORIGINS, self.pick(1, 2, 4)))
        return self.pick_target() | {"limitApp": names, "strategy": self.pick(0, 1, 1)}

    def add_rule(self, document: Document) -> None:
        kind = self.pick(*["flow"] * 6, *["param", "degrade"] * 2, "system", "authority")
        rule = getattr(self, f"make_{kind}_rule")()
        if self.random.random() < 0.3:
            self.maybe_set(rule, "shadow", True)
        rules = document.setdefault(kind, [])
        rules.insert(self.random.randint(0, len(rules)), rule)

    def make_document(self) -> Document:
        document: Document = {"flow": []}
        for _ in range(self.pick(1, 2, 3, *() if self.is_dense else (5, 8))):
            self.add_rule(document)
        return document

    def mutate_document(self, document: Document) -> Document:
        document = copy.deepcopy(document)
        kind = self.pick(*document)
        rule = self.pick(*document[kind] or [{}])
        match self.pick("same", "add", "add", "remove", "threshold", "threshold", "shadow"):
            case "add":
                self.add_rule(document)
            case "remove" if rule:
                document[kind].remove(rule)
            case "threshold" if "tokenBucket" in rule:
                rule["tokenBucket"][self.pick("maxTokens", "tokensPerFill")] = (
                    int(self.pick_threshold()) + 1
                )
            case "threshold" if "count" in rule:
                halves = kind == "degrade" or self.pick(True, False)
                rule["count"] = rule["count"] // 2 if halves else rule["count"] * 2
            case "shadow":
                rule["shadow"] = not rule.get("shadow")
        return document

    def make_call(self) -> Line:
        line = {"resource": self.pick(*self.resources)}
        self.maybe_set(line, "origin", *ORIGINS)
        self.maybe_set(line, "entrance", *ENTRANCES)
        self.maybe_set(line, "count", 2, 3, 7, self.rate // 10 + 1)
        self.maybe_set(line, "prioritized", True)
        self.maybe_set(line, "error", True)
        self.maybe_set(line, "rt", *self.pick((1, 5, 6), (20, 21, 50), (5, 100, 400, 1500)))
        if "system" in self.rules or self.should_use("inbound"):
            line["inbound"] = self.random.random() < 0.9
        if "param" in self.rules or self.should_use("args"):
            line["args"] = [self.pick(*VALUES) for _ in range(self.pick(0, 1, 1, 2, 2))]
        return line

    def make_trace(self, line_count: int) -> list[Line]:
        trace: list[Line] = []
        rules, time, rate_factor = self.rules, 0.0, 1.0
        reload_count = self.pick(0, 0, 3, 10, 30)
        for _ in range(line_count):
            time += self.random.expovariate(self.rate * rate_factor / 1000)
            event = self.random.random() * line_count
            if event < 4:
                rate_factor = self.pick(0.3, 1, 1, 2, 20)
                self.probabilities["error"] = self.pick(0, 0.05, 0.4, 1)
            elif event < 8:
                step = self.pick(100, 500, 500, 1000, 5000)
                time += step - time % step
            line = self.make_call()
            if 14 <= event < 14 + reload_count:
                rules = self.mutate_document(rules)
                line = {"rules": rules}
            elif 8 <= event < 14:
                line = {"load": self.pick(1, 4, 9), "cpu": self.pick(0.1, 0.1, 0.8, 0.9)}
            trace.append({"t": int(time)} | line)
        return trace
