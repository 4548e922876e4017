"""Finds and runs the programs that check the manual, and defines how a check fails or skips."""

import subprocess
from pathlib import Path

import support

BUILD = support.BUILD.resolve()


class CheckFailure(Exception):
    pass


class CheckSkipped(Exception):
    pass


def get_built_program(name: str) -> Path:
    if not (BUILD / name).exists():
        raise CheckSkipped(f"{name} was not built")
    return BUILD / name


def run_program(*command: str | Path, text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=False)
    if result.returncode != 0 or "warning" in result.stderr:
        raise CheckFailure(result.stdout + result.stderr)
    return result.stdout
