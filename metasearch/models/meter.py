"""One attempt at a call, and its bill. The worst case is reserved and stored before anything is sent."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from metasearch.models import cached, client
from metasearch.models.budget import Budget, Usage
from metasearch.models.calls import ProviderCall, arguments_bound
from metasearch.models.clock import SharedClock, run_with_timeout
from metasearch.models.endpoint import Endpoint
from metasearch.models.overruns import Overruns
from metasearch.models.pricing import served_tier
from metasearch.runtime.faults import Fault, classify
from metasearch.runtime.messages import Response, TokenCounts
from metasearch.store import CachedResponse, Charge, Store

# A prompt of this many bytes that is billed as so few tokens has probably been cut.
SUSPECT_BYTES = 20_000
SUSPECT_BYTES_PER_TOKEN = 10


class Retry(NamedTuple):
    """The call has adapted itself, and should be made again."""

    reason: str  # for the user, to follow the model's name


class Meter:
    def __init__(
        self, archive: Store, run_id: str, budget: Budget, notify: Callable[[str], None], charges_cached: bool
    ) -> None:
        self._archive = archive
        self._run_id = run_id
        self._budget = budget
        self._notify = notify
        self._clock = SharedClock()
        self._overruns = Overruns(archive)
        self._charges_cached = charges_cached
        self._charged_keys = {charge.key for charge in archive.charges(run_id)} if charges_cached else set()

    def charge_cached(self, endpoint: Endpoint, call: ProviderCall, stored: CachedResponse, purpose: str) -> None:
        """Where cached calls are charged, admit and charge one as if it were sent, its time included."""
        if not self._charges_cached or stored.key in self._charged_keys:
            return
        input_bound = arguments_bound(call.arguments())
        with self._budget.reserve(endpoint.worst(TokenCounts(input_bound, call.output_limit))):
            paid = endpoint.usage(cached.tokens_of(stored), stored.seconds)
            charge = self._new_charge(endpoint, purpose, paid, estimated=False)
            charge.key = stored.key
            charge.cached = True
            self._archive.add_charge(charge)
            self._budget.charge(paid)
            self._charged_keys.add(stored.key)

    def attempt(self, endpoint: Endpoint, call: ProviderCall, key: str, purpose: str) -> CachedResponse | Fault | Retry:
        """Send the call once. A reply is stored under `key`, in one transaction with its charge."""
        arguments = call.arguments()
        token_bound = TokenCounts(arguments_bound(arguments), call.output_limit)
        padded_bound = self._overruns.padded(endpoint, token_bound)
        reservation = self._overruns.worst(endpoint, padded_bound)
        with self._budget.reserve(reservation), self._clock.job() as shared_seconds:
            # If the process dies now, this is what the run is taken to have spent.
            charge = self._new_charge(endpoint, purpose, reservation, estimated=True)
            self._archive.add_charge(charge)
            started = time.monotonic()
            outcome = self._send(endpoint, call, arguments)
            latency = time.monotonic() - started
            if isinstance(outcome, Fault):
                if outcome.maybe_billed:
                    self._budget.charge(reservation)
                else:
                    self._archive.drop_charge(charge)
                return outcome
            raw, response = outcome
            if tokens := response.usage:
                charge.usd = endpoint.pricing.bill(tokens, raw)
                charge.tokens = tokens.total
                charge.estimated = False
                self._note_surprises(endpoint, raw, tokens, token_bound, charge.usd, reservation.usd)
                self._overruns.observe(endpoint, token_bound, tokens, charge.usd)
            else:
                self._notify(f"{endpoint.name} reports no token counts, so each call is counted at its worst case.")
            self._budget.charge(Usage(charge.usd, charge.tokens))
            if change := call.adapt_to_reply(response):
                self._archive.save(charge)
                return Retry(change)
            if self._charges_cached:
                charge.key = key
                self._charged_keys.add(key)
            stored = cached.to_row(key, response, tokens or padded_bound, shared_seconds(), latency)
            self._archive.save(charge, stored)
            return stored

    def _send(self, endpoint: Endpoint, call: ProviderCall, arguments: dict[str, Any]) -> tuple[Any, Response] | Fault:
        """litellm's reply and the response in it, or the fault."""
        timeout = self._budget.call_timeout
        arguments = arguments | endpoint.credentials.arguments() | {"timeout": timeout}
        try:
            # litellm's timeout is for each read, so a server that trickles bytes is abandoned from outside.
            raw = run_with_timeout(timeout + 0.2, lambda: client.send(arguments))
            return raw, call.read(raw)
        except Exception as error:
            return classify(error, endpoint.credentials.headers)

    def _note_surprises(
        self, endpoint: Endpoint, raw: Any, tokens: TokenCounts, bound: TokenCounts, usd: float, worst_usd: float
    ) -> None:
        if usd > worst_usd and not math.isclose(usd, worst_usd):
            self._notify(f"{endpoint.name} billed more than its request allowed for. More is reserved from now on.")
        if served_tier(raw) == "priority" and "service_tier" not in endpoint.config.params:
            self._notify(
                f"{endpoint.name} answers on the priority tier, which costs more. "
                "For the standard tier, give it the parameter service_tier=default."
            )
        seems_cut = bound.input > max(SUSPECT_BYTES, SUSPECT_BYTES_PER_TOKEN * tokens.input)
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
