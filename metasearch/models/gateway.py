"""Every model call: look in the cache, send it, and try again or pause the run if it fails."""

import hashlib
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol
from weakref import WeakValueDictionary

from metasearch.errors import LimitReached, Paused
from metasearch.models import kinds
from metasearch.models.budget import Budget, Usage
from metasearch.models.endpoint import Endpoint
from metasearch.models.faults import Fault
from metasearch.models.meter import Meter
from metasearch.models.throttle import Throttle
from metasearch.runtime.wire import REFUSED
from metasearch.store import Archive, Call

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)
RATE_RETRIES = 6  # further ones, to outlast a limit that is reckoned by the minute
LOST_CALLS = 3  # in a row, beyond those in flight together. Each is charged, so fewer are tried
LONGEST_RETRY_AFTER = 120


class RequestRefused(Exception):
    """The model will never accept this request, as when it is too long. That is the sender's fault."""


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool
    usage: Usage  # what the call takes when it is not cached
    cached: bool
    latency: float = 0


class Line(Protocol):
    """What an episode needs of the gateway. On a cluster's worker it is a relay to the coordinator's."""

    def complete(self, endpoint: Endpoint, request: dict[str, Any], position: str, purpose: str) -> Reply: ...

    def check(self) -> None:
        """Raises if the run must stop."""

    def call_timeout(self) -> float: ...


class Gateway:
    def __init__(
        self,
        archive: Archive,
        run_id: str,
        budget: Budget,
        *,
        seed: int,
        concurrency: int,
        notify: Callable[[str], None],
        charges_cached: bool = False,
    ) -> None:
        """With `charges_cached`, the run is charged for each distinct call, even if another run paid for it."""
        self._archive, self.budget, self._seed, self._notify = archive, budget, seed, notify
        self._concurrency, self._slots = concurrency, threading.Semaphore(concurrency)
        self._throttles: dict[str, Throttle] = {}
        self._meter = Meter(archive, run_id, budget, self._tell_once, charges_cached)
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._told: set[str] = set()

    def complete(self, endpoint: Endpoint, request: dict[str, Any], position: str, purpose: str) -> Reply:
        """`position` tells apart the occurrences of one request, so that samples stay independent."""
        seed = None if request["temperature"] == 0 else self._seed
        identity = [request | {"max_tokens": endpoint.wire.output_limit(request)}, seed, position]
        return self._reply(endpoint, request, purpose, identity)

    def check(self) -> None:
        self.budget.check()

    def call_timeout(self) -> float:
        return self.budget.call_timeout

    def embed(self, endpoint: Endpoint, texts: Sequence[str]) -> Reply:
        """The reply's text has a line for each vector."""
        return self._reply(endpoint, {"input": list(texts)}, "embedding", [list(texts)])

    def _reply(self, endpoint: Endpoint, request: dict[str, Any], purpose: str, identity: list[Any]) -> Reply:
        key = hashlib.sha256(json.dumps([endpoint.identity, *identity], sort_keys=True).encode()).hexdigest()
        with self._lock:
            turn = self._in_flight.setdefault(key, threading.Semaphore())
        with turn:  # an identical call waits here, and then finds the reply cached
            call = self._archive.call(key)
            cached = call is not None
            if call:
                self._meter.replay(endpoint, request, call, purpose)
            call = call or self._fetch(endpoint, request, key, purpose)
        return Reply(call.text, call.truncated, endpoint.usage_of(call), cached, call.latency)

    def _fetch(self, endpoint: Endpoint, request: dict[str, Any], key: str, purpose: str) -> Call:
        kind, failures = kinds.of(request), Counter[str]()
        while True:
            arguments = kind.arguments(endpoint.wire, request)
            outcome = self._send(endpoint, arguments, kind.output_limit(endpoint.wire, request), key, purpose)
            if isinstance(outcome, Call):
                return outcome
            if outcome.kind == "refused" and (change := endpoint.wire.adapt(arguments, outcome.message)):
                self._tell_once(f"{endpoint.name} {change}.")
                continue
            if outcome.kind == "prompt" or (outcome.kind == "refused" and failures["refused"]):
                raise RequestRefused(f"{REFUSED}: {outcome.message}")
            if outcome.kind == "refused" and purpose != "probe":
                # Some outages are sent as a 400. Then this fails too, and pauses; or it is over, and a retry works.
                self._fetch(endpoint, kind.probe(), "probe", "probe")
            else:
                self._back_off(endpoint, outcome, failures[outcome.kind])
            failures[outcome.kind] += 1

    def _send(self, endpoint: Endpoint, arguments: dict[str, Any], limit: int, key: str, purpose: str) -> Call | Fault:
        """One attempt, or as many as it takes to pass a rate limit."""
        throttle = self._throttles.setdefault(endpoint.identity, Throttle(self._concurrency))
        refusals, successes = 0, throttle.successes
        while True:
            with throttle.slot() as ticket:
                try:
                    with self._slots:
                        outcome = self._meter.attempt(endpoint, arguments, limit, key, purpose)
                except LimitReached as reached:
                    if throttle.lost >= LOST_CALLS and reached.limit != "time":
                        self._pause(f"{endpoint.name} is losing calls, which may be billed, and {reached}")
                    raise
                if isinstance(outcome, Call):
                    throttle.succeeded()
                    return outcome
                throttle.lost += outcome.maybe_billed
                if throttle.lost > self._concurrency + LOST_CALLS:
                    self.budget.check()
                    self._pause(f"{endpoint.name} lost {throttle.lost} calls in a row: {outcome.message}")
                if outcome.kind != "rate":
                    return outcome
                throttle.slow_down(ticket)
                if throttle.successes > successes and refusals >= len(RETRY_SECONDS):
                    refusals, successes = 0, throttle.successes  # others get through, so this is no outage
                self._back_off(endpoint, outcome, refusals)  # in its slot, or other calls would only take its place
                refusals += 1

    def _back_off(self, endpoint: Endpoint, fault: Fault, failures: int) -> None:
        """Wait until the call may be tried again, or pause the run."""
        self.budget.check()  # a call cut off by --time is no outage
        retries = {"passing": len(RETRY_SECONDS), "rate": len(RETRY_SECONDS) + RATE_RETRIES}.get(fault.kind, 0)
        if (fault.retry_after or 0) > LONGEST_RETRY_AFTER and retries:
            self._pause(f"{endpoint.name} asks for a wait of {fault.retry_after:,.0f} s: {fault.message}")
        if failures >= retries:
            self._pause(f"{endpoint.name} failed: {fault.message}")
        what = "is rate limited, so calls are slowed" if fault.kind == "rate" else "failed and is being tried again"
        self._tell_once(f"{endpoint.name} {what}: {fault.message}")
        jitter = random.SystemRandom().random()
        usual = RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)] * (1 - jitter / 2)
        self.budget.sleep(fault.retry_after * (1 + jitter / 4) if fault.retry_after else usual)

    def _pause(self, reason: str) -> NoReturn:
        self.budget.pause(Paused(reason))
        raise Paused(reason)

    def _tell_once(self, text: str) -> None:
        topic = text.partition(": ")[0]
        with self._lock:
            is_new = topic not in self._told
            self._told.add(topic)
        if is_new:
            self._notify(text)
