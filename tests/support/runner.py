"""Runs a script's test functions, and releases the resources that each one acquires."""

import atexit
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

_scopes = [ExitStack()]
atexit.register(_scopes[0].close)


@contextmanager
def cleanup_scope() -> Iterator[None]:
    """On exit, calls the callbacks that its body passed to add_cleanup, in reverse order."""
    with ExitStack() as scope:
        _scopes.append(scope)
        try:
            yield
        finally:
            _scopes.pop()


def add_cleanup(callback: Callable[[], object]) -> None:
    """Calls `callback` when the innermost cleanup_scope ends or, if there is none, at exit."""
    _scopes[-1].callback(callback)


def assert_equal(actual: object, expected: object) -> None:
    assert actual == expected, f"\n     got {actual!r}\nexpected {expected!r}"


def run_tests(namespace: Mapping[str, Any], *arguments: object,
              filters: list[str] | None = None) -> None:
    """Calls each test_ function of `namespace` with `arguments`, in a cleanup_scope of its own.

    Skips a test unless its name contains all of `filters`, which default to the command-line
    arguments. Prints one TAP line per test, and exits with status 1 if any has failed.
    """
    filters = sys.argv[1:] if filters is None else filters
    has_failed = False
    for name, test in list(namespace.items()):
        if not name.startswith("test_") or not all(word in name for word in filters):
            continue
        try:
            with cleanup_scope():
                test(*arguments)
            print("ok", name, flush=True)
        except Exception:
            traceback.print_exc()
            print("not ok", name, flush=True)
            has_failed = True
    if has_failed:
        sys.exit(1)
