"""What the harness needs of a simulated world, and the prices that every tool pays."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from metasearch.tasks import Row

Messages = tuple[tuple[str, str], ...]  # each one's role and text

CHARACTERS_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 3


class Tariff(NamedTuple):
    """Prices are dollars for a million tokens."""

    model: str
    input_price: float
    output_price: float
    reasoning_tokens: int  # billed with each reply, and never shown

    def tokens(self, messages: Messages, reply: str) -> tuple[int, int]:
        characters = sum([len(text) for _, text in messages])
        sent = characters // CHARACTERS_PER_TOKEN + TOKENS_PER_MESSAGE * len(messages)
        return sent, len(reply) // CHARACTERS_PER_TOKEN + 1 + self.reasoning_tokens

    def usd(self, sent: int, received: int) -> float:
        return (sent * self.input_price + received * self.output_price) / 1e6


EXECUTOR = Tariff("executor", 0.25, 2, 0)
META = Tariff("meta", 2, 10, 500)


class Ceilings(NamedTuple):
    """The best true scores, in points."""

    prompt_only: float
    overall: float


class World(Protocol):
    """A task with its two models. A seed chooses the rows, and nothing else."""

    @property
    def description(self) -> str:
        """The user's prompt without the line on the answer's format that metasearch adds for `metric`."""

    @property
    def prompt(self) -> str:
        """The user's whole system prompt."""

    @property
    def metric(self) -> str:
        """The name of metasearch's metric that agrees with `score`."""

    @property
    def rows(self) -> Sequence[Row]:
        """What a tool is given. Some targets are wrong."""

    @property
    def population(self) -> Sequence[tuple[Row, float]]:
        """Other rows, with right targets, and weights that add up to one."""

    @property
    def ceilings(self) -> Ceilings: ...

    def reply(self, messages: Messages, draw: int | None = None) -> str:
        """The executor's reply. `draw` numbers the samples of one request, and is None at temperature zero."""

    def expected_score(self, messages: Messages) -> float | None:
        """The mean score of the reply, over luck and wrong targets. None if the request asks about no row."""

    def score(self, reply: str, target: str) -> float: ...

    def feedback(self, reply: str, target: str) -> str:
        """What gepa is told of a reply. It gives the target."""

    def meta_reply(self, messages: Messages) -> str:
        """The meta-model's reply, which depends on nothing but the request."""


def read_turns(turns: Sequence[Mapping[str, Any]]) -> Messages:
    """Messages from OpenAI's form."""
    return tuple((turn["role"], _text(turn.get("content") or "")) for turn in turns)


def _text(content: str | Sequence[Mapping[str, Any]]) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def dice(text: str) -> tuple[float, float, float]:
    """Three independent numbers from 0 to 1 that depend on the text alone."""
    bits = int.from_bytes(hashlib.blake2s(text.encode(), digest_size=9).digest())
    return (bits >> 48) / 2**24, (bits >> 24 & 0xFFFFFF) / 2**24, (bits & 0xFFFFFF) / 2**24
