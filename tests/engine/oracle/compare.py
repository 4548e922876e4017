"""Checks the model against the conformance cases, then the engine against the model.

A case on which they differ is shrunk, and saved in a directory for `sentinelctl replay`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

from cases import Case
from model import Line, replay
from reference_rules import Document


def does_model_conform(case: Path) -> bool:
    rules = json.loads((case / "rules.json").read_text())
    trace = [json.loads(line) for line in (case / "trace.jsonl").read_text().splitlines()]
    return list(replay(rules, trace)) == (case / "verdicts.txt").read_text().splitlines()


def find_difference(
    program: str, directory: Path, rules: Document, trace: list[Line]
) -> str | None:
    """Writes the case to `directory`, and describes the first verdict that differs, if any."""
    (directory / "rules.json").write_text(json.dumps(rules))
    (directory / "trace.jsonl").write_text("".join(json.dumps(line) + "\n" for line in trace))
    result = subprocess.run(
        [program, "replay", "--verdicts", directory / "rules.json", directory / "trace.jsonl"],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        return f"exit status {result.returncode}: {result.stderr}"
    calls = (line for line in trace if "resource" in line)
    for call, engine, model in zip_longest(calls, result.stdout.splitlines(), replay(rules, trace)):
        if engine != model:
            return f"{json.dumps(call)}: the engine returned {engine}, the model {model}"
    return None


def shrink_list[Item](items: list[Item], fails: Callable[[list[Item]], object]) -> list[Item]:
    """Removes ever shorter runs of `items` while `fails` holds for the rest, in up to 300 tries."""
    size, budget = len(items), 300
    while size > 0:
        for start in reversed(range(0, len(items), size)):
            rest = items[:start] + items[start + size :]
            if (budget := budget - 1) > 0 and fails(rest):
                items = rest
        size //= 2
    return items


def shrink_case(program: str, case: Case) -> str:
    directory = Path(tempfile.mkdtemp(prefix="sentinel-case-"))
    rules = case.rules
    trace = shrink_list(case.trace, lambda rest: find_difference(program, directory, rules, rest))
    for kind in rules:
        rules[kind] = shrink_list(
            rules[kind],
            lambda rest: find_difference(program, directory, rules | {kind: rest}, trace),
        )
    return f"{directory}: {find_difference(program, directory, rules, trace)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentinelctl")
    parser.add_argument("conformance", type=Path, help="the directory of the conformance cases")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=80, help="the number of seeds to run")
    options = parser.parse_args()

    cases = sorted(path.parent for path in options.conformance.rglob("verdicts.txt"))
    mismatches = [case.name for case in cases if not does_model_conform(case)]
    if mismatches or not cases:
        print(f"not ok the model matches {len(cases)} conformance cases: {mismatches}")
        return 1
    print(f"ok the model matches {len(cases)} conformance cases")

    with tempfile.TemporaryDirectory() as directory:
        for seed in range(options.first, options.first + options.seeds):
            case = Case(seed)
            if find_difference(options.sentinelctl, Path(directory), case.rules, case.trace):
                print(f"not ok seed {seed}, shrunk in {shrink_case(options.sentinelctl, case)}")
                return 1
    print(f"ok the engine agrees with the model on {options.seeds} random cases")
    return 0


if __name__ == "__main__":
    sys.exit(main())
