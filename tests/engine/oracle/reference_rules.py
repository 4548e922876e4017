"""The model's active rules: which apply to a resource, and whose state survives a reload."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from limiters import Rule, Window

type Document = dict[str, list[Rule]]


@dataclass
class ResolvedRule:
    """A rule on one resource, with its limiter states by type and by origin or value."""

    rule: Rule
    states: dict[tuple[type, tuple[Hashable, ...]], Any]

    def get_state[State](self, state_type: type[State], *key: Hashable) -> State:
        if (state_type, key) not in self.states:
            self.states[state_type, key] = (
                Window.from_rule(self.rule) if state_type is Window else state_type()
            )
        state: State = self.states[state_type, key]
        return state


def get_algorithm(kind: str, rule: Rule) -> str:
    """Returns the name of the algorithm that a flow or param rule uses."""
    if "tokenBucket" in rule:
        return "bucket"
    if rule.get("grade", 1) == 0:
        return "concurrency"
    name: str = ["reject", "warm-up", "pacing", "warm-up pacing"][rule.get("controlBehavior", 0)]
    if kind == "param" and name == "reject" and "statIntervalMs" not in rule:
        return "burst"
    return "fractional" if 0 < rule["count"] < 1 and "pacing" not in name else name


def get_identity(kind: str, rule: Rule) -> Hashable:
    """Returns a key that is equal for rules that differ only in their thresholds."""
    layout: Hashable = None
    if kind == "degrade":
        layout = rule.get("grade", 0), rule.get("statIntervalMs", 1000)
    elif kind in ("flow", "param"):
        control = rule.get("controlBehavior", 0)
        has_curve = control in (1, 3) and rule["count"] >= 1
        layout = (
            get_algorithm(kind, rule),
            control,
            has_curve,
            Window.from_rule(rule).get_layout(),
            rule.get("durationInSec", 1),
        )
    return (
        rule.get("limitApp", "default"),
        rule.get("strategy", 0),
        rule.get("refResource"),
        rule.get("paramIdx"),
        layout,
    )


class RuleSet:
    def __init__(self) -> None:
        self.document: Document = {}
        self.chains: dict[tuple[str, str], dict[Hashable, ResolvedRule]] = {}

    def load(self, document: Document) -> None:
        self.document = document
        self.chains = {
            key: self.build_chain(*key, previous) for key, previous in self.chains.items()
        }

    def build_chain(
        self, kind: str, resource: str, previous: dict[Hashable, ResolvedRule]
    ) -> dict[Hashable, ResolvedRule]:
        rules = self.document.get(kind, [])
        exact = [rule for rule in rules if not rule.get("regex") and rule["resource"] == resource]
        matching = [
            rule for rule in rules if rule.get("regex") and re.fullmatch(rule["resource"], resource)
        ]
        chain: dict[Hashable, ResolvedRule] = {}
        occurrences: Counter[Hashable] = Counter()
        for rule in exact + (matching if all(rule.get("shadow") for rule in exact) else []):
            identity = get_identity(kind, rule)
            occurrences[identity] += 1
            key = identity, occurrences[identity]
            chain[key] = ResolvedRule(rule, previous[key].states if key in previous else {})
        return chain

    def get_rules(self, kind: str, resource: str) -> list[ResolvedRule]:
        if (kind, resource) not in self.chains:
            self.chains[kind, resource] = self.build_chain(kind, resource, {})
        return list(self.chains[kind, resource].values())
