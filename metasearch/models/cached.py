"""A response as the archive's call cache stores it."""

from dataclasses import asdict
from typing import cast

from metasearch.runtime.messages import FinishReason, Response, TokenCounts, ToolCall
from metasearch.store import CachedResponse


def to_row(key: str, response: Response, tokens: TokenCounts, seconds: float, latency: float) -> CachedResponse:
    return CachedResponse(
        key=key,
        text=response.text,
        truncated=response.truncated,
        finish_reason=response.finish_reason,
        tool_calls=[asdict(call) for call in response.tool_calls],
        reasoning=list(response.reasoning),
        input_tokens=tokens.input,
        cached_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
        reasoning_tokens=tokens.reasoning,
        seconds=seconds,
        latency=latency,
    )


def tokens_of(row: CachedResponse) -> TokenCounts:
    return TokenCounts(
        row.input_tokens, row.output_tokens, row.cached_tokens, row.cache_write_tokens, row.reasoning_tokens
    )


def response_of(row: CachedResponse) -> Response:
    return Response(
        text=row.text,
        tool_calls=tuple(ToolCall(**call) for call in row.tool_calls),
        finish_reason=cast(FinishReason, row.finish_reason or ("length" if row.truncated else "stop")),
        usage=tokens_of(row),
        reasoning=tuple(row.reasoning),
    )


def is_legacy_empty_cutoff(row: CachedResponse) -> bool:
    """Whether version 0.1, which did not learn that a model thinks, stored a reply that was cut off while empty."""
    return row.finish_reason is None and row.truncated and not row.text
