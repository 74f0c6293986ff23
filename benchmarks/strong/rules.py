"""Read routing rules from a prompt's prose, and write them."""

import re
from functools import lru_cache
from typing import NamedTuple

from benchmarks.strong.language import DETAILS, QUEUE, TOPICS, details_in, queues_in, topics_in

_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<=[.!?])\s+|;\s+(?![^()]*\))")
_DENIED_QUEUE = re.compile(
    rf"\b(?:not|never|n't|rather than|instead of)\W+(?:(?:to|in|the|go|be|sent|routed|usual)\W+)*{QUEUE.pattern}", re.I
)
_EXCEPTION = re.compile(r"\b(?:unless|except|other than|without|regardless|even (?:if|when))\b", re.I)


class Rule(NamedTuple):
    topics: frozenset[str]  # empty for any
    details: frozenset[str]  # likewise
    queue: str
    sentence: str

    def covers(self, topic: str, detail: str | None) -> bool:
        return (not self.topics or topic in self.topics) and (not self.details or detail in self.details)

    @property
    def is_blanket(self) -> bool:
        """Whether it names a detail, and claims every topic."""
        return not self.topics

    @property
    def precision(self) -> int:
        return 2 * bool(self.details) + bool(self.topics)


def sentences(line: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(line.strip()) if sentence]


@lru_cache(maxsize=2048)
def read_rules(prompt: str) -> tuple[Rule, ...]:
    """Each sentence that names a queue and a cue is a rule. A list's items may take their queue from its heading."""
    rules = []
    heading_queue = None
    for line in prompt.splitlines():
        bare = line.strip(" *")
        if bare.startswith("#") or bare.endswith(":"):
            named = queues_in(line)
            heading_queue = named[0] if len(named) == 1 else None
        elif not bare:
            heading_queue = None
        rules += _rules_of_line(line, heading_queue)
    return tuple(rules)


def deciding_rule(rules: tuple[Rule, ...], topic: str, detail: str | None) -> Rule | None:
    """The most precise rule that covers a ticket, and among equals the last."""
    covering = [rule for rule in reversed(rules) if rule.covers(topic, detail)]
    return max(covering, key=lambda rule: rule.precision, default=None)


def write_rule(topic: str | None, detail: str | None, queue: str) -> str:
    subject = TOPICS[topic].words.capitalize() if topic else "All tickets"
    condition = f" that involve {DETAILS[detail].words}" if detail else ""
    return f"{subject}{condition} go to {queue}."


@lru_cache(maxsize=8192)
def _rules_of_line(line: str, heading_queue: str | None) -> list[Rule]:
    found = (_read_rule(sentence, heading_queue) for sentence in sentences(line))
    return [rule for rule in found if rule]


def _read_rule(sentence: str, heading_queue: str | None) -> Rule | None:
    named = queues_in(_DENIED_QUEUE.sub("", sentence))
    if not named and heading_queue and not QUEUE.search(sentence):
        named = [heading_queue]
    topics = frozenset(topics_in(sentence))
    details = frozenset(details_in(sentence))
    if not named or not (topics or details):
        return None
    usual = {TOPICS[topic].usual_queue for topic in topics}
    unusual = [queue for queue in named if queue not in usual]
    if details and unusual:
        return Rule(topics, details, unusual[0], sentence)
    if len(set(named)) > 1:  # it sums up several queues, and changes nothing
        return None
    if topics and _EXCEPTION.search(sentence):
        details = frozenset()
    return Rule(topics, details, named[0], sentence)
