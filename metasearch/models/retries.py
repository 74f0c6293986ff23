"""Get a call answered: adapt it, wait and try again, blame the request, or pause the run."""

import random
import threading
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

from metasearch.errors import Limit, LimitReached, Paused
from metasearch.models.budget import Budget
from metasearch.models.calls import ProviderCall, probe_like
from metasearch.models.endpoint import Endpoint
from metasearch.models.meter import Meter
from metasearch.models.throttle import Throttle
from metasearch.runtime.faults import Fault, FaultKind
from metasearch.runtime.protocol import REFUSED, Denied
from metasearch.store import Call

RETRY_SECONDS: tuple[float, ...] = (0.5, 1, 2, 4, 8, 15)
RATE_RETRIES = 6  # further ones, to outlast a limit that is reckoned by the minute
LOST_CALLS = 3  # in a row, beyond those in flight together. Each is charged, so fewer are tried
LONGEST_RETRY_AFTER = 120
BAD_OUTPUT_ATTEMPTS = 3
# An unclear 400 is blamed on its request once that has failed this many times in a row, each time just after a probe
# worked. Errors that fall at random pass one such round with a chance of a quarter at most.
CONFIRMATIONS = 6
CONFIRMATIONS_IF_FLAKY = 14

PROBE = "probe"


class RequestRefused(Denied):
    """The model will never accept this request, as when it is too long. That is the sender's fault."""

    def __init__(self, reason: str, for_content: bool = False) -> None:
        super().__init__(f"{REFUSED}: {reason}")
        self.reason = reason
        self.for_content = for_content

    def __reduce__(self) -> tuple[type, tuple[str, bool]]:
        return RequestRefused, (self.reason, self.for_content)


