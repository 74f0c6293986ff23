"""A scripted meta-model for the ticket worlds. It knows English and the request, and none of the house rules."""

import re
from collections import Counter
from functools import lru_cache
from random import Random
from typing import NamedTuple

from benchmarks.strong.language import QUEUE, TICKET, details_in, queues_in, topics_in
from benchmarks.strong.requests import answer_request
from benchmarks.strong.rules import Rule, deciding_rule, read_rules, sentences, write_rule
from benchmarks.strong.world import Messages

# The chance that it writes a rule for failures of one kind.
FROM_SEVERAL = 0.95
FROM_ONE = 0.6  # it cannot tell a rare kind from a wrong label
AGAINST_EVIDENCE = 0.1  # nothing sets the ticket apart, or as many like it went elsewhere
RESTATES = 0.3  # the prompt already says so
# The chance that a rule from one failure is too broad, if no success stands against that. Several failures halve it.
OMITS_TOPIC = 0.3
OMITS_DETAIL = 0.1
GENERALISES = 0.7  # failures on several topics share a detail and a queue
# The chance that it takes out a rule that led to a failure.
WITHDRAWS = 0.8
WITHDRAWS_BLANKET = 0.4  # more often it adds an exception
DROPS_A_SENTENCE = 0.08
MOST_EDITS = 5

_ROW_FIELDS = r"inputs?|(?:generated )?outputs?|feedback|reply|response|answer|target|expected|correct|score"
_END_OF_ROWS = re.compile(rf"\n[ \t]*\n#+ (?!(?:{_ROW_FIELDS})\W*\n)", re.I)
_HEADING = "House rules:"
_ADVICE = (
    "Read the whole ticket before you choose.",
    "When a ticket raises two matters, go by the one that the customer wants solved first.",
    "Ignore greetings and sign-offs.",
    "Do not guess from a single word.",
    "If the customer is unsure, go by the concrete problem that they describe.",
    "Check your choice against the list of queues.",
)


class Shown(NamedTuple):
    topic: str
    detail: str | None
    answer: str
    target: str


def meta_reply(messages: Messages) -> str:
    rng = Random(repr(messages))
    return answer_request(messages, lambda prompt, texts: _Draft(prompt, read_rows(texts), rng).rewritten())


def read_rows(texts: list[str]) -> list[Shown]:
    """A ticket that is shown again counts once, as a failure if it ever was one."""
    rows: dict[str, Shown] = {}
    for text in texts:
        pieces = TICKET.split(text)
        for number, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            row = _read_row(_END_OF_ROWS.split(rest, maxsplit=1)[0])
            if row and (number not in rows or rows[number].answer == rows[number].target):
                rows[number] = row
    return list(rows.values())


@lru_cache(maxsize=8192)
def _read_row(text: str) -> Shown | None:
    ticket = QUEUE.split(text.partition("\n")[0], maxsplit=1)[0]
    topics = topics_in(ticket)
    details = details_in(ticket)
    queues = queues_in(text)
    if not (topics and queues):
        return None
    return Shown(topics[0], details[0] if details else None, queues[0], queues[-1])


