"""Every model call: look in the cache, send it, and try again or pause the run if it fails."""

import hashlib
import json
import random
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from metasearch.errors import Paused
from metasearch.models import kinds
from metasearch.models.budget import Budget, Usage
from metasearch.models.endpoint import Endpoint
from metasearch.models.faults import Fault
from metasearch.models.meter import Meter
from metasearch.models.throttle import Throttle
from metasearch.store import Archive, Call

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)
RATE_RETRIES = 6  # further ones, to outlast a limit that is reckoned by the minute
LONGEST_RETRY_AFTER = 120


class RequestRefused(Exception):
    """The model will never accept this request, as when it is too long. That is the sender's fault."""


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool
    usage: Usage  # what the call takes when it is not cached
    cached: bool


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
    ) -> None:
        self._archive, self.budget, self._seed, self._notify = archive, budget, seed, notify
        self._concurrency, self._slots = concurrency, threading.Semaphore(concurrency)
        self._throttles: dict[str, Throttle] = {}
        self._meter = Meter(archive, run_id, budget, self._tell_once)
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._told: set[str] = set()

    def complete(self, endpoint: Endpoint, request: dict[str, Any], position: str, purpose: str) -> Reply:
        """`position` tells apart the occurrences of one request, so that samples stay independent."""
        seed = None if request["temperature"] == 0 else self._seed
        identity = [request | {"max_tokens": endpoint.wire.output_limit(request)}, seed, position]
        return self._reply(endpoint, request, purpose, identity)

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
            call = call or self._fetch(endpoint, request, key, purpose)
        usd = endpoint.cost(call.input_tokens, call.output_tokens, call.cached_tokens)
        usage = Usage(usd, call.input_tokens + call.output_tokens, call.seconds)
        return Reply(call.text, call.truncated, usage, cached)

    def _fetch(self, endpoint: Endpoint, request: dict[str, Any], key: str, purpose: str) -> Call:
        kind, throttle = kinds.of(request), self._throttles.setdefault(endpoint.identity, Throttle(self._concurrency))
        failures, successes = 0, throttle.successes
        while True:
            arguments, limit = kind.arguments(endpoint.wire, request), kind.output_limit(endpoint.wire, request)
            with throttle.slot() as ticket:
                with self._slots:
                    outcome = self._meter.attempt(endpoint, arguments, limit, key, purpose)
                if isinstance(outcome, Call):
                    throttle.succeeded()
                    return outcome
                if outcome.kind == "rate":  # it waits in its slot, or other calls would only take its place
                    throttle.slow_down(ticket)
                    if throttle.successes > successes and failures >= len(RETRY_SECONDS):
                        failures, successes = 0, throttle.successes  # others get through, so this is no outage
                    self._back_off(endpoint, outcome, failures)
            if outcome.kind == "refused" and (change := endpoint.wire.adapt(arguments, outcome.message)):
                self._tell_once(f"{endpoint.name} {change}.")
                continue
            if outcome.kind == "prompt" or (outcome.kind == "refused" and purpose != "probe"):
                if outcome.kind == "refused":  # some outages are sent as a 400; then this fails too, and pauses
                    self._fetch(endpoint, kind.probe(), "probe", "probe")
                raise RequestRefused(f"the model refused the request: {outcome.message}")
            if outcome.kind != "rate":
                self._back_off(endpoint, outcome, failures)
            failures += 1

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