class Retrier:
    """Makes the attempts at one endpoint's calls. It is safe to use from many threads."""

    def __init__(
        self,
        endpoint: Endpoint,
        meter: Meter,
        budget: Budget,
        slots: threading.Semaphore,
        concurrency: int,
        notify: Callable[[str], None],
    ) -> None:
        """`slots` bounds the calls in flight at all endpoints together."""
        self._endpoint = endpoint
        self._meter = meter
        self._budget = budget
        self._slots = slots
        self._concurrency = concurrency
        self._notify = notify
        self._throttle = Throttle(concurrency)
        self._flaky = False  # it has failed a request with a 400, and then answered that request

    def fetch(self, call: ProviderCall, key: str, purpose: str) -> Call:
        """Raises `RequestRefused` if the request is at fault, and `Paused` if the provider or the set-up is."""
        failures = Counter[FaultKind]()
        confirmations = 0
        while isinstance(outcome := self._adapted_attempt(call, key, purpose), Fault):
            failures[outcome.kind] += 1
            match outcome.kind:
                case FaultKind.TOO_LONG | FaultKind.CONTENT:
                    raise RequestRefused(outcome.message, for_content=outcome.kind is FaultKind.CONTENT)
                case FaultKind.BAD_OUTPUT:
                    if failures[outcome.kind] >= BAD_OUTPUT_ATTEMPTS:
                        raise RequestRefused(outcome.message)
                case FaultKind.REJECTED:
                    if failures[outcome.kind] > 1:
                        raise RequestRefused(outcome.message)
                    self._probe(call)
                case FaultKind.UNCLEAR:
                    if confirmations >= (CONFIRMATIONS_IF_FLAKY if self._flaky else CONFIRMATIONS):
                        raise RequestRefused(outcome.message)
                    confirmations = confirmations + 1 if self._probe(call) else 0
                case _:
                    self._back_off(outcome, failures[outcome.kind] - 1)
        if failures[FaultKind.UNCLEAR]:
            self._flaky = True
        return outcome

    def _probe(self, like: ProviderCall) -> bool:
        """Send a small request until it works, or pause the run. Returns whether it worked the first time."""
        probe = probe_like(like)
        failures = 0
        successes = self._throttle.successes
        while isinstance(outcome := self._adapted_attempt(probe, PROBE, PROBE), Fault):
            if failures >= len(RETRY_SECONDS) and self._throttle.successes > successes:
                failures = 0  # other calls get through, so this is no outage
                successes = self._throttle.successes
            self._back_off(outcome, failures)
            failures += 1
        if failures:
            self._flaky = True
        return not failures

    def _adapted_attempt(self, call: ProviderCall, key: str, purpose: str) -> Call | Fault:
        """The first reply or fault that no change to the request can improve on."""
        while True:
            outcome = self._paced_attempt(call, key, purpose)
            if isinstance(outcome, Fault) and (change := call.adapt_to_fault(outcome)):
                self._notify(f"{self._endpoint.name} {change}.")
            elif outcome is not None:
                return outcome

    def _paced_attempt(self, call: ProviderCall, key: str, purpose: str) -> Call | Fault | None:
        """One attempt, or as many as it takes to pass a rate limit."""
        throttle = self._throttle
        refusals = 0
        successes = throttle.successes
        while True:
            with throttle.slot() as ticket:
                outcome = self._attempt(call, key, purpose)
                if not isinstance(outcome, Fault):
                    throttle.succeeded()
                    return outcome
                self._count_if_lost(outcome)
                if outcome.kind is not FaultKind.RATE_LIMIT:
                    return outcome
                throttle.slow_down(ticket)
                if refusals >= len(RETRY_SECONDS) and throttle.successes > successes:
                    refusals = 0  # other calls get through, so this is no outage
                    successes = throttle.successes
                self._back_off(outcome, refusals)  # in its slot, or other calls would only take its place
                refusals += 1

    def _attempt(self, call: ProviderCall, key: str, purpose: str) -> Call | Fault | None:
        try:
            with self._slots:
                return self._meter.attempt(self._endpoint, call, key, purpose)
        except LimitReached as reached:
            if self._throttle.lost >= LOST_CALLS and reached.limit is not Limit.TIME:
                self._pause(f"is losing calls, which may be billed, and {reached}")
            raise

    def _count_if_lost(self, fault: Fault) -> None:
        if fault.kind is FaultKind.OUTAGE and fault.maybe_billed:
            self._throttle.lost += 1
        if self._throttle.lost > self._concurrency + LOST_CALLS:
            self._budget.check()
            self._pause(f"lost {self._throttle.lost} calls in a row: {fault.message}")

    def _back_off(self, fault: Fault, earlier_failures: int) -> None:
        """Wait until the call may be tried again, or pause the run."""
        self._budget.check()  # a call cut off by --time is no outage
        retries = {
            FaultKind.OUTAGE: len(RETRY_SECONDS),
            FaultKind.UNCLEAR: len(RETRY_SECONDS),
            FaultKind.RATE_LIMIT: len(RETRY_SECONDS) + RATE_RETRIES,
        }.get(fault.kind, 0)
        if retries and (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
            self._pause(f"asks for a wait of {fault.retry_after:,.0f} s: {fault.message}")
        if earlier_failures >= retries:
            self._pause(f"failed: {fault.message}")
        if fault.kind is FaultKind.RATE_LIMIT:
            self._notify(f"{self._endpoint.name} is rate limited, so calls are slowed: {fault.message}")
        else:
            self._notify(f"{self._endpoint.name} failed and is being tried again: {fault.message}")
        jitter = random.SystemRandom().random()
        if fault.retry_after:
            self._budget.sleep(fault.retry_after * (1 + jitter / 4))
        else:
            self._budget.sleep(RETRY_SECONDS[min(earlier_failures, len(RETRY_SECONDS) - 1)] * (1 - jitter / 2))

    def _pause(self, problem: str) -> NoReturn:
        reason = f"{self._endpoint.name} {problem}"
        self._budget.pause(Paused(reason))
        raise Paused(reason)
