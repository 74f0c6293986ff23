"""Write and read the sentences of a prompt that say how a form is to be read."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from benchmarks.strong.records.language import FORMS, Form, Kind
from benchmarks.strong.rules import sentences


class Rule(NamedTuple):
    sentence: str
    form: Form
    cues: frozenset[str]  # a broad rule names none, and covers all
    converts: bool


def write_rule(form: Form, cue: str | None, converts: bool) -> str:
    condition = form.condition.format(cue) if cue else form.any_cue
    wording = form.converted if converts else form.literal
    return f"{condition}, {wording.advice}."


@lru_cache(maxsize=2048)
def read_rules(prompt: str) -> tuple[Rule, ...]:
    return tuple(rule for line in prompt.splitlines() for rule in _rules_in_line(line))


def deciding_rule(rules: Sequence[Rule], kind: Kind) -> Rule | None:
    """A rule that names the cue beats a broad one. Among equals, the last wins."""
    of_form = [rule for rule in rules if rule.form is kind.form]
    precise = [rule for rule in of_form if kind.cue in rule.cues]
    covering = precise or [rule for rule in of_form if not rule.cues]
    return covering[-1] if covering else None


@lru_cache(maxsize=2048)
def _rules_in_line(line: str) -> tuple[Rule, ...]:
    rules = []
    for sentence in sentences(line.removeprefix("- ")):
        for form in FORMS:
            is_literal = re.search(form.literal.pattern, sentence, re.I)
            if is_literal or re.search(form.converted.pattern, sentence, re.I):
                cues = frozenset(cue for cue in form.cues if cue.lower() in sentence.lower())
                rules.append(Rule(sentence, form, cues, converts=not is_literal))
    return tuple(rules)
