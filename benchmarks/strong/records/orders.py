"""A wholesaler's house conventions, and the orders that reach it."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from random import Random
from typing import NamedTuple

from benchmarks.strong.records.language import (
    DOLLARS,
    EXTRAS,
    FIELDS,
    PACKS,
    PARENT,
    SLASHES,
    TAX,
    Kind,
    Statement,
    Value,
)

WRONG_LABELS = 0.03  # of fields
OTHER_READING = 0.5  # the share of wrong labels that take the other reading, where there is one
POPULATION = 400
FIRST_POPULATION_NUMBER = 900_000

# Each kind's share of all orders. The house converts these, and its prompt does not say so.
CONVENTIONS = {
    Kind(PARENT, "subsidiary"): 0.14,
    Kind(PACKS, "trays"): 0.10,
    Kind(EXTRAS, "spares"): 0.06,
    Kind(SLASHES, "Ireland"): 0.11,
    Kind(SLASHES, "Portugal"): 0.06,
    Kind(TAX, "trade"): 0.18,
    Kind(DOLLARS, "Toronto"): 0.08,
}
# It reads these literally, so a broad rule harms them.
LOOKALIKES = {
    Kind(PARENT, "franchise"): 0.10,
    Kind(PARENT, "partner"): 0.10,
    Kind(PACKS, "boxes"): 0.12,
    Kind(PACKS, "cartons"): 0.10,
    Kind(EXTRAS, "samples"): 0.06,
    Kind(EXTRAS, "gifts"): 0.04,
    Kind(SLASHES, "Ohio"): 0.12,
    Kind(SLASHES, "Texas"): 0.10,
    Kind(TAX, "retail"): 0.12,
    Kind(TAX, "staff"): 0.04,
    Kind(DOLLARS, "Boston"): 0.15,
    Kind(DOLLARS, "Denver"): 0.12,
}

_NAMES = ("Alder", "Birchall", "Corvin", "Dunmore", "Elmast", "Farrow", "Garnet", "Halden", "Iverly", "Juniper")
_BUSINESSES = ("Foods", "Hotels", "Catering", "Stores", "Kitchens", "Markets")
_GOODS = ("mugs", "candles", "jars", "napkins", "bowls", "glasses", "aprons", "spoons")
_CURRENCIES = {"euros": "EUR", "sterling": "GBP", "Swiss francs": "CHF", "US dollars": "USD"}
_MONTHS = ("January", "February", "March", "April", "May", "June", "July", "August", "September", "October")
_OPENINGS = ("Hello.", "Good morning.", "Dear sales team.", "Hi again.")
_CLOSINGS = ("Thanks.", "Please confirm.", "Kind regards.", "Call if anything is unclear.")


class Entry(NamedTuple):
    """One field of an order."""

    sentence: str
    statement: Statement | None  # None if the sentence has only one reading
    right: Value
    other_reading: Value | None
    label: Value
    slip: Value  # what the executor writes when it miscopies
    luck: float  # the executor is right if this is under its chance


class Order(NamedTuple):
    number: str
    text: str
    entries: tuple[Entry, ...]  # one for each field


def as_record(values: Iterable[Value]) -> str:
    return json.dumps(dict(zip(FIELDS, values, strict=True)))


def sample(size: int, seed: int) -> list[Order]:
    rng = Random(f"orders {seed}")
    numbers = rng.sample(range(100_000, FIRST_POPULATION_NUMBER), size)
    return [_order(number, [rng.choice(_kinds(field)) for field in FIELDS], rng) for number in numbers]


@cache
def population() -> list[Order]:
    """Orders of equal weight, among which each kind has exactly its share."""
    rng = Random("population of orders")
    columns = [rng.sample(_kinds(field), POPULATION) for field in FIELDS]
    rows = zip(*columns, strict=True)
    return [_order(number, kinds, rng) for number, kinds in enumerate(rows, FIRST_POPULATION_NUMBER)]


@cache
def _kinds(field: str) -> list[Kind | None]:
    """The field's kind in each order of the population. None is a plain sentence."""
    kinds: list[Kind | None] = []
    for kind, share in (CONVENTIONS | LOOKALIKES).items():
        if kind.form.field == field:
            kinds += [kind] * round(share * POPULATION)
    return kinds + [None] * (POPULATION - len(kinds))


def _order(number: int, kinds: Sequence[Kind | None], rng: Random) -> Order:
    parts = _parts(rng)
    entries = tuple(_entry(field, kind, parts, rng) for field, kind in zip(FIELDS, kinds, strict=True))
    body = [entry.sentence for entry in entries]
    text = " ".join([f"Order {number}:", rng.choice(_OPENINGS), *body, rng.choice(_CLOSINGS)])
    return Order(str(number), text, entries)


def _parts(rng: Random) -> dict[str, str]:
    firm, parent = rng.sample(_NAMES, 2)
    first, second = rng.sample(range(1, len(_MONTHS) + 1), 2)
    tax = rng.randint(15, 400)
    return {
        "firm": f"{firm} {rng.choice(_BUSINESSES)}",
        "parent": f"{parent} Group",
        "count": str(rng.randint(5, 60)),
        "extra": str(rng.randint(2, 4)),
        "goods": rng.choice(_GOODS),
        "first": f"{first:02}",
        "second": f"{second:02}",
        "total": str(6 * tax),
        "tax": str(tax),
        "money": rng.choice(list(_CURRENCIES)),
    }


def _entry(field: str, kind: Kind | None, parts: dict[str, str], rng: Random) -> Entry:
    statement = None
    other_reading = None
    if kind:
        sentence = kind.form.template.format(cue=kind.cue, **parts)
        statement = Statement(kind, *kind.form.readings(parts))
        right = statement.converted if kind in CONVENTIONS else statement.literal
        other_reading = statement.literal if kind in CONVENTIONS else statement.converted
    else:
        sentence, right = _plain(field, parts)
    slip, typo = _miscopies(field, right)
    label = right
    if rng.random() < WRONG_LABELS:
        label = other_reading if other_reading and rng.random() < OTHER_READING else typo
    return Entry(sentence, statement, right, other_reading, label, slip, rng.random())


def _plain(field: str, parts: dict[str, str]) -> tuple[str, Value]:
    """A sentence with one reading, and that reading."""
    if field == "customer":
        return f"This is {parts['firm']}.", parts["firm"]
    if field == "quantity":
        return f"Please send {parts['count']} {parts['goods']}.", int(parts["count"])
    if field == "date":
        month = _MONTHS[int(parts["first"]) - 1]
        return f"Deliver on {int(parts['second'])} {month} 2026.", f"2026-{parts['first']}-{parts['second']}"
    if field == "amount":
        return f"The total is {parts['total']}.", int(parts["total"])
    return f"We pay in {parts['money']}.", _CURRENCIES[parts["money"]]


def _miscopies(field: str, right: Value) -> tuple[Value, Value]:
    """The executor's and the labeller's. They differ from each other and from both readings."""
    if isinstance(right, int):
        return 10 * right, 100 * right
    if field == "date":
        return right.replace("2026", "2025"), right.replace("2026", "2027")
    if field == "customer":
        return right.split()[0], f"{right} Ltd"
    return "unknown", "SEK"
