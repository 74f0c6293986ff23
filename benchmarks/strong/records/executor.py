"""A simulated strong model that extracts records. It reacts to the rules and the examples in a request."""

import re
from collections.abc import Mapping
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

from benchmarks.strong.records.language import FIELDS, ORDER, Kind, Value, records_in
from benchmarks.strong.records.orders import CONVENTIONS, OTHER_READING, WRONG_LABELS, Entry, Order, as_record
from benchmarks.strong.records.rules import deciding_rule, read_rules
from benchmarks.strong.world import Messages, dice

# The chance that it miscopies a field.
SLIPS = 0.02
SLIPS_WITH_REASONING = 0.016
UNDEFINED_FIELD = 0.15  # added once the prompt no longer names the field
LONG_PROMPT = 3000  # characters. Each further stretch of this length costs about a point.
LONG_PROMPT_LOSS = 0.01
# The chance that it converts a statement.
GUESSES_CONVENTION = 0.05  # with no rule and no example
MOST_FROM_EXAMPLES = 0.7
TOLD_TO_CONVERT = 0.97
BROAD_RULE_FOLLOWED = 0.8
EXAMPLE_TEACHES = 0.35  # each converted example of the same kind
EXAMPLE_SPREADS = 0.03  # each converted example of the same form, with another cue
EXAMPLE_MISLEADS = 0.08  # each example of the same kind whose label takes the wrong reading
CHURN = 0.15  # the share of requests for which an order's luck is drawn anew

_ASKS_FOR_REASONING = re.compile(r"step[ -]by[ -]step|short steps|step at a time|(?:your|the) reasoning", re.I)
_REASONING = (
    "First I find who is ordering, and set aside the greeting and the sign-off. "
    "Next I pick out how many they want, the day of delivery, the total and the money that they pay in. "
    "Then I put each value in the form that is asked for, and check it against the message.\n"
)
_NO_ORDER = "Read the whole message, find each of the five values, and copy it in the form that is asked for."

Examples = tuple[tuple[Kind, bool], ...]  # each with whether its label is converted


class _Odds(NamedTuple):
    right: float
    other_reading: float


class _Asked(NamedTuple):
    order: Order
    odds: list[_Odds]  # for each field
    reasons: bool
    fingerprint: str


class Executor:
    def __init__(self, orders: Mapping[str, Order]) -> None:
        """`orders` are by number."""
        self._orders = orders
        self._examples = lru_cache(maxsize=2**14)(self._read_example)

    def reply(self, messages: Messages, draw: int | None) -> str:
        asked = self._read(messages)
        if asked is None:
            return _NO_ORDER
        request = f"{asked.fingerprint} {draw}"
        lucks = [entry.luck for entry in asked.order.entries]
        if dice(request)[0] < CHURN:
            lucks = [dice(f"{request} {field}")[0] for field in FIELDS]
        record = _record(tuple(map(_value, asked.order.entries, asked.odds, lucks)))
        return f"{_REASONING if asked.reasons else ''}Answer: {record}"

    def expected_score(self, messages: Messages) -> float | None:
        asked = self._read(messages)
        if asked is None:
            return None
        return fmean(
            odds.right * (1 - WRONG_LABELS) + odds.other_reading * WRONG_LABELS * OTHER_READING for odds in asked.odds
        )

    def _read(self, messages: Messages) -> _Asked | None:
        """The last order is the question. Each earlier one is an example, labelled by the next record."""
        has_system = messages[0][0] == "system"
        system = messages[0][1] if has_system else ""
        turns = messages[1:] if has_system else messages
        conversation = "\n".join([text for _, text in turns])
        pieces = ORDER.split(conversation)
        order = self._orders.get(pieces[-2]) if len(pieces) > 1 else None
        if order is None:
            return None
        mark, system_asks, system_pieces = _read_system(system)
        reasons = system_asks or (conversation != order.text and bool(_ASKS_FOR_REASONING.search(pieces[-1])))
        shown = [*system_pieces, *pieces[1:-2]]
        examples = [
            example
            for number, text in zip(shown[::2], shown[1::2], strict=True)
            if number != order.number
            for example in self._examples(number, text)
        ]
        odds = []
        for field, entry in zip(FIELDS, order.entries, strict=True):
            kind = entry.statement.kind if entry.statement else None
            of_form = tuple([each for each in examples if each[0].form is kind.form]) if kind else ()
            odds.append(_odds(system, field, kind, of_form, reasons))
        return _Asked(order, odds, reasons, mark + conversation)

    def _read_example(self, number: str, text: str) -> Examples:
        order = self._orders.get(number)
        records = records_in(text)
        if not (order and records):
            return ()
        examples = []
        for field, entry in zip(FIELDS, order.entries, strict=True):
            if entry.statement and (converted := entry.statement.is_converted(records[0].get(field))) is not None:
                examples.append((entry.statement.kind, converted))
        return tuple(examples)


_record = lru_cache(maxsize=2**14)(as_record)


def _value(entry: Entry, odds: _Odds, luck: float) -> Value:
    if luck < odds.right:
        return entry.right
    if entry.other_reading and luck < odds.right + odds.other_reading:
        return entry.other_reading
    return entry.slip


@lru_cache(maxsize=2**16)
def _odds(system: str, field: str, kind: Kind | None, examples: Examples, reasons: bool) -> _Odds:
    """`examples` are those of the kind's form."""
    slips = SLIPS_WITH_REASONING if reasons else SLIPS
    slips += LONG_PROMPT_LOSS * max(0, len(system) / LONG_PROMPT - 1)
    if field not in system:
        slips += UNDEFINED_FIELD
    copied = max(0.5, 1 - slips)
    if kind is None:
        return _Odds(copied, 0)
    is_convention = kind in CONVENTIONS
    converts = _chance_of_converting(system, kind, examples)
    right = converts if is_convention else 1 - converts
    right *= (1 - EXAMPLE_MISLEADS) ** examples.count((kind, not is_convention))
    return _Odds(copied * right, copied * (1 - right))


def _chance_of_converting(system: str, kind: Kind, examples: Examples) -> float:
    stays_literal = (1 - EXAMPLE_SPREADS) ** sum(converted for other, converted in examples if other != kind)
    if kind in CONVENTIONS:
        stays_literal *= (1 - GUESSES_CONVENTION) * (1 - EXAMPLE_TEACHES) ** examples.count((kind, True))
    untold = min(MOST_FROM_EXAMPLES, 1 - stays_literal)
    rule = deciding_rule(read_rules(system), kind)
    if rule is None:
        return untold
    told = TOLD_TO_CONVERT if rule.converts else 0
    return told if rule.cues else untold + BROAD_RULE_FOLLOWED * (told - untold)


@lru_cache(maxsize=2048)
def _read_system(system: str) -> tuple[str, bool, list[str]]:
    """A short stand-in for the text, whether it asks for reasoning, and each example's number and text in turn."""
    return repr(dice(system)[:2]), bool(_ASKS_FOR_REASONING.search(system)), ORDER.split(system)[1:]
