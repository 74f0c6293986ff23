"""Every model call: look in the cache, reserve the worst case, call litellm, settle."""

import hashlib
import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from metasearch.errors import Paused
from metasearch.models import faults, kinds
from metasearch.models.budget import Budget, Usage
from metasearch.models.clock import SharedClock, within
from metasearch.models.endpoint import Endpoint
from metasearch.store import Archive, Call, Charge

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15)
LONGEST_RETRY_AFTER = 120
TEMPLATE_TOKENS = 128  # what a provider may add to a prompt, beside 8 tokens a message


class RequestRefused(Exception):
    """The model will never accept this request, as when it is too long. That is the sender's fault."""


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool
    usage: Usage  # what the call takes when it is not cached
    cached: bool


def input_bound(messages: Iterable[str]) -> int:
    """The most tokens that a prompt can be billed as. No tokenizer makes more than one token of a byte."""
    return TEMPLATE_TOKENS + sum(len(text.encode()) + 8 for text in messages)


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
        self._archive, self._run_id, self.budget, self._seed, self._notify = archive, run_id, budget, seed, notify
        self._slots = threading.Semaphore(concurrency)
        self._clock = SharedClock()
        self._lock = threading.Lock()
        self._in_flight: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._hidden_tokens: Counter[str] = Counter()  # the most by which an endpoint's count passed our bound
        self._told: set[str] = set()

    def complete(self, endpoint: Endpoint, request: dict[str, Any], position: str, purpose: str) -> Reply:
        """`position` tells apart the occurrences of one request, so that samples stay independent."""
        request = request | {"max_tokens": request["max_tokens"] or endpoint.wire.max_tokens}
        seed = None if request["temperature"] == 0 else self._seed
        return self._reply(endpoint, request, purpose, seed, position)

    def embed(self, endpoint: Endpoint, texts: Sequence[str]) -> Reply:
        """The reply's text has a line for each vector."""
        return self._reply(endpoint, {"input": list(texts), "max_tokens": 0}, "embedding")

    def _reply(self, endpoint: Endpoint, request: dict[str, Any], purpose: str, *occurrence: object) -> Reply:
        key = hashlib.sha256(json.dumps([endpoint.identity, request, *occurrence], sort_keys=True).encode()).hexdigest()
        with self._lock:
            turn = self._in_flight.setdefault(key, threading.Semaphore())
        with turn:  # an identical call waits here, and then finds the reply cached
            call = self._archive.call(key)
            cached = call is not None
            call = call or self._fetch(endpoint, request, key, purpose)
        usd = endpoint.cost(call.input_tokens, call.output_tokens, call.cached_tokens)
        return Reply(
            call.text, call.truncated, Usage(usd, call.input_tokens + call.output_tokens, call.seconds), cached
        )

    def _fetch(self, endpoint: Endpoint, request: dict[str, Any], key: str, purpose: str) -> Call:
        delays, kind = iter(RETRY_SECONDS), kinds.of(request)
        while True:
            arguments = kind.arguments(endpoint.wire, request)
            outcome = self._attempt(endpoint, arguments, request["max_tokens"], key, purpose)
            if isinstance(outcome, Call):
                return outcome
            if outcome.kind == "refused" and (change := endpoint.wire.adapt(arguments, outcome.message)):
                self._tell_once(f"{endpoint.name} {change}.")
                continue
            if outcome.kind == "prompt" or (outcome.kind == "refused" and purpose != "probe"):
                if outcome.kind == "refused":  # some outages are sent as a 400; then this fails too, and pauses
                    self._fetch(endpoint, kind.probe(endpoint.wire), "probe", "probe")
                raise RequestRefused(f"the model refused the request: {outcome.message}")
            self.budget.check()  # a call cut off by --time is no outage
            delay = next(delays, None)
            if outcome.kind != "passing" or delay is None or (outcome.retry_after or 0) > LONGEST_RETRY_AFTER:
                pause = Paused(f"{endpoint.name} failed: {outcome.message}")
                self.budget.pause(pause)
                raise pause
            self._tell_once(f"{endpoint.name} failed and is being tried again: {outcome.message}")
            self.budget.sleep(outcome.retry_after or delay * random.SystemRandom().uniform(0.5, 1))

    def _attempt(
        self, endpoint: Endpoint, arguments: dict[str, Any], max_tokens: int, key: str, purpose: str
    ) -> Call | faults.Fault:
        kind = kinds.of(arguments)
        bound = input_bound(kind.texts(arguments))
        with self._slots:
            most_input = bound + self._hidden_tokens[endpoint.identity]
            worst = Usage(endpoint.cost(most_input, max_tokens), most_input + max_tokens)
            with self.budget.reserve(worst), self._clock.job() as seconds:
                timeout = self.budget.call_timeout
                sent = arguments | {"api_key": endpoint.api_key, "max_retries": 0, "timeout": timeout}
                try:  # litellm's timeout is for each read, so a server that trickles bytes is abandoned from outside
                    response, text, truncated = within(timeout + 0.2, lambda: kind.send(sent))
                except Exception as error:
                    fault = faults.classify(error)
                    if fault.maybe_billed:
                        self._settle(endpoint, purpose, worst, estimated=True)
                    return fault
                usage = getattr(response, "usage", None)
                if not (usage and usage.total_tokens):
                    self._tell_once(
                        f"{endpoint.name} reports no token counts, so each call is counted at its worst case."
                    )
                    usage = None
                call = Call(
                    key=key,
                    text=text,
                    truncated=truncated,
                    input_tokens=usage.prompt_tokens if usage else most_input,
                    cached_tokens=getattr(usage and usage.prompt_tokens_details, "cached_tokens", 0) or 0,
                    output_tokens=(usage.completion_tokens or 0) if usage else max_tokens,
                    seconds=seconds(),
                )
                self._hidden_tokens |= {endpoint.identity: call.input_tokens - bound}
                usd = endpoint.cost(call.input_tokens, call.output_tokens, usage=usage)
                self._settle(endpoint, purpose, Usage(usd, call.input_tokens + call.output_tokens), not usage, call)
                return call

    def _settle(self, endpoint: Endpoint, purpose: str, paid: Usage, estimated: bool, *reply: Call) -> None:
        self.budget.charge(paid)
        charge = Charge(
            run_id=self._run_id,
            purpose=purpose,
            model=endpoint.name,
            usd=paid.usd,
            tokens=int(paid.tokens),
            estimated=estimated,
        )
        self._archive.save(charge, *reply)

    def _tell_once(self, text: str) -> None:
        with self._lock:
            is_new = text[:60] not in self._told
            self._told.add(text[:60])
        if is_new:
            self._notify(text)
