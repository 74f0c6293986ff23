"""What the user says of one model: its name, address, price, request parameters and headers."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metasearch.errors import InputError
from metasearch.runtime.model_config import header_variable

MAX_REPLY_TOKENS = 128_000
TOOL_CALLING = ("auto", "native", "text")

# USD per million tokens: of input, of output, and perhaps of input read from, and written to, the provider's cache.
Price = tuple[float, ...]

# These are matched in a name without its case and punctuation, since each provider has its own spelling.
_SECRET_PARAMETER = re.compile(
    r"secret|password|credentials|authorization|(api|access)key|^(.*(access|api|auth|bearer|identity|session)|azuread)?token$"
)
_SET_ELSEWHERE = {
    "Use {flags}model.": ("model", "custom_llm_provider"),
    "Use {flags}api-base.": ("api_base", "base_url"),
    "Use --max-reply-tokens.": ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"),
    "Use {flags}header, whose values are not stored.": ("extra_headers", "headers", "default_headers"),
    "A design sets it.": ("messages", "tools", "functions"),
    "It would make calls that the budget cannot count.": (
        *("n", "best_of", "candidate_count", "stream", "stream_options", "timeout", "max_retries", "num_retries"),
        *("retry_policy", "fallbacks", "context_window_fallback_dict", "model_list", "mock_response", "caching"),
        "drop_params",
    ),
}
_GROUPS_OF_PARAMETERS = ("extrabody", "generationconfig", "inferenceconfig", "options")


@dataclass(frozen=True)
class Header:
    variable: str  # the environment variable that holds its value, if that was not given
    value: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class ModelOptions:
    name: str = "local"
    api_base: str | None = None
    price: Price | None = None
    reply_tokens: int | None = None  # in place of the usual limit
    spare_price: Price | None = None  # the fallback, if litellm lists no price
    params: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, Header] = field(default_factory=dict)  # by name
    tool_calling: str = "auto"

    def __post_init__(self) -> None:
        if self.reply_tokens is not None and not 1 <= self.reply_tokens <= MAX_REPLY_TOKENS:
            raise InputError(f"--max-reply-tokens must be from 1 to {MAX_REPLY_TOKENS:,}.")
        if self.tool_calling not in TOOL_CALLING:
            raise InputError(f"--tool-calling is one of {', '.join(TOOL_CALLING)}, not {self.tool_calling!r}.")

    @property
    def embedded(self) -> bool:
        return self.name == "local" or self.name.startswith("local:") or self.name.lower().endswith(".gguf")

    def for_storage(self) -> "ModelOptions":
        """These options with no header's value, and with an absolute path if they name a file."""
        name = self.name
        if name.lower().endswith(".gguf"):
            name = str(Path(name.removeprefix("local:")).expanduser().absolute())
        return replace(self.with_header_values({}), name=name)

    def with_header_values(self, values: Mapping[str, str | None]) -> "ModelOptions":
        """`values` are by each header's variable."""
        headers = {name: Header(each.variable, values.get(each.variable)) for name, each in self.headers.items()}
        return replace(self, headers=headers)


def parse_price(text: str | None, flag: str, example_prefix: str = "") -> Price | None:
    if text is None:
        return None
    try:
        price = tuple(float(part.strip().removeprefix("$")) for part in text.split(","))
    except ValueError:
        price = ()
    is_valid = len(price) in (2, 3, 4) and all(0 <= part < math.inf for part in price)
    if not is_valid or (len(price) > 2 and price[2] > price[0]):
        raise InputError(
            f"{flag} {text!r} is not IN,OUT[,CACHED[,WRITTEN]] in USD per million tokens. "
            f"For example: {flag} {example_prefix}0.15,0.60"
        )
    return price


def parse_params(given: Mapping[str, Any] | Iterable[str], flags: str) -> dict[str, Any]:
    """From a dict, or from texts such as KEY=VALUE. `flags` is how this model's flags start, as in --meta-."""
    flag = f"{flags}param"
    pairs = given.items() if isinstance(given, Mapping) else [_read_param(text, flag) for text in given]
    try:
        params: dict[str, Any] = json.loads(json.dumps(dict(pairs), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"{flag} takes only values that JSON can hold: {error}.") from None
    for name in _all_names(params):
        if _SECRET_PARAMETER.search(_normalised(name)):
            raise InputError(f"{flag} is stored with the run, so it may not hold {name}. Use the provider's variable.")
    for name in _parameter_names(params):
        for advice, names in _SET_ELSEWHERE.items():
            if _normalised(name) in map(_normalised, names):
                raise InputError(f"{flag} cannot set {name}. {advice.format(flags=flags)}")
    return params


def parse_headers(given: Mapping[str, str] | Iterable[str], flags: str) -> dict[str, Header]:
    """From a dict, or from texts such as "NAME: VALUE". A bare name takes its value from the environment."""
    texts = [f"{name}: {value}" for name, value in given.items()] if isinstance(given, Mapping) else given
    flag = f"{flags}header"
    headers = {}
    for text in texts:
        found = re.fullmatch(r"\s*([A-Za-z0-9_-]+)\s*(?:[:=]\s*([ -~]*?))?\s*", str(text))
        if not found:  # the text is not quoted, since it may be a secret
            raise InputError(
                f'{flag} is "NAME: VALUE" in ASCII, or a NAME whose value is in {header_variable("NAME", flag)}.'
            )
        headers[found[1]] = Header(header_variable(found[1], flag), found[2] or None)
    return headers


def _all_names(value: Any) -> Iterator[str]:
    """The keys at every depth, but for those of a reply's schema."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield name
            if name != "response_format":
                yield from _all_names(inner)


def _parameter_names(params: dict[str, Any]) -> Iterator[str]:
    for name, value in params.items():
        yield name
        if _normalised(name) in _GROUPS_OF_PARAMETERS and isinstance(value, dict):
            yield from _parameter_names(value)


def _normalised(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _read_param(text: str, flag: str) -> tuple[str, Any]:
    found = re.fullmatch(r"\s*([A-Za-z_][\w-]*)\s*=(.*)", str(text), re.S)
    if not found:
        raise InputError(f"{flag} {text!r} is not KEY=VALUE. For example: {flag} service_tier=flex")
    try:
        return found[1], json.loads(found[2])
    except ValueError:
        return found[1], found[2]
