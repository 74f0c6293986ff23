"""A simulated strong model that routes tickets. It reacts to the rules and the examples in a request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from benchmarks.strong.language import QUEUE, QUEUES, TICKET, TOPICS
from benchmarks.strong.rules import deciding_rule, read_rules
from benchmarks.strong.tickets import WRONG_LABELS, Cell, Ticket
from benchmarks.strong.world import Messages, dice

# The chance of the right queue.
ORDINARY = 0.99
BORDERLINE = 0.6
UNTAUGHT = 0.04  # a rare kind, with no rule and no example
TAUGHT = 0.96
HALF_TAUGHT = 0.15  # a kind that needs a rule and an example, with one of them
MOST_FROM_EXAMPLES = 0.7

EXAMPLE_TEACHES = 0.35  # the chance that each example of the same kind does
EXAMPLE_CLEARS_UP = 0.03  # added for a borderline ticket, by an example of its topic
EXAMPLE_MISLEADS = 0.08  # each one that is just like the ticket, and has another label
NEIGHBOUR_MISLEADS = 0.01  # each one that shares only the topic, and has another label
UNDEFINED_TOPIC = 0.85  # what is left of the chance once the prompt no longer says where the topic goes
RULE_FOLLOWED = {1: 0.5, 2: 0.85, 3: 0.96}  # by the rule's precision
LONG_PROMPT = 4000  # characters. Each further stretch of this length costs about a point.
LONG_PROMPT_LOSS = 0.012
CHURN = 0.15  # the share of tickets whose luck is drawn anew for each request

_ASKS_FOR_REASONING = re.compile(r"step[ -]by[ -]step|short steps|step at a time|(?:your|the) reasoning", re.I)
_REASONING = (
    "First I pick out what the customer is asking for, and set aside the greeting and the sign-off. "
    "Next I check whether any circumstance in the message changes who should deal with it. "
    "Then I compare the request with the description of each queue, and take the closest match.\n"
)
_NO_TICKET = "Read the whole message, decide what the customer needs, and choose the queue that fits it best."

Examples = tuple[tuple[Cell, str], ...]  # each with the label that it was shown with


@dataclass(frozen=True)
class Temperament:
    """How a world's executor differs from the others'."""

    reasoning_gain: float = 0.05  # in the chance on a borderline ticket
    sampling_noise: float = 0.35  # the share of samples that draw their own luck on one
    examples_help: bool = True
    blanket_rules_win: bool = False  # over more precise rules that contradict them
    change_loss: float = 0  # the share of right answers that any request but the user's own loses, whatever it says


class _Odds(NamedTuple):
    right: float
    misled: float  # the chance that it follows a wrong rule
    misled_to: str


class _Asked(NamedTuple):
    ticket: Ticket
    odds: _Odds
    reasons: bool
    loss: float
    fingerprint: str


class Executor:
    def __init__(self, tickets: Mapping[str, Ticket], prompt: str, temperament: Temperament) -> None:
        """`tickets` are by number. `prompt` is the user's own."""
        self._tickets = tickets
        self._prompt = prompt
        self._temperament = temperament
        self._odds = lru_cache(maxsize=2**16)(self._work_out_odds)

    def reply(self, messages: Messages, draw: int | None) -> str:
        asked = self._read(messages)
        if asked is None:
            return _NO_TICKET
        return f"{_REASONING if asked.reasons else ''}Answer: {self._answer(asked, draw)}"

    def expected_score(self, messages: Messages) -> float | None:
        asked = self._read(messages)
        if asked is None:
            return None
        right = asked.odds.right * (1 - asked.loss)
        return right * (1 - WRONG_LABELS) + (1 - right) * WRONG_LABELS / (len(QUEUES) - 1)

    def _answer(self, asked: _Asked, draw: int | None) -> str:
        ticket = asked.ticket
        churn, new_luck, harm = dice(asked.fingerprint)
        luck = new_luck if churn < CHURN else ticket.luck
        if draw is not None and ticket.cell.borderline:
            noise, own_luck, _ = dice(f"{asked.fingerprint} {draw}")
            if noise < self._temperament.sampling_noise:
                luck = own_luck
        # The loss falls on half of the fragile tickets, so that a vote cannot undo it.
        if asked.loss and harm < 0.5 and dice(ticket.number)[0] < 2 * asked.loss:
            return ticket.mistake
        if luck < asked.odds.right:
            return ticket.queue
        return asked.odds.misled_to if luck < asked.odds.right + asked.odds.misled else ticket.mistake

    def _read(self, messages: Messages) -> _Asked | None:
        """The last ticket is the question. Each earlier one is an example, labelled by the next queue named."""
        has_system = messages[0][0] == "system"
        system = messages[0][1] if has_system else ""
        turns = messages[1:] if has_system else messages
        conversation = "\n".join([text for _, text in turns])
        mark, system_asks, system_examples = _read_system(system)
        pieces = TICKET.split(conversation)
        ticket = self._tickets.get(pieces[-2]) if len(pieces) > 1 else None
        if ticket is None:
            return None
        is_bare = conversation == ticket.text
        reasons = system_asks or (not is_bare and bool(_ASKS_FOR_REASONING.search(pieces[-1])))
        fingerprint = mark + conversation
        if self._temperament.change_loss:
            loss = 0 if is_bare and system == self._prompt else self._temperament.change_loss
            return _Asked(ticket, self._odds(self._prompt, ticket.cell, (), False), reasons, loss, fingerprint)
        examples: Examples = ()
        if system_examples or len(pieces) > 3:
            shown = [(self._tickets.get(number), label) for number, label in system_examples + _labelled(pieces[:-2])]
            examples = tuple(
                (other.cell, label)
                for other, label in shown
                if other and other is not ticket and other.cell.topic == ticket.cell.topic
            )
        return _Asked(ticket, self._odds(system, ticket.cell, examples, reasons), reasons, 0, fingerprint)

    def _work_out_odds(self, system: str, cell: Cell, examples: Examples, reasons: bool) -> _Odds:
        """`examples` are those of the ticket's topic."""
        usual = TOPICS[cell.topic].usual_queue
        queue = cell.kind.queue if cell.kind else usual
        rules = tuple(rule for rule in read_rules(system) if rule.covers(cell.topic, cell.detail))
        blankets = tuple(rule for rule in rules if rule.is_blanket and self._temperament.blanket_rules_win)
        rule = deciding_rule(blankets or rules, cell.topic, cell.detail)
        alike = [label for other, label in examples if other.detail == cell.detail]
        if cell.kind:
            told = rule is not None and rule.queue == queue
            followed = RULE_FOLLOWED[rule.precision] / RULE_FOLLOWED[3] if rule and told else 0
            right = _chance_on_rare_kind(followed, alike.count(queue), cell.kind.needs_example)
        else:
            right = self._chance_on_usual_ticket(cell, any(label == queue for _, label in examples), reasons)
            if not any(each.queue == usual for each in rules):
                right *= UNDEFINED_TOPIC
            neighbours = [label for other, label in examples if other.detail != cell.detail]
            right *= (1 - NEIGHBOUR_MISLEADS) ** (len(neighbours) - neighbours.count(queue))
        right *= (1 - EXAMPLE_MISLEADS) ** (len(alike) - alike.count(queue))
        right *= max(0.5, 1 - LONG_PROMPT_LOSS * max(0, len(system) / LONG_PROMPT - 1))
        restates_the_usual = rule is not None and rule.queue == usual and not rule.details
        if rule is None or rule.queue == queue or restates_the_usual:
            return _Odds(right, 0, queue)
        misled = RULE_FOLLOWED[rule.precision]
        return _Odds(right * (1 - misled), misled, rule.queue)

    def _chance_on_usual_ticket(self, cell: Cell, has_example: bool, reasons: bool) -> float:
        if not cell.borderline:
            return ORDINARY
        chance = BORDERLINE
        if has_example and self._temperament.examples_help:
            chance += EXAMPLE_CLEARS_UP
        if reasons:
            chance += self._temperament.reasoning_gain
        return chance


