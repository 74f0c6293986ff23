"""One attempt at a call, and its bill. The worst case is reserved and stored before anything is sent."""

import math
import time
from collections.abc import Callable
from typing import Any

from metasearch.models import faults, kinds
from metasearch.models.budget import Budget, Usage
from metasearch.models.clock import SharedClock, within
from metasearch.models.endpoint import Endpoint
from metasearch.store import Archive, Call, Charge

TEMPLATE_TOKENS = 128  # what a provider may add to a prompt, beside 8 tokens a message


def input_bound(texts: list[str]) -> int:
    """The most tokens that a prompt can be billed as. No tokenizer makes more than one token of a byte."""
    return TEMPLATE_TOKENS + sum(len(text.encode()) + 8 for text in texts)


class Meter:
    def __init__(
        self, archive: Archive, run_id: str, budget: Budget, notify: Callable[[str], None], charges_cached: bool
    ) -> None:
        self._archive, self._run_id, self._budget, self._notify = archive, run_id, budget, notify
        self._clock = SharedClock()
        self._excesses: dict[str, Call] = {}
        self._charged = {charge.key for charge in archive.charges(run_id)} if charges_cached else None

    def replay(self, endpoint: Endpoint, request: dict[str, Any], call: Call, purpose: str) -> None:
        """Where cached calls are charged, admit and charge one as if it were sent, its time included."""
        if self._charged is None or call.key in self._charged:
            return
        kind = kinds.of(request)
        bound = input_bound(kind.texts(kind.arguments(endpoint.wire, request)))
        with self._budget.reserve(endpoint.worst(bound, kind.output_limit(endpoint.wire, request))):
            paid = endpoint.usage_of(call)
            whose: dict[str, Any] = {
                "run_id": self._run_id,
                "purpose": purpose,
                "model": endpoint.name,
                "key": call.key,
            }
            self._archive.add_charge(Charge(**whose, **_amounts(paid, False), cached=True))
            self._budget.charge(paid)
            self._charged.add(call.key)

    def attempt(
        self, endpoint: Endpoint, arguments: dict[str, Any], limit: int, key: str, purpose: str
    ) -> Call | faults.Fault:
        """`limit` is on the output's tokens. A reply is stored under `key`, in one transaction with its charge."""
        kind, excess = kinds.of(arguments), self._excess(endpoint)
        bound = input_bound(kind.texts(arguments))
        most_input, most_output = bound + excess.input_tokens, limit + excess.output_tokens
        worst = endpoint.worst(most_input, most_output)
        with self._budget.reserve(worst), self._clock.job() as seconds:
            # If the process dies now, this is what the run is taken to have spent.
            charge = Charge(run_id=self._run_id, purpose=purpose, model=endpoint.name, **_amounts(worst, True))
            self._archive.add_charge(charge)
            timeout, started = self._budget.call_timeout, time.monotonic()
            sent = arguments | {"api_key": endpoint.api_key, "max_retries": 0, "timeout": timeout}
            try:  # litellm's timeout is for each read, so a server that trickles bytes is abandoned from outside
                response, text, truncated = within(timeout + 0.2, lambda: kind.send(sent))
            except Exception as error:
                if (fault := faults.classify(error)).maybe_billed:
                    self._budget.charge(worst)
                else:
                    self._archive.drop_charge(charge)
                return fault
            usage = getattr(response, "usage", None)
            counts, paid = _counts(usage), worst
            if counts:
                paid = Usage(endpoint.cost(*counts, usage=usage), counts[0] + counts[1])
                excess.input_tokens = max(excess.input_tokens, counts[0] - bound)
                excess.output_tokens = max(excess.output_tokens, 2 * (counts[1] - limit))
            else:
                self._notify(f"{endpoint.name} reports no token counts, so each call is counted at its worst case.")
            if paid.usd > worst.usd and not math.isclose(paid.usd, worst.usd):
                self._notify(f"{endpoint.name} billed more than its request allowed for. More is reserved from now on.")
            input_tokens, output_tokens, cached_tokens = counts or (most_input, most_output, 0)
            call = Call(
                key=key,
                text=text,
                truncated=truncated or bool(counts and output_tokens == limit > 0),  # some routes drop the reason
                input_tokens=input_tokens,
                cached_tokens=cached_tokens,
                output_tokens=output_tokens,
                seconds=seconds(),
                latency=time.monotonic() - started,
            )
            self._budget.charge(paid)
            if self._charged is not None:
                charge.key = key
                self._charged.add(key)
            self._archive.save(
                charge.sqlmodel_update(_amounts(paid, not counts)), call, *[excess] * (paid.tokens > bound + limit)
            )
            return call

    def _excess(self, endpoint: Endpoint) -> Call:
        """The most by which an endpoint's counts have passed our bounds. It is kept among the cached calls."""
        if (key := f"excess {endpoint.identity}") not in self._excesses:
            counts = dict.fromkeys(("input_tokens", "cached_tokens", "output_tokens", "seconds"), 0)
            self._excesses.setdefault(key, self._archive.call(key) or Call(key=key, text="", truncated=False, **counts))
        return self._excesses[key]


def _amounts(usage: Usage, estimated: bool) -> dict[str, Any]:
    return {"usd": usage.usd, "tokens": int(usage.tokens), "estimated": estimated}


def _counts(usage: Any) -> tuple[int, int, int] | None:
    """Input, output and cached tokens. Some providers count reasoning in the total alone."""
    if not usage or usage.prompt_tokens < 0 or not (usage.prompt_tokens or usage.completion_tokens):
        return None
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens, 0)
    cached = getattr(usage.prompt_tokens_details, "cached_tokens", 0) or 0
    return usage.prompt_tokens, output, min(max(cached, 0), usage.prompt_tokens)
