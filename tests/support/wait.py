"""Polling for a condition."""

import time
from collections.abc import Callable

# Long enough that only a hang reaches it, even on a loaded machine.
TIMEOUT_S = 60


def wait_until[T](condition: Callable[[], T | None], timeout_s: float = TIMEOUT_S) -> T:
    """Returns the first true result of `condition`. Raises AssertionError after `timeout_s`."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition is still false after {timeout_s} s"
        time.sleep(0.02)
    return result