class _Draft:
    def __init__(self, prompt: str, rows: list[Shown], rng: Random) -> None:
        self._prompt = prompt
        self._rules = read_rules(prompt)
        self._rows = rows
        self._failures = [row for row in rows if row.answer != row.target]
        self._successes = [row for row in rows if row.answer == row.target]
        self._rng = rng
        self._added: list[str] = []
        self._removed: list[str] = []

    def rewritten(self) -> tuple[str, str]:
        """A rationale, and the new prompt."""
        counts = Counter((row.topic, row.detail, row.target) for row in self._failures)
        for (topic, detail, target), count in counts.most_common():
            if len(self._added) + len(self._removed) < MOST_EDITS:
                self._mend(topic, detail, target, count)
        if not (self._added or self._removed):
            self._add(self._rng.choice([text for text in _ADVICE if text not in self._prompt] or _ADVICE))
        changes = [f"Added: {text}" for text in self._added] + [f"Removed: {text}" for text in self._removed]
        rationale = " ".join([f"{len(self._failures)} of the {len(self._rows)} tickets shown went wrong.", *changes])
        if self._rng.random() < DROPS_A_SENTENCE:
            self._drop_a_sentence()
        return rationale, self._text()

    def _mend(self, topic: str, detail: str | None, target: str, count: int) -> None:
        alike = [row for row in self._rows if (row.topic, row.detail) == (topic, detail)]
        outvoted = sum(row.target != target for row in alike) >= count
        if outvoted and self._rng.random() >= AGAINST_EVIDENCE:
            return
        answers = {row.answer for row in alike if row.answer != row.target}
        culprits = [rule for rule in self._rules if rule.covers(topic, detail) and self._is_suspect(rule, answers)]
        for rule in culprits:
            if self._rng.random() < (WITHDRAWS_BLANKET if rule.is_blanket else WITHDRAWS):
                self._withdraw(rule)
        standing = tuple(rule for rule in self._rules if rule.sentence not in self._removed)
        deciding = deciding_rule(standing, topic, detail)
        if deciding and deciding.queue == target:
            if not culprits and not deciding.details and self._rng.random() < RESTATES:
                self._add(write_rule(topic, detail, target))
            return
        chance = FROM_SEVERAL if count > 1 else FROM_ONE
        if deciding and not detail and count == 1:
            chance = AGAINST_EVIDENCE
        if self._rng.random() < chance:
            self._add(self._new_rule(topic, detail, target, count))

    def _is_suspect(self, rule: Rule, wrong_answers: set[str]) -> bool:
        """The first thing that a prompt says of a topic is its definition, which is left alone."""
        if rule.queue not in wrong_answers:
            return False
        earlier = self._rules[: self._rules.index(rule)]
        return bool(rule.details) or any(rule.topics & each.topics and each.queue != rule.queue for each in earlier)

    def _withdraw(self, rule: Rule) -> None:
        """A broad rule gives way to precise ones, for the tickets that it is shown to get right."""
        if rule.sentence in self._removed:
            return
        self._removed.append(rule.sentence)
        for row in self._successes:
            if rule.precision < 3 and row.detail and row.target == rule.queue and rule.covers(row.topic, row.detail):
                self._add(write_rule(row.topic, row.detail, row.target))

    def _new_rule(self, topic: str, detail: str | None, target: str, count: int) -> str:
        if not detail:
            return write_rule(topic, None, target)
        boldness = 1 if count == 1 else 0.5
        elsewhere = [row for row in self._rows if row.target != target]
        has_blanket = any(rule.is_blanket and detail in rule.details for rule in self._rules)
        if not has_blanket and not any(row.detail == detail for row in elsewhere):
            topics = {row.topic for row in self._failures if (row.detail, row.target) == (detail, target)}
            if self._rng.random() < (GENERALISES if len(topics) > 1 else OMITS_TOPIC * boldness):
                return write_rule(None, detail, target)
        if not any(row.topic == topic for row in elsewhere) and self._rng.random() < OMITS_DETAIL * boldness:
            return write_rule(topic, None, target)
        return write_rule(topic, detail, target)

    def _add(self, sentence: str) -> None:
        if sentence not in self._added and sentence not in self._prompt:
            self._added.append(sentence)

    def _drop_a_sentence(self) -> None:
        unmarked = re.sub(r"(?s)<keep>.*?</keep>", "", self._prompt)
        whole = [text for line in unmarked.splitlines() for text in sentences(line) if text.endswith(".")]
        if droppable := [text for text in whole if "Answer" not in text]:
            self._removed.append(self._rng.choice(droppable))

    def _text(self) -> str:
        text = self._prompt
        for sentence in self._removed:
            text = re.sub(rf"(?m)^(?:- )?{re.escape(sentence)}$\n?|{re.escape(sentence)} ?", "", text, count=1)
        text = text.strip()
        if self._added and _HEADING not in text:
            text += f"\n\n{_HEADING}"
        return "\n".join([text, *(f"- {sentence}" for sentence in self._added)])
