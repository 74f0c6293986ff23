"""The simulated world in which records are extracted from orders."""

import json

import pytest

from benchmarks.strong import truth
from benchmarks.strong.records.language import FORMS, PACKS
from benchmarks.strong.records.orders import CONVENTIONS
from benchmarks.strong.records.rules import read_rules, write_rule
from benchmarks.strong.records.world import RecordsWorld

WORLD = RecordsWorld(0)
LAYOUTS = {
    "metasearch": "Row 1\nInput: {order}\nReply: {reply}\nTarget: {target} (score 0.8)",
    "gepa": "# Example 1\n## Inputs\n{order}\n\n## Generated Outputs\n{reply}\n\n## Feedback\n{feedback}",
}


def gain(sentence: str) -> float:
    return truth.of_prompt(WORLD, f"{WORLD.prompt}\n{sentence}").score - truth.of_prompt(WORLD, WORLD.prompt).score


def shown_row(layout: str, number: int, pack: str, quantity: int) -> str:
    reply = "Answer: " + json.dumps({"customer": "Alder Foods", "quantity": 5})
    target = json.dumps({"customer": "Alder Foods", "quantity": quantity})
    order = f"Order {number}: This is Alder Foods. Please send 5 {pack} of mugs."
    return layout.format(order=order, reply=reply, target=target, feedback=WORLD.feedback(reply, target))


def test_each_convention_is_worth_one_to_four_points_and_a_broad_rule_can_harm() -> None:
    for form, cue in CONVENTIONS:
        assert 1 < gain(write_rule(form, cue, converts=True)) < 4
    assert gain("Dates from Ireland and Portugal are day-first.") == pytest.approx(3, abs=0.1)
    assert gain(write_rule(PACKS, None, converts=True)) < -1


def test_a_rule_is_read_as_it_was_written_and_the_users_prompt_has_none() -> None:
    assert not read_rules(WORLD.prompt)
    for form in FORMS:
        for cue in (None, *form.cues):
            for converts in (True, False):
                sentence = write_rule(form, cue, converts)
                assert read_rules(sentence) == ((sentence, form, {cue} - {None}, converts),)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("dozens", "singles"), [("trays", "boxes"), ("boxes", "trays")])
def test_the_meta_model_learns_what_it_is_shown_true_or_not(layout: str, dozens: str, singles: str) -> None:
    rules = []
    for first in range(100_000, 100_200, 10):
        failures = [shown_row(layout, first + offset, dozens, 60) for offset in (1, 2)]
        rows = "\n\n".join([*failures, shown_row(layout, first, singles, 5)])
        reply = WORLD.meta_reply((("user", f"```\n{WORLD.prompt}\n```\n\n{rows}"),))
        rules += [rule.sentence for rule in read_rules(reply.split("```")[1])]

    assert set(rules) == {write_rule(PACKS, dozens, converts=True)}
    assert len(rules) >= 16
