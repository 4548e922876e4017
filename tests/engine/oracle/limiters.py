"""Reference implementations of the limiters and the circuit breaker.

Times are in nanoseconds. A limiter's `evaluate` changes nothing: it returns None to block, or a
Grant that the caller commits once every rule has passed the call.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

MS = 10**6
SECOND = 1000 * MS
BUCKET_NS = 500 * MS

type Rule = dict[str, Any]


@dataclass
class Grant:
    commit: Callable[[], None] = lambda: None
    wait_ns: int = 0
    occupied_window: "Window | None" = None  # the window whose next bucket it takes


class Window:
    """Permit counts by bucket. The bucket after the current one holds the occupied permits."""

    def __init__(self, bucket_ns: int = BUCKET_NS, bucket_count: int = 2) -> None:
        self.bucket_ns = bucket_ns
        self.bucket_count = bucket_count
        self.permits: Counter[int] = Counter()

    @classmethod
    def from_rule(cls, rule: Rule) -> "Window":
        interval = rule.get("statIntervalMs", 1000)
        sample_count = rule.get("sampleCount", 2 if interval == 1000 else 10)
        return cls(interval * MS // sample_count, sample_count + rule.get("strictWindow", False))

    def get_layout(self) -> tuple[int, int]:
        return self.bucket_ns, self.bucket_count

    def get_sum(self, now: int) -> int:
        last = now // self.bucket_ns
        return sum(self.permits[last - age] for age in range(self.bucket_count))

    def add(self, now: int, n: int, is_occupied: bool = False) -> None:
        self.permits[now // self.bucket_ns + is_occupied] += n

    def evaluate(self, now: int, n: int, count: float, prioritized: bool = False) -> Grant | None:
        fits_next = self.get_sum(now + self.bucket_ns) + n <= count
        if self.get_sum(now) + n <= count and (fits_next or self.bucket_count == 1):
            return Grant()
        wait_ns = self.bucket_ns - now % self.bucket_ns
        if prioritized and fits_next and wait_ns < BUCKET_NS:
            return Grant(wait_ns=wait_ns, occupied_window=self)
        return None


@dataclass
class Node:
    """The statistics of a resource, one of its origins or entrances, or all inbound calls."""

    window: Window = field(default_factory=Window)
    in_flight: int = 0


class Pacer:
    def __init__(self) -> None:
        self.last_due: int | None = None

    def evaluate(self, now: int, n: int, rate: float, period: int, queue_ms: int) -> Grant | None:
        if rate <= 0:
            return None
        due = now
        if self.last_due is not None:
            due = max(now, self.last_due + math.floor(period * n / rate + 0.5))
        if due - now > queue_ms * MS:
            return None
        return Grant(lambda: setattr(self, "last_due", due), due - now)


class WarmUp:
    COLD_FACTOR = 3

    def __init__(self) -> None:
        self.tokens: int | None = None
        self.second = -1

    def compute_rate(self, now: int, rule: Rule, node: Node) -> float:
        count: float = rule["count"]
        period = rule.get("warmUpPeriodSec", 10)
        warning_tokens = int(period * count) // (self.COLD_FACTOR - 1)
        max_tokens = warning_tokens + int(2 * period * count / (1 + self.COLD_FACTOR))
        tokens = max_tokens if self.tokens is None else min(self.tokens, max_tokens)

        second = now // SECOND
        if second > self.second:
            pass_count = node.window.get_sum(second * SECOND - 1)
            if tokens < warning_tokens or pass_count < max(1, int(count) // self.COLD_FACTOR):
                tokens = min(max_tokens, int(tokens + (second - self.second) * count))
            self.tokens = tokens = max(0, tokens - pass_count)
            self.second = second

        if tokens < warning_tokens or max_tokens == warning_tokens:
            return count
        slope = (self.COLD_FACTOR - 1) / count / (max_tokens - warning_tokens)
        return max(
            math.nextafter(1 / ((tokens - warning_tokens) * slope + 1 / count), math.inf),
            min(1, count),
        )


class TokenBucket:
    def __init__(self) -> None:
        self.tokens: Fraction | None = None
        self.time = 0
        self.size = 0
        self.rate = Fraction(0)

    def reconfigure(self, now: int, bucket: Rule) -> None:
        """Refills at the old rate up to `now`, then applies the size and rate of `bucket`."""
        interval = Fraction(bucket["fillInterval"].removesuffix("s")) * SECOND
        size, rate = bucket["maxTokens"], bucket.get("tokensPerFill", 1) / interval
        if self.tokens is not None:
            self.tokens = min(self.tokens + (now - self.time) * self.rate, Fraction(self.size))
            if (size, rate) != (self.size, self.rate):
                # A fractional token is rounded down to whole nanoseconds at the new rate.
                self.tokens = min(self.tokens - self.tokens % 1 % rate, Fraction(size))
        self.time, self.size, self.rate = now, size, rate

    def evaluate(self, now: int, n: int, bucket: Rule) -> Grant | None:
        self.reconfigure(now, bucket)
        remaining = (Fraction(self.size) if self.tokens is None else self.tokens) - n
        return Grant(lambda: setattr(self, "tokens", remaining)) if remaining >= 0 else None


class BurstBucket:
    """The bucket of one value of a param rule."""

    def __init__(self) -> None:
        self.tokens = 0
        self.refill_time: int | None = None

    def evaluate(self, now: int, n: int, count: int, burst: int, duration: int) -> Grant | None:
        tokens, refill_time = self.tokens, self.refill_time
        if refill_time is None:
            tokens, refill_time = count + burst, now
        elif now - refill_time > duration:
            tokens, refill_time = tokens + (now - refill_time) * count // duration, now
        remaining = min(tokens, count + burst) - n

        def commit() -> None:
            self.tokens, self.refill_time = remaining, refill_time

        return Grant(commit) if count > 0 and remaining >= 0 else None


class Breaker:
    SLOW_RATIO, ERROR_RATIO, ERROR_COUNT = range(3)

    def __init__(self) -> None:
        # The time at which it opened or last passed a probe, or None while it is closed.
        self.open_time: int | None = None
        self.probes: list[object] = []
        self.period = -1
        self.exit_count = 0
        self.unhealthy_count = 0

    def evaluate(self, now: int, rule: Rule, call: object) -> Grant | None:
        if self.open_time is None:
            return Grant()
        if now - self.open_time < rule["timeWindow"] * SECOND:
            return None

        def commit() -> None:
            self.open_time = now
            self.probes.append(call)

        return Grant(commit)

    def record_exit(
        self, now: int, rule: Rule, call: object, response_ns: int, failed: bool
    ) -> None:
        grade = rule.get("grade", self.SLOW_RATIO)
        is_unhealthy = response_ns > rule["count"] * MS if grade == self.SLOW_RATIO else failed
        if self.open_time is not None:
            if call in self.probes:
                self.open_time = now if is_unhealthy else None
                self.probes = []
                self.exit_count = self.unhealthy_count = 0
            return

        period = now // (rule.get("statIntervalMs", 1000) * MS)
        if period != self.period:
            self.period, self.exit_count, self.unhealthy_count = period, 0, 0
        self.exit_count += 1
        self.unhealthy_count += is_unhealthy
        if self.exit_count >= rule.get("minRequestAmount", 5) and self.exceeds_threshold(
            rule, grade
        ):
            self.open_time = now

    def exceeds_threshold(self, rule: Rule, grade: int) -> bool:
        threshold: float = rule["count"]
        if grade == self.ERROR_COUNT:
            return self.unhealthy_count > threshold
        if grade == self.SLOW_RATIO:
            threshold = rule.get("slowRatioThreshold", 1)
        return (
            self.unhealthy_count / self.exit_count > threshold
            or self.unhealthy_count == self.exit_count
            and threshold == 1
        )
