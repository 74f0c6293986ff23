"""A scripted meta-model for the records world. It knows English and the request, and none of the conventions."""

import re
from collections import Counter
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from benchmarks.strong.records.language import ORDER, Kind, records_in, statements_in
from benchmarks.strong.records.rules import Rule, deciding_rule, read_rules, write_rule
from benchmarks.strong.requests import answer_request
from benchmarks.strong.world import Messages

# The chance that it acts on failures of one kind.
FROM_SEVERAL = 0.95
FROM_ONE = 0.55  # it cannot tell a convention from a wrong label
AGAINST_EVIDENCE = 0.1  # as many targets of the kind take the other reading
# The chance that a rule names no cue, if no row stands against that.
BROAD_FROM_ONE = 0.35
BROAD_FROM_SEVERAL = 0.2
BROAD_FROM_SEVERAL_CUES = 0.6
WITHDRAWS_BROAD_RULE = 0.5  # otherwise it adds an exception
MOST_EDITS = 5

_HEADING = "House conventions:"
_ADVICE = (
    "Read the whole message before you fill in the record.",
    "Copy names and numbers with care.",
    "Check each value against the message.",
    "Do not guess a value from a single word.",
    "Check that the year is the one in the message.",
    "Make sure that no field is missing.",
)


class Row(NamedTuple):
    text: str
    answer: Mapping[str, object]
    target: Mapping[str, object]


class Reading(NamedTuple):
    """How a shown target reads a statement."""

    kind: Kind
    converted: bool
    missed: bool  # the answer took the other reading


def meta_reply(messages: Messages) -> str:
    rng = Random(repr(messages))
    return answer_request(messages, lambda prompt, texts: _Draft(prompt, read_rows(texts), rng).rewritten())


def read_rows(texts: list[str]) -> list[Row]:
    """The first record after an order is the answer, and the last is the target.

    An order that is shown again counts once, as a failure if it ever was one.
    """
    rows: dict[str, Row] = {}
    for text in texts:
        pieces = ORDER.split(text)
        for number, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            records = records_in(rest)
            if records and (number not in rows or rows[number].answer == rows[number].target):
                rows[number] = Row(rest.partition("\n")[0], records[0], records[-1])
    return list(rows.values())


def _readings(row: Row) -> list[Reading]:
    readings = []
    for statement in statements_in(row.text):
        field = statement.kind.form.field
        wanted = statement.is_converted(row.target.get(field))
        given = statement.is_converted(row.answer.get(field))
        if wanted is not None:
            readings.append(Reading(statement.kind, wanted, missed=given is not None and given != wanted))
    return readings


class _Draft:
    def __init__(self, prompt: str, rows: list[Row], rng: Random) -> None:
        self._text = prompt.strip()
        self._rows = rows
        self._readings = [reading for row in rows for reading in _readings(row)]
        self._rng = rng
        self._edits: list[str] = []

    def rewritten(self) -> tuple[str, str]:
        """A rationale, and the new prompt."""
        for failure, count in Counter(each for each in self._readings if each.missed).most_common():
            if self._rng.random() < self._chance_of_acting(failure, count):
                self._mend(failure, count)
        if not self._edits:
            self._add(self._rng.choice([text for text in _ADVICE if text not in self._text] or _ADVICE))
        wrong = sum(row.answer != row.target for row in self._rows)
        summary = f"{wrong} of the {len(self._rows)} orders shown have a wrong field."
        return " ".join([summary, *self._edits]), self._text

    def _chance_of_acting(self, failure: Reading, count: int) -> float:
        votes = Counter(each.converted for each in self._readings if each.kind == failure.kind)
        if votes[not failure.converted] >= votes[failure.converted]:
            return AGAINST_EVIDENCE
        return FROM_SEVERAL if count > 1 else FROM_ONE

    def _mend(self, failure: Reading, count: int) -> None:
        form, cue = failure.kind
        rule = deciding_rule(read_rules(self._text), failure.kind)
        if rule is None:
            is_broad = self._rng.random() < self._chance_of_broad_rule(failure, count)
            self._add(write_rule(form, None if is_broad else cue, failure.converted))
        elif rule.converts == failure.converted:
            if not rule.cues and rule.sentence not in " ".join(self._edits):
                self._add(write_rule(form, cue, failure.converted))
        elif rule.cues or self._rng.random() < WITHDRAWS_BROAD_RULE:
            self._withdraw(rule)
            if failure.converted:
                self._add(write_rule(form, cue, converts=True))
        else:
            self._add(write_rule(form, cue, failure.converted))

    def _chance_of_broad_rule(self, failure: Reading, count: int) -> float:
        of_form = [each for each in self._readings if each.kind.form is failure.kind.form]
        if any(each.converted != failure.converted for each in of_form):
            return 0
        if len({each.kind for each in of_form if each.missed}) > 1:
            return BROAD_FROM_SEVERAL_CUES
        return BROAD_FROM_SEVERAL if count > 1 else BROAD_FROM_ONE

    def _withdraw(self, rule: Rule) -> None:
        """A broad rule gives way to precise ones, for the kinds that it is shown to suit."""
        if len(self._edits) == MOST_EDITS:
            return
        sentence = re.escape(rule.sentence)
        self._text = re.sub(rf"(?m)\n- {sentence}$|{sentence} ?", "", self._text, count=1)
        self._edits.append(f"Removed: {rule.sentence}")
        for each in self._readings:
            if not rule.cues and each.kind.form is rule.form and each.converted == rule.converts:
                self._add(write_rule(rule.form, each.kind.cue, rule.converts))

    def _add(self, sentence: str) -> None:
        if len(self._edits) == MOST_EDITS or sentence in self._text:
            return
        if _HEADING not in self._text:
            self._text += f"\n\n{_HEADING}"
        self._text += f"\n- {sentence}"
        self._edits.append(f"Added: {sentence}")
