"""A support desk's house rules, and the tickets that reach it."""

from dataclasses import dataclass
from functools import cached_property
from random import Random
from typing import NamedTuple

from benchmarks.strong.language import DETAILS, QUEUES, TOPICS

WRONG_LABELS = 0.03
PLAIN_SHARE = 0.35  # of ordinary tickets, which mention no detail
POPULATION_OF_A_KIND = 20
FIRST_POPULATION_NUMBER = 900_000

_PRODUCTS = ("lamp", "kettle", "speaker", "blender", "heater", "camera", "toothbrush", "scale", "fan", "radio")
_OPENINGS = ("Hello.", "Hi there.", "Good morning.", "Dear team,", "Sorry to bother you.", "Quick one for you.")
_CLOSINGS = ("Thanks.", "Please let me know soon.", "What happens next?", "I hope you can help.", "Kind regards.")
_RAMBLINGS = (
    "There may be something else wrong too, but I am not sure how to put it.",
    "A colleague of yours told me something different last time.",
    "Perhaps that is not the real problem, it has all been rather confusing.",
)


class Kind(NamedTuple):
    """A house rule that the user's prompt leaves out."""

    topic: str
    detail: str
    queue: str
    share: float  # of all tickets
    needs_example: bool = False  # the executor applies its rule only beside a solved example


class Cell(NamedTuple):
    """Tickets that are alike to the executor."""

    topic: str
    detail: str | None
    kind: Kind | None = None
    borderline: bool = False


class Ticket(NamedTuple):
    number: str
    text: str
    cell: Cell
    queue: str  # the right one
    label: str
    mistake: str  # what the executor says when it is unlucky
    luck: float  # the executor is right if this is under its chance


@dataclass(frozen=True)
class Desk:
    kinds: tuple[Kind, ...]
    borderline_share: float = 0.1
    reserved_detail: str | None = None  # no ordinary ticket mentions it

    @cached_property
    def shares(self) -> dict[Cell, float]:
        shares = {Cell(kind.topic, kind.detail, kind): kind.share for kind in self.kinds}
        taken = {(kind.topic, kind.detail) for kind in self.kinds}
        topic_share = (1 - sum(shares.values())) / len(TOPICS)
        borderline = self.borderline_share / (1 - sum(shares.values()))
        for topic in TOPICS:
            details = [name for name in DETAILS if (topic, name) not in taken and name != self.reserved_detail]
            parts = [(None, PLAIN_SHARE), *((name, (1 - PLAIN_SHARE) / len(details)) for name in details)]
            for detail, part in parts:
                shares[Cell(topic, detail)] = topic_share * part * (1 - borderline)
                shares[Cell(topic, detail, borderline=True)] = topic_share * part * borderline
        return shares

    def sample(self, size: int, seed: int) -> list[Ticket]:
        rng = Random(f"tickets {seed}")
        numbers = rng.sample(range(100_000, FIRST_POPULATION_NUMBER), size)
        cells = rng.choices(list(self.shares), list(self.shares.values()), k=size)
        return [_ticket(number, cell, rng) for number, cell in zip(numbers, cells, strict=True)]

    @cached_property
    def population(self) -> list[tuple[Ticket, float]]:
        """Every cell, with its weight. A rare kind has several tickets, since retrieval treats them differently."""
        rng = Random("population")
        weighted: list[tuple[Ticket, float]] = []
        for cell, share in self.shares.items():
            copies = POPULATION_OF_A_KIND if cell.kind else 1
            for _ in range(copies):
                weighted.append((_ticket(FIRST_POPULATION_NUMBER + len(weighted), cell, rng), share / copies))
        return weighted


def _ticket(number: int, cell: Cell, rng: Random) -> Ticket:
    topic = TOPICS[cell.topic]
    parts = [rng.choice(topic.sentences).format(rng.choice(_PRODUCTS))]
    if cell.detail:
        parts.append(rng.choice(DETAILS[cell.detail].sentences))
    if cell.borderline:
        parts.append(rng.choice(_RAMBLINGS))
    text = " ".join([f"Ticket {number}:", rng.choice(_OPENINGS), *parts, rng.choice(_CLOSINGS)])
    queue = cell.kind.queue if cell.kind else topic.usual_queue
    others = [name for name in QUEUES if name != queue]
    label = rng.choice(others) if rng.random() < WRONG_LABELS else queue
    mistake = topic.usual_queue if cell.kind else rng.choice(others)
    return Ticket(str(number), text, cell, queue, label, mistake, rng.random())