def _chance_on_rare_kind(followed: float, examples: int, needs_example: bool) -> float:
    """`followed` is 1 for a precise rule, less for a broad one, and 0 for none."""
    if needs_example:
        untold = HALF_TAUGHT if examples else UNTAUGHT
        told = TAUGHT if examples else HALF_TAUGHT
    else:
        untold = min(MOST_FROM_EXAMPLES, 1 - (1 - UNTAUGHT) * (1 - EXAMPLE_TEACHES) ** examples)
        told = TAUGHT
    return untold + followed * (told - untold)


@lru_cache(maxsize=2048)
def _read_system(system: str) -> tuple[str, bool, list[tuple[str, str]]]:
    """A short stand-in for the text, whether it asks for reasoning, and its examples."""
    return repr(dice(system)[:2]), bool(_ASKS_FOR_REASONING.search(system)), _labelled(TICKET.split(system))


def _labelled(pieces: list[str]) -> list[tuple[str, str]]:
    """Each ticket's number and label, from a text that was split at its tickets."""
    labels = zip(pieces[1::2], map(_first_queue, pieces[2::2]), strict=True)
    return [(number, label) for number, label in labels if label]


@lru_cache(maxsize=8192)
def _first_queue(text: str) -> str:
    found = QUEUE.search(text)
    return found[0].lower() if found else ""
