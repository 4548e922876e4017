"""scripts/check-includes, on small source trees."""

import subprocess
import sys
from pathlib import Path

from support.files import create_temp_directory, write_text_file
from support.runner import assert_equal, run_tests

SCRIPT = Path("scripts/check-includes").resolve()


def check_tree(files):
    """Returns the errors for `files`, which maps each path under src/ to its text."""
    directory = create_temp_directory()
    for path, text in files.items():
        write_text_file(directory / "src" / path, text)
    result = subprocess.run([sys.executable, SCRIPT], cwd=directory, capture_output=True, text=True)
    assert_equal(result.returncode, 1 if result.stderr else 0)
    return result.stderr.splitlines()


def check_include(source, header):
    return check_tree({source: f'/* A comment. */\n#include "{header}"\n', header: ""})


def test_includes_in_the_table_are_accepted():
    for source, header in [
        ("base/a.c", "platform/clock.h"),
        ("platform/a.c", "base/b.h"),
        ("limit/a.c", "platform/b.h"),
        ("rules/dialects/a.c", "rules/b.h"),
        ("core/a.c", "core/node/b.h"),
        ("core/chain/a.c", "core/limiter/b.h"),
        ("slots/a.c", "core/b.h"),
        ("cluster/redis/a.c", "io/redis/b.h"),
        ("datasource/a.c", "core/rule_manager.h"),
        ("admin/rest/a.c", "rules/diff.h"),
    ]:
        assert_equal(check_include(source, header), [])


def test_an_include_against_the_table_is_reported_with_its_file_and_line():
    for source, layer, header in [
        ("base/a.c", "base", "platform/cgroup.h"),
        ("core/a.c", "core", "slots/b.h"),
        ("core/a.h", "core", "cluster/shm/b.h"),
        ("core/node/a.c", "core/node", "core/b.h"),
        ("core/node/a.c", "core/node", "core/limiter/b.h"),
        ("io/redis/a.c", "io", "document/b.h"),
        ("datasource/a.c", "datasource", "core/engine.h"),
        ("admin/rest/a.c", "admin", "rules/b.h"),
    ]:
        expected = f"src/{source}:2: includes {header}, which the layer {layer} may not include"
        assert_equal(check_include(source, header), [expected])


def test_every_spelling_of_an_include_is_checked():
    for directive in '#include "../slots/b.h"', "#include <slots/b.h>", ' #  include "slots/b.h"':
        [error] = check_tree({"core/a.c": directive, "slots/b.h": ""})
        assert error.startswith("src/core/a.c:1: includes slots/b.h"), error


def test_public_system_and_generated_headers_are_ignored():
    text = '#include <sentinel/entry.h>\n#include <stdio.h>\n#include "messages.pb-c.h"\n'
    assert_equal(check_tree({"rls/a.c": text}), [])


def test_a_cycle_through_source_files_is_reported_edge_by_edge():
    errors = check_tree(
        {
            "core/a.c": '#include "core/a.h"\n#include "core/b.h"',
            "core/b.c": '#include "c.h"',
            "core/c.h": '#include "core/a.h"',
            "core/a.h": "",
            "core/b.h": "",
            "core/outside.c": '#include "core/a.h"',
        }
    )
    assert_equal(
        sorted(errors),
        [
            "src/core/a.c:2: includes core/b.h, as part of include cycle 1",
            "src/core/b.c:1: includes core/c.h, as part of include cycle 1",
            "src/core/c.h:1: includes core/a.h, as part of include cycle 1",
        ],
    )


def test_a_cycle_that_the_table_allows_is_reported_beside_another():
    errors = check_tree(
        {
            "base/a.h": '#include "platform/clock.h"',
            "platform/clock.h": '#include "base/a.h"',
            "io/a.h": '#include "io/b.h"',
            "io/b.h": '#include "io/a.h"',
        }
    )
    assert_equal(sorted(error.split()[-1] for error in errors), ["1", "1", "2", "2"])


def test_a_shared_dependency_is_not_a_cycle():
    files = {"io/a.c": '#include "b.h"\n#include "c.h"', "io/b.h": '#include "c.h"', "io/c.h": ""}
    assert_equal(check_tree(files), [])


def test_a_directory_outside_the_table_is_reported():
    expected = "src/extra/a.c:1: its directory is not in ALLOWED_INCLUDES"
    assert_equal(check_tree({"extra/a.c": ""}), [expected])


def test_an_empty_tree_is_reported():
    assert_equal(check_tree({}), ["src: contains no C files"])


run_tests(globals())
