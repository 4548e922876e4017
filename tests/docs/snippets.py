"""Checks a snippet of the manual with the program that the label of its fence selects."""

import doctest
import os
import re
import shlex
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import yaml
from pages import Snippet
from programs import CheckFailure, get_built_program, run_program
from scenario import create_scenario

COMPILE = [*shlex.split(os.environ["CC"]), "-Iinclude", "-Wall", "-Wextra", "-Werror"]

# Matches code that must be at file scope: a preprocessor directive or a function definition.
FILE_SCOPE = re.compile(r"^#.*\n|^\w[^;{}=]*\)[^;{}\n]*\n\{\n(?s:.*?)^\}\n", re.MULTILINE)


def make_translation_unit(snippet: Snippet) -> str:
    """Puts a fragment's statements into a function, with the page's line numbers."""
    if "int main(" in snippet.text:
        return snippet.text
    text = re.sub(r"^ *\.\.\.$", "", snippet.text, flags=re.MULTILINE)

    def format_range(start: int, end: int) -> str:
        line = snippet.line + text.count("\n", 0, start)
        return f'#line {line} "{snippet.page}"\n{text[start:end]}'

    # A page shows each #include only once, so include every header for every fragment.
    headers = sorted(Path("include/sentinel").glob("*.h"))
    file_scope_code = "".join(
        f'#include "{path}"\n' for path in [Path("tests/docs/context.h"), *headers]
    )
    function_code = ""
    position = 0
    for match in FILE_SCOPE.finditer(text):
        before = format_range(position, match.start())
        # Types and variables above a function go to file scope, so that it can use them.
        if match[0].startswith("#"):
            function_code += before
        else:
            file_scope_code += before
        file_scope_code += format_range(*match.span())
        position = match.end()
    function_code += format_range(position, len(text))
    return f"{file_scope_code}void fragment(void)\n{{\n{function_code}}}\n"


def check_compiles(snippet: Snippet) -> None:
    run_program(
        *COMPILE,
        "-Wno-unused",
        "-Wno-unused-parameter",
        "-fsyntax-only",
        "-xc",
        "-",
        text=make_translation_unit(snippet),
    )


def check_rules_load(snippet: Snippet) -> None:
    is_rls_config = re.search(r"^\W*domain\"?:", snippet.text, re.MULTILINE)
    program, subcommand = (
        ("bin/sentinel-rls", "--check") if is_rls_config else ("bin/sentinelctl", "check")
    )
    with tempfile.NamedTemporaryFile(suffix=f".{snippet.language}", buffering=0) as file:
        file.write(snippet.text.encode())
        run_program(get_built_program(program), subcommand, file.name)


def check_yaml_parses(snippet: Snippet) -> None:
    yaml.safe_load(snippet.text)


def check_trace_replays(snippet: Snippet) -> None:
    run_program(
        get_built_program("bin/sentinelctl"),
        "replay",
        "tests/docs/files/rules.yaml",
        "-",
        text=snippet.text,
    )


def normalize_shell_lines(text: str) -> str:
    """Returns `text` with continuation lines joined and comments removed."""
    return re.sub(r"  +# .*", "", re.sub(r"\\\n *", "", text))


def check_commands_succeed(snippet: Snippet) -> None:
    with create_scenario() as scenario:
        for command in normalize_shell_lines(snippet.text).splitlines():
            result = scenario.run_command(command)
            if result.returncode != 0 or "warning" in result.stdout:
                raise CheckFailure(f"$ {command}\n{result.stdout}")


def check_transcript_matches(snippet: Snippet) -> None:
    """Runs each command and compares its output. In the transcript, "..." matches any text."""
    checker = doctest.OutputChecker()
    steps = re.split(r"^\$ ", normalize_shell_lines(snippet.text), flags=re.MULTILINE)
    if steps[0]:
        raise CheckFailure("a transcript must start with a command")
    with create_scenario() as scenario:
        for step in steps[1:]:
            command, _, expected_output = step.partition("\n")
            actual_output = scenario.run_command(command).stdout
            if not checker.check_output(
                expected_output.rstrip(), actual_output.rstrip(), doctest.ELLIPSIS
            ):
                raise CheckFailure(f"$ {command}\n{actual_output}")


def check_usage_matches(snippet: Snippet) -> None:
    program, command = snippet.text.split()[:2]
    if f"Usage: {snippet.text}" not in (
        actual_output := run_program(get_built_program(f"bin/{program}"), command, "--help")
    ):
        raise CheckFailure(actual_output)


def check_cmake_is_tested(snippet: Snippet) -> None:
    tested = Path("tests/install/cmake/CMakeLists.txt")
    lines = tested.read_text("utf-8").replace("../../../examples/", "").splitlines()
    if untested := set(snippet.text.splitlines()) - set(lines):
        raise CheckFailure(f"not in {tested}: {untested}")


def check_acl_is_tested(snippet: Snippet) -> None:
    tested = Path("tests/cluster/redis_servers.c")
    definition = tested.read_text("utf-8").partition("#define ACL")[2].partition("\n\n")[0]
    if differing := set(snippet.text.split()) ^ set(re.findall(r"[+~][\w:*|]+", definition)):
        raise CheckFailure(f"not as in {tested}: {differing}")


def check_store_has_rules(store: str) -> None:
    if not run_program(get_built_program("tests/docs-store"), store):
        raise CheckFailure("the source finds no rule")


def check_sql_stores_rules(snippet: Snippet) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/rules.db"
        run_program(get_built_program("tests/docs-store"), path)
        with closing(sqlite3.connect(path)) as database:
            database.executescript(snippet.text)
        check_store_has_rules(path)


def check_redis_commands_store_rules(snippet: Snippet) -> None:
    with create_scenario() as scenario:
        if "ERR" in (
            replies := run_program("redis-cli", "-s", scenario.redis_socket, text=snippet.text)
        ):
            raise CheckFailure(replies)
        check_store_has_rules(f"unix://{scenario.redis_socket}")


CHECKS: dict[str, Callable[[Snippet], None]] = {
    "c": check_compiles,
    "yaml": check_rules_load,
    "json": check_rules_load,
    "yaml other": check_yaml_parses,
    "json other": check_yaml_parses,
    "jsonl": check_trace_replays,
    "sh": check_commands_succeed,
    "console": check_transcript_matches,
    "usage": check_usage_matches,
    "cmake": check_cmake_is_tested,
    "acl": check_acl_is_tested,
    "sql": check_sql_stores_rules,
    "redis": check_redis_commands_store_rules,
}
