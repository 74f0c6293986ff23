"""One attempt at a call, and its bill. The worst case is reserved and stored before anything is sent."""

import math
import time
from collections.abc import Callable
from typing import Any

from metasearch.models import cached, client
from metasearch.models.budget import Budget, Usage
from metasearch.models.calls import ProviderCall, arguments_bound
from metasearch.models.clock import SharedClock, within
from metasearch.models.endpoint import Endpoint
from metasearch.models.pricing import served_tier
from metasearch.runtime.faults import Fault, classify
from metasearch.runtime.messages import Response, TokenCounts
from metasearch.store import Call, Charge, Store

# A prompt of this many bytes that is billed as so few tokens has probably been cut.
SUSPECT_BYTES = 20_000
SUSPECT_BYTES_PER_TOKEN = 10


class Meter:
    def __init__(
        self, archive: Store, run_id: str, budget: Budget, notify: Callable[[str], None], charges_cached: bool
    ) -> None:
        self._archive = archive
        self._run_id = run_id
        self._budget = budget
        self._notify = notify
        self._clock = SharedClock()
        self._excesses: dict[str, Call] = {}
        self._charges_cached = charges_cached
        self._charged_keys = {charge.key for charge in archive.charges(run_id)} if charges_cached else set()

    def charge_cached(self, endpoint: Endpoint, call: ProviderCall, row: Call, purpose: str) -> None:
        """Where cached calls are charged, admit and charge one as if it were sent, its time included."""
        if not self._charges_cached or row.key in self._charged_keys:
            return
        input_bound = arguments_bound(call.arguments())
        with self._budget.reserve(endpoint.worst(TokenCounts(input_bound, call.output_limit))):
            paid = endpoint.usage(cached.tokens_of(row), row.seconds)
            charge = self._new_charge(endpoint, purpose, paid, estimated=False)
            charge.key = row.key
            charge.cached = True
            self._archive.add_charge(charge)
            self._budget.charge(paid)
            self._charged_keys.add(row.key)

    def attempt(self, endpoint: Endpoint, call: ProviderCall, key: str, purpose: str) -> Call | Fault | None:
        """Send the call once. A reply is stored under `key`, in one transaction with its charge.

        Returns None if the reply was paid for, but shows that the call should be made again.
        """
        arguments = call.arguments()
        allowed = TokenCounts(arguments_bound(arguments), call.output_limit)
        excess = self._excess(endpoint)
        most = TokenCounts(allowed.input + excess.input_tokens, allowed.output + excess.output_tokens)
        worst = endpoint.worst(most)
        with self._budget.reserve(worst), self._clock.job() as shared_seconds:
            # If the process dies now, this is what the run is taken to have spent.
            charge = self._new_charge(endpoint, purpose, worst, estimated=True)
            self._archive.add_charge(charge)
            started = time.monotonic()
            outcome = self._send(endpoint, call, arguments)
            latency = time.monotonic() - started
            if isinstance(outcome, Fault):
                if outcome.maybe_billed:
                    self._budget.charge(worst)
                else:
                    self._archive.drop_charge(charge)
                return outcome
            raw, response = outcome
            changed: list[Call | Charge] = [charge]
            if tokens := response.usage:
                charge.usd = endpoint.pricing.bill(tokens, raw)
                charge.tokens = tokens.total
                charge.estimated = False
                self._note_surprises(endpoint, raw, tokens, allowed, charge.usd, worst.usd)
                excess.input_tokens = max(excess.input_tokens, tokens.input - allowed.input)
                excess.output_tokens = max(excess.output_tokens, 2 * (tokens.output - allowed.output))
                if tokens.total > allowed.total:
                    changed.append(excess)
            else:
                self._notify(f"{endpoint.name} reports no token counts, so each call is counted at its worst case.")
            self._budget.charge(Usage(charge.usd, charge.tokens))
            if change := call.adapt_to_reply(response):
                self._notify(f"{endpoint.name} {change}.")
                self._archive.save(*changed)
                return None
            if self._charges_cached:
                charge.key = key
                self._charged_keys.add(key)
            row = cached.to_row(key, response, tokens or most, shared_seconds(), latency)
            self._archive.save(*changed, row)
            return row

    def _send(self, endpoint: Endpoint, call: ProviderCall, arguments: dict[str, Any]) -> tuple[Any, Response] | Fault:
        """litellm's reply and the response in it, or the fault."""
        timeout = self._budget.call_timeout
        arguments = arguments | endpoint.credentials.arguments() | {"timeout": timeout}
        try:
            # litellm's timeout is for each read, so a server that trickles bytes is abandoned from outside.
            raw = within(timeout + 0.2, lambda: client.send(arguments))
            return raw, call.read(raw)
        except Exception as error:
            return classify(error, endpoint.credentials.headers)

    def _note_surprises(
        self, endpoint: Endpoint, raw: Any, tokens: TokenCounts, allowed: TokenCounts, usd: float, worst_usd: float
    ) -> None:
        if usd > worst_usd and not math.isclose(usd, worst_usd):
            self._notify(f"{endpoint.name} billed more than its request allowed for. More is reserved from now on.")
        if served_tier(raw) == "priority" and "service_tier" not in endpoint.config.params:
            self._notify(
                f"{endpoint.name} answers on the priority tier, which costs more. "
                "For the standard tier, give it the parameter service_tier=default."
            )
        seems_cut = allowed.input > max(SUSPECT_BYTES, SUSPECT_BYTES_PER_TOKEN * tokens.input)
        if seems_cut and endpoint.free and not endpoint.embedded:  # hosted providers and llama.cpp refuse instead
            self._notify(
                f"{endpoint.name} counted far fewer tokens than it was sent, so its server may be cutting long "
                "prompts. Raise the context size there."
            )

    def _new_charge(self, endpoint: Endpoint, purpose: str, usage: Usage, estimated: bool) -> Charge:
        return Charge(
            run_id=self._run_id,
            purpose=purpose,
            model=endpoint.name,
            usd=usage.usd,
            tokens=int(usage.tokens),
            estimated=estimated,
        )

    def _excess(self, endpoint: Endpoint) -> Call:
        """The most by which an endpoint's counts have passed our bounds. It is kept among the cached calls."""
        key = f"excess {endpoint.identity}"
        if key not in self._excesses:
            none = cached.to_row(key, Response(""), TokenCounts(0, 0), seconds=0, latency=0)
            self._excesses.setdefault(key, self._archive.call(key) or none)
        return self._excesses[key]
