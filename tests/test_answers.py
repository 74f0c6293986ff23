"""Finding and scoring the answer in a reply."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metasearch.runtime.answers import AnswerFormat
from metasearch.tasks import Row, Task

INTENTS = ("card_arrival", "card_not_working", "virtual_card_not_working", "top_up")


def score(metric, reply, target, labels=()):
    return Task("t", [], ("q",), "a", None, metric, "", labels).score(reply, Row("q", target))


@pytest.mark.parametrize(
    ("reply", "target"),
    [
        ("$1,250.00", "1250"),
        ("1250.", "1250"),
        ("It is 1,250, all told, I think.", "1250"),
        ("3 boxes of 4.\nAnswer: 12\nI checked it 2 times.", "12"),
        ("**Answer:** 3 * 4 = 12", "12"),
        ("The answer is 5. No, the answer is −8.", "-8"),
        ("So \\boxed{\\frac{3}{4}} of 8.", "0.75"),
        ("10-4 leaves 6", "6.0"),
        ("Answer: 1000", "1,000"),
        ("Answer: 1 250 000 euros", "1250000"),
        ("Answer: 3,5", "3.5"),
        ("Answer: -1 1/2", "-1.5"),
        ("Answer: 0", "0"),
    ],
)
def test_right_numbers(reply, target):
    assert score("number", reply, target) == 1


@pytest.mark.parametrize(
    ("reply", "target"), [("47", "7"), ("8", "-8"), ("12.5", "2.5"), ("", "0"), ("Answer: none", "0"), ("7 or 8", "7")]
)
def test_wrong_numbers(reply, target):
    assert score("number", reply, target) == 0


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("card_arrival", "card_arrival"),
        ("Answer: **Card Arrival**.", "card_arrival"),
        ("This is about a virtual card not working.", "virtual_card_not_working"),
        ("It is not top_up.\nAnswer: card_not_working", "card_not_working"),
        ("card_arrival; top_up", ""),
        ("I cannot tell.", ""),
    ],
)
def test_labels(reply, label):
    assert AnswerFormat("label", INTENTS).extract(reply) == label


@pytest.mark.parametrize("reply", ["Answer: **C**", "Answer: $C$", "Answer: (C)", "c", "It is a clear C."])
def test_letters_as_labels(reply):
    assert score("label", reply, "C", tuple("ABCD")) == 1


@pytest.mark.parametrize("form", ["{}", "({})"])
@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("Answer: (B) a cat", "B"),
        ("Answer: B) A cat", "B"),
        ("Answer: B. It is not C.", "B"),
        ("I think A is right.", "A"),
        ("I have a doubt", ""),
        ("A hard one, I'm afraid.", ""),
    ],
)
def test_option_letters_are_not_confused_with_words(form, reply, letter):
    labels = tuple(map(form.format, "ABCDEFGHIJ"))
    assert AnswerFormat("label", labels).extract(reply) == (letter and form.format(letter))


def test_labels_that_differ_only_in_punctuation_stay_apart():
    labels = ("C", "C#", "C++")
    assert [AnswerFormat("label", labels).extract(f"Answer: {label}") for label in labels] == list(labels)


@pytest.mark.parametrize(
    ("metric", "reply", "target", "expected"),
    [
        ("exact", 'Answer: "New  york".', "New York", 1),
        ("exact", "New York City", "New York", 0),
        ("exact", "Answer: 7", "007", 0),
        ("f1", "Answer: the red fox", "a red hen", 0.5),
        ("f1", "", "a red hen", 0),
    ],
)
def test_text(metric, reply, target, expected):
    assert score(metric, reply, target) == expected


@given(st.decimals(-(10**12), 10**12, places=3))
def test_every_number_matches_itself_and_not_its_neighbour(number):
    assert score("number", f"Answer: {number:,}", f"{number:f}") == 1
    assert score("number", f"Answer: {number + Decimal('0.001')}", f"{number:f}") == 0


@given(st.text(), st.sampled_from(["exact", "label", "number", "f1"]))
def test_no_reply_breaks_a_scorer(reply, metric):
    assert 0 <= score(metric, reply, "12", ("12", "13")) <= 1
