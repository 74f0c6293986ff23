"""A model that the gateway can call."""

from dataclasses import dataclass, field

from metasearch.models.budget import Usage
from metasearch.models.options import ModelOptions, Price
from metasearch.models.pricing import Pricing
from metasearch.runtime.messages import TokenCounts
from metasearch.runtime.model_config import THINKING_TOKENS, Credentials, ModelConfig


@dataclass(frozen=True, eq=False)
class Endpoint:
    name: str  # as the user wrote it
    config: ModelConfig
    identity: str  # replies are shared between runs only under the same identity
    pricing: Pricing
    credentials: Credentials = field(default_factory=Credentials)
    embedded: bool = False
    size: int | None = None  # the bytes of its weights, if they are on this machine
    usually_thinks: bool = False  # when a design does not say how hard to think
    notes: tuple[str, ...] = ()  # what the user should know of it before a run

    @property
    def price(self) -> Price:
        return self.pricing.price

    @property
    def free(self) -> bool:
        return not any(self.price)

    def usage(self, tokens: TokenCounts, seconds: float = 0) -> Usage:
        return Usage(self.pricing.cost(tokens), tokens.total, seconds)

    def worst(self, tokens: TokenCounts) -> Usage:
        return Usage(self.pricing.worst(tokens), tokens.total)


def apply_options(config: ModelConfig, options: ModelOptions) -> None:
    """Put the user's own choices into a model's config."""
    config.params = options.params
    config.headers = list(options.headers)
    if options.tool_calling != "auto":
        config.native_tools = options.tool_calling == "native"
        config.unsupported = [feature for feature in config.unsupported if feature != "tools"]
    if options.tool_calling == "text":
        config.unsupported.append("tools")
    match options.params.get("thinking"):
        case {"budget_tokens": int(budget)} if budget > 0:  # Anthropic wants the output limit to exceed it
            config.thinking_tokens = max(budget, THINKING_TOKENS)
