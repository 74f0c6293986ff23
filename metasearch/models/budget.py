"""A run's limits, and what has been spent against them."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, astuple, dataclass, replace

from metasearch.errors import InputError, LimitReached, Paused

CALL_TIMEOUT = 600.0


@dataclass(frozen=True)
class Usage:
    usd: float = 0
    tokens: float = 0
    seconds: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.usd + other.usd, self.tokens + other.tokens, self.seconds + other.seconds)

    def __sub__(self, other: "Usage") -> "Usage":
        return self + other * -1

    def __mul__(self, factor: float) -> "Usage":
        return Usage(self.usd * factor, self.tokens * factor, self.seconds * factor)

    def fit_in(self, room: "Usage") -> tuple[float, str]:
        """How many times this fits in `room`, and the name of the limit that decides it."""
        pairs = (
            (room.usd, self.usd, "budget"),
            (room.tokens, self.tokens, "token"),
            (room.seconds, self.seconds, "time"),
        )
        return min((max(most, 0) / each if each > 0 else math.inf, name) for most, each, name in pairs)


@dataclass(frozen=True)
class Limits:
    usd: float | None = None
    tokens: int | None = None
    seconds: float | None = None
    designs: int | None = None

    def __post_init__(self) -> None:
        for flag, value in zip(
            ("--budget", "--max-total-tokens", "--time", "--max-designs"), astuple(self), strict=True
        ):
            if value is not None and not (0 < value < math.inf or (flag == "--budget" and value == 0)):
                raise InputError(f"{flag} must be a number above zero, not {value}.")

    def changed(self, given: "Limits | None") -> "Limits":
        return replace(self, **{name: value for name, value in asdict(given or self).items() if value is not None})

    def lifts(self, earlier: "Limits", stop_reason: str) -> bool:
        """Whether these raise the limit that `stop_reason` names."""
        pairs = zip(("budget", "token", "time", "design"), astuple(self), astuple(earlier), strict=True)
        return any(stop_reason == str(LimitReached(name)) and new > (old or 0) for name, new, old in pairs if new)


class Budget:
    """Admits a call only if its worst case fits beside those in flight and the part that is set aside."""

    def __init__(self, limits: Limits, started: float) -> None:
        """`started` is when the command began, on the monotonic clock."""
        self.limits = limits
        self.set_aside = Usage()
        # Calls stop starting this long before the time is up, so that those in flight can finish.
        self._grace = min(15.0, (limits.seconds or 0) * 0.05)
        closing = min(3.0, (limits.seconds or 0) * 0.1)
        self.total = Usage(
            math.inf if limits.usd is None else limits.usd,
            limits.tokens or math.inf,
            (limits.seconds or math.inf) - self._grace - closing,
        )
        self._start_up = time.monotonic() - started  # long, if it meant a download
        self.usable = self.total - Usage(seconds=self._start_up)
        self._started, self._paid = started, Usage()
        self._reserved: list[Usage] = []
        self._pause: Paused | None = None
        self._changed = threading.Condition()

    @property
    def spent(self) -> Usage:
        return self._paid + Usage(seconds=time.monotonic() - self._started)

    @property
    def left(self) -> Usage:
        return self.total - self.spent - self.set_aside

    def share_of(self, paid: Usage) -> float:
        """The share of the tightest limit, from 0 to 1, that `paid` and the time since start-up have taken."""
        spent = replace(paid, seconds=self.spent.seconds - self._start_up)
        return 1 / max(spent.fit_in(self.usable)[0], 1)

    @property
    def call_timeout(self) -> float:
        """A call that hangs may take half of the time that is left, so that a retry fits, or all of the last minute."""
        left = self.left.seconds + self._grace + self.set_aside.seconds / 4
        return max(0.1, min(CALL_TIMEOUT, max(left / 2, min(left, 60))))

    def pause(self, reason: Paused) -> None:
        """Make every later `check` raise. Safe in a signal handler."""
        self._pause = self._pause or reason

    def check(self) -> None:
        if self._pause:
            raise Paused(*self._pause.args)
        if self.left.seconds <= 0:
            raise LimitReached("time")

    def sleep(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (remaining := end - time.monotonic()) > 0:
            self.check()
            time.sleep(min(remaining, 0.1))

    @contextlib.contextmanager
    def reserve(self, worst: Usage) -> Iterator[None]:
        """Hold `worst` for the length of the block, first waiting for other calls to settle if need be."""
        with self._changed:
            while True:
                self.check()
                times, limit = worst.fit_in(self.left - sum(self._reserved, Usage()))
                if times >= 1:
                    break
                if not self._reserved:
                    raise LimitReached(limit)
                self._changed.wait(0.1)
            self._reserved.append(worst)
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(worst)
                self._changed.notify_all()

    def charge(self, usage: Usage) -> None:
        with self._changed:
            self._paid += usage
