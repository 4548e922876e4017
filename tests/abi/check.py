"""check.py check|update LIBRARY...: compares the ABI with its baseline in tests/abi/.

The baseline lists each library's exported symbols, and the layout and enumerators of the public
types, on 64-bit Linux.
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from support import BUILD
from support.files import create_temp_directory

COMPILE = [*shlex.split(os.environ["CC"]), "-Iinclude", "-xc", "-"]
INCLUDES = "".join(f"#include <sentinel/{name}>\n" for name in os.listdir("include/sentinel"))


def run_command(*command: str, stdin_text: str = "") -> str:
    return subprocess.check_output(command, input=stdin_text, encoding="utf-8")


def list_symbols(library: str) -> list[str]:
    listing = run_command("nm", "--dynamic", "--defined-only", str(BUILD / f"lib/lib{library}.so"))
    return sorted(line.split()[2] for line in listing.splitlines() if " A " not in line)


def parse_members(body: str) -> list[str]:
    # Remove the names that are not members: parameters, array lengths and inner structs' members.
    body = re.sub(r"\(\*(\w+)\)\s*\([^;]*|\[[^]]*]|\{[^{}]*\}(?=\s*\w)", r"\1", body)
    return re.findall(r"(\w+)\s*[,;]", body)


def describe_types() -> list[str]:
    source = run_command(*COMPILE, "-E", "-P", stdin_text=INCLUDES)
    definitions = re.findall(
        r"typedef (struct|union|enum) sen_\w+ \{(.*?)\} (sen_\w+_t);", source, re.S
    )
    statements = []
    for kind, body, name in sorted(definitions, key=lambda each: str(each[2])):
        statements.append(
            f'printf("{name} size %zu align %zu\\n", sizeof({name}), _Alignof({name}));'
        )
        if kind == "enum":
            values = re.findall(r"(?:^|,)\s*(\w+)", body)
            statements += [f'printf("{name} {value} = %d\\n", {value});' for value in values]
        else:
            statements += [
                f'printf("{name}.{member} at %zu\\n", offsetof({name}, {member}));'
                for member in parse_members(body)
            ]
    directory = create_temp_directory()
    program = f"{INCLUDES}#include <stdio.h>\nint main(void) {{ {' '.join(statements)} }}"
    run_command(*COMPILE, "-o", f"{directory}/types", stdin_text=program)
    return run_command(f"{directory}/types").splitlines()


def main(action: str, *libraries: str) -> int:
    built = {"types": describe_types()} | {
        f"lib{library}": list_symbols(library) for library in libraries
    }
    has_failed = False
    for name, lines in built.items():
        baseline_path = Path(f"tests/abi/{name}.txt")
        if action == "update":
            baseline_path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        baseline = baseline_path.read_text("utf-8").splitlines() if baseline_path.exists() else []
        changes = list(
            difflib.unified_diff(baseline, lines, str(baseline_path), "built", n=0, lineterm="")
        )
        print(f"{'not ok' if changes else 'ok'} {name}: matches the baseline", *changes, sep="\n")
        has_failed |= bool(changes)
    if has_failed:
        print("If this is intended, run `make update-abi`. See CONTRIBUTING.md for the rules.")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
