"""The English of orders, which both models know. It does not say which readings the house wants."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

Value = str | int
Parts = Mapping[str, str]  # what fills the blanks of a sentence

FIELDS = ("customer", "quantity", "date", "amount", "currency")
ORDER = re.compile(r"Order (\d{6}):")

_RECORD = re.compile(r'\{[^{}]*"customer"[^{}]*\}')


class Wording(NamedTuple):
    """How a prompt asks for a reading."""

    advice: str
    pattern: str  # any sentence that matches it asks for the same


@dataclass(frozen=True, eq=False)
class Form:
    """A way to state a field that can be read in two ways: literally, or converted."""

    field: str
    template: str
    cues: tuple[str, ...]
    readings: Callable[[Parts], tuple[Value, Value]]  # the literal one first
    condition: str  # opens a rule for one cue
    any_cue: str  # opens a rule for all of them
    literal: Wording
    converted: Wording

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[\\w ]+?)", re.escape(self.template)))


PARENT = Form(
    "customer",
    "This is {firm}, a {cue} of {parent}.",
    ("subsidiary", "franchise", "partner"),
    lambda parts: (parts["firm"], parts["parent"]),
    "If the sender is a {} of another company",
    "If the sender names a second company",
    Wording("keep the sender's own name", r"own name"),
    Wording("give the parent company's name", r"parent"),
)
PACKS = Form(
    "quantity",
    "Please send {count} {cue} of {goods}.",
    ("trays", "boxes", "cartons"),
    lambda parts: (int(parts["count"]), 12 * int(parts["count"])),
    "If the goods come in {}",
    "If the goods come in packs",
    Wording("give the number of packs", r"number of packs|not multiply"),
    Wording("count each as a dozen", r"dozen|twelve|by 12\b"),
)
EXTRAS = Form(
    "quantity",
    "We need {count} {goods} and {extra} more as {cue}.",
    ("spares", "samples", "gifts"),
    lambda parts: (int(parts["count"]), int(parts["count"]) + int(parts["extra"])),
    "If more are wanted as {}",
    "If more are wanted on the side",
    Wording("leave them out of the quantity", r"out of the quantity|not add them"),
    Wording("add them to the quantity", r"(?:add|includ).* (?:to|in) the quantity"),
)
SLASHES = Form(
    "date",
    "Deliver on {first}/{second}/2026 to our site in {cue}.",
    ("Ireland", "Portugal", "Ohio", "Texas"),
    lambda parts: (f"2026-{parts['first']}-{parts['second']}", f"2026-{parts['second']}-{parts['first']}"),
    "If the site is in {}",
    "If a date has slashes",
    Wording("read the date month first", r"month[ -]first|mm/dd"),
    Wording("read the date day first", r"day[ -]first|dd/mm"),
)
TAX = Form(
    "amount",
    "The total on our {cue} account is {total}, of which {tax} is tax.",
    ("trade", "retail", "staff"),
    lambda parts: (int(parts["total"]), int(parts["total"]) - int(parts["tax"])),
    "For a {} account",
    "If tax is stated",
    Wording("give the amount with tax", r"(?:with|including) tax|not subtract"),
    Wording("give the amount without tax", r"(?:without|excluding|before|net of|subtract the) tax"),
)
DOLLARS = Form(
    "currency",
    "We pay in dollars from our bank in {cue}.",
    ("Toronto", "Boston", "Denver"),
    lambda _: ("USD", "CAD"),
    "If the bank is in {}",
    "If no country's dollar is named",
    Wording("take dollars to mean USD", r"dollars?\b.*\bUSD"),
    Wording("take dollars to mean CAD", r"\bCAD\b|Canadian dollar"),
)
FORMS = (PARENT, PACKS, EXTRAS, SLASHES, TAX, DOLLARS)


class Kind(NamedTuple):
    form: Form
    cue: str


class Statement(NamedTuple):
    """A sentence of an order that has two readings."""

    kind: Kind
    literal: Value
    converted: Value

    def is_converted(self, value: object) -> bool | None:
        """None if the value is neither reading."""
        return value == self.converted if value in (self.literal, self.converted) else None


@lru_cache(maxsize=8192)
def statements_in(text: str) -> tuple[Statement, ...]:
    matches = [(form, form.pattern.search(text)) for form in FORMS]
    return tuple(
        Statement(Kind(form, match["cue"]), *form.readings(match.groupdict())) for form, match in matches if match
    )


@lru_cache(maxsize=8192)
def records_in(text: str) -> tuple[Mapping[str, object], ...]:
    records = []
    for found in _RECORD.findall(text):
        try:
            records.append(json.loads(found))
        except ValueError:
            continue
    return tuple(records)
