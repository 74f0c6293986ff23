"""Turn the user's model flags into something callable, refusing before any spend what could not work."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from metasearch.errors import InputError
from metasearch.models.budget import Usage
from metasearch.runtime.wire import NO_KEY, Wire, load_litellm, missing_keys
from metasearch.store import Call

MOST_REPLY_TOKENS = 128_000
THINKING_TOKENS = 7168
EMBEDDING_TOKENS = 2000  # of each text, unless litellm lists fewer
ROLE = "--role"

Price = tuple[float, ...]  # USD per million tokens: input, output, and perhaps input that the provider had cached


@dataclass(frozen=True)
class ModelOptions:
    name: str = "local"
    api_base: str | None = None
    price: Price | None = None
    reply_tokens: int | None = None  # in place of the usual limit
    spare_price: Price | None = None  # if litellm lists none

    def __post_init__(self) -> None:
        if self.reply_tokens is not None and not 1 <= self.reply_tokens <= MOST_REPLY_TOKENS:
            raise InputError(f"--max-reply-tokens must be from 1 to {MOST_REPLY_TOKENS:,}.")

    @property
    def embedded(self) -> bool:
        return self.name == "local" or self.name.startswith("local:") or self.name.lower().endswith(".gguf")

    def anchored(self) -> "ModelOptions":
        """These options with an absolute path, if they name a file."""
        if not self.name.lower().endswith(".gguf"):
            return self
        return replace(self, name=str(Path(self.name.removeprefix("local:")).expanduser().absolute()))


@dataclass
class Endpoint:
    name: str
    wire: Wire
    identity: str  # replies are shared between runs only under the same identity
    price: Price
    listed: bool = False  # priced by litellm's table, which knows of cached tokens and tiers
    embedded: bool = False
    api_key: str | None = field(default=None, repr=False)  # None leaves litellm to read the environment
    surcharge: float = 1  # the most by which some kind of token, such as reasoning, costs more than a plain one
    size: int | None = None  # the bytes of its weights, if they are on this machine

    @property
    def free(self) -> bool:
        return not any(self.price)

    def usual(self, input_tokens: int, output_tokens: int) -> Usage:
        return Usage(self.cost(input_tokens, output_tokens), input_tokens + output_tokens)

    def usage_of(self, call: Call) -> Usage:
        usd = self.cost(call.input_tokens, call.output_tokens, call.cached_tokens)
        return Usage(usd, call.input_tokens + call.output_tokens, call.seconds)

    def worst(self, input_tokens: int, output_tokens: int) -> Usage:
        return Usage(self.cost(input_tokens, output_tokens) * self.surcharge, input_tokens + output_tokens)

    def cost(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0, usage: Any = None) -> float:
        if not self.listed:
            fresh, output, cached = (*self.price, self.price[0])[:3]
            return ((input_tokens - cached_tokens) * fresh + cached_tokens * cached + output_tokens * output) / 1e6
        litellm = load_litellm()
        if not usage or usage.completion_tokens != output_tokens:
            usage = litellm.Usage(
                prompt_tokens=input_tokens,
                completion_tokens=output_tokens,
                total_tokens=input_tokens + output_tokens,
                prompt_tokens_details={"cached_tokens": cached_tokens},
            )
        counts = {"prompt_tokens": input_tokens, "completion_tokens": output_tokens}
        return float(sum(litellm.cost_per_token(self.wire.model, usage_object=usage, **counts)))


def parse_price(text: str | None, flag: str, before: str = "") -> Price | None:
    if text is None:
        return None
    try:
        price = tuple(float(part.strip().removeprefix("$")) for part in text.split(","))
        if len(price) in (2, 3) and all(0 <= part < math.inf for part in price) and price[2:] <= price[:1]:
            return price
    except ValueError:
        pass
    raise InputError(
        f"{flag} {text!r} is not IN,OUT or IN,OUT,CACHED in USD per million tokens. "
        f"For example: {flag} {before}0.15,0.60"
    )


def hosted_endpoint(options: ModelOptions, flags: str = "--") -> Endpoint:
    """`flags` is how this model's flags start: --, --meta-, --judge-, --embedding- or --role."""
    if options.api_base:
        _check_address(options.api_base, f"{flags}api-base")
    litellm, name = load_litellm(), options.name
    naming = f"{ROLE} NAME=" if flags == ROLE else f"{flags}model "
    try:
        bare, provider, *_ = litellm.get_llm_provider(name)
    except litellm.BadRequestError:
        if not options.api_base:
            raise InputError(
                f"litellm does not know which provider serves {name!r}. "
                f"Write it as PROVIDER/MODEL, such as {naming}openai/gpt-4o-mini, or use `local`."
            ) from None
        bare, provider, name = name, "openai", f"openai/{name}"
    missing = missing_keys(name)
    if missing and not options.api_base:
        raise InputError(f"There is no key for {name}. Set {' or '.join(missing)}, or use {naming}local.")
    entries: list[dict[str, Any]] = [litellm.model_cost.get(key, {}) for key in (f"{provider}/{bare}", bare)]
    entry = next((found for found in entries if found.get("litellm_provider", "").startswith(provider)), {})
    price = options.price or _listed_price(entry) or options.spare_price
    if price is None and flags == ROLE:
        raise InputError(
            f"The price of {name} is unknown, so no budget could be kept. "
            f"Write its role as NAME={options.name},IN,OUT in USD per million tokens, with 0,0 if it is free."
        )
    if price is None:
        form, zero = ("IN", "0") if flags == "--embedding-" else ("IN,OUT", "0,0")
        raise InputError(
            f"The price of {name} is unknown, so no budget could be kept. "
            f"Pass {flags}price {form} in USD per million tokens, or {flags}price {zero} if it is free."
        )
    wire = Wire(name, options.api_base, options.reply_tokens or Wire.max_tokens)
    if entry.get("supports_reasoning"):
        wire.thinking_tokens, wire.ceiling = THINKING_TOKENS, entry.get("max_output_tokens")
    if flags == "--embedding-":
        wire.max_tokens = min(entry.get("max_input_tokens") or EMBEDDING_TOKENS, EMBEDDING_TOKENS)
    identity = f"{options.api_base or ''} {name}"
    listed = options.price is None and any(_listed_price(entry) or ())
    key = NO_KEY if missing else None
    return Endpoint(
        options.name, wire, identity, price, listed, api_key=key, surcharge=_surcharge(entry) if listed else 1
    )


def _surcharge(entry: dict[str, Any]) -> float:
    dearer = {
        "cache_creation_input_token_cost": "input_cost_per_token",
        "output_cost_per_reasoning_token": "output_cost_per_token",
    }
    return max([1.0, *((entry.get(kind) or 0) / entry[plain] for kind, plain in dearer.items() if entry.get(plain))])


def _listed_price(entry: dict[str, Any]) -> Price | None:
    price = entry.get("input_cost_per_token"), entry.get("output_cost_per_token")
    price = (price[0], 0) if entry.get("mode") == "embedding" else price
    if price[0] is None or price[1] is None:
        return None
    return round(price[0] * 1e6, 9), round(price[1] * 1e6, 9)


def _check_address(address: str, flag: str) -> None:
    try:
        url = urlsplit(address)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{flag} must be a URL such as http://127.0.0.1:8000/v1.")
    if url.username or url.password:
        raise InputError(f"{flag} is stored with the run, so it may hold no password. Use the provider's key variable.")
