"""How far an endpoint has billed beyond a request's worst case. Later calls reserve that much more."""

from metasearch.models import cached
from metasearch.models.budget import Usage
from metasearch.models.endpoint import Endpoint
from metasearch.runtime.messages import Response, TokenCounts
from metasearch.store import CachedResponse, Store

OUTPUT_MARGIN = 2  # a provider that ignores the output limit once may pass it by more the next time


class Overruns:
    def __init__(self, archive: Store) -> None:
        self._archive = archive
        self._extra_tokens: dict[str, CachedResponse] = {}
        self._price_factors: dict[Endpoint, float] = {}

    def padded(self, endpoint: Endpoint, bound: TokenCounts) -> TokenCounts:
        extra = self._extra(endpoint)
        return TokenCounts(bound.input + extra.input_tokens, bound.output + extra.output_tokens)

    def worst(self, endpoint: Endpoint, tokens: TokenCounts) -> Usage:
        worst = endpoint.worst(tokens)
        return Usage(worst.usd * self._price_factors.get(endpoint, 1), worst.tokens)

    def observe(self, endpoint: Endpoint, bound: TokenCounts, billed: TokenCounts, usd: float) -> None:
        extra = self._extra(endpoint)
        extra.input_tokens = max(extra.input_tokens, billed.input - bound.input)
        extra.output_tokens = max(extra.output_tokens, OUTPUT_MARGIN * (billed.output - bound.output))
        if billed.total > bound.total:
            self._archive.save(extra)
        if expected := endpoint.worst(TokenCounts(billed.input, billed.output)).usd:
            self._price_factors[endpoint] = max(self._price_factors.get(endpoint, 1), round(usd / expected, 6))

    def _extra(self, endpoint: Endpoint) -> CachedResponse:
        """The archive keeps these counts as a row of the call cache, so that later runs start from them."""
        key = f"excess {endpoint.identity}"
        if key not in self._extra_tokens:
            none = cached.to_row(key, Response(""), TokenCounts(0, 0), seconds=0, latency=0)
            self._extra_tokens.setdefault(key, self._archive.call(key) or none)
        return self._extra_tokens[key]
