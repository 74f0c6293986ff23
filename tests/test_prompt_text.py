"""Prompts as text: reading one from a reply, its sentences, and merging two."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from metasearch.space.sentences import merged, sentences, stripped
from metasearch.strategies.briefs import fenced
from metasearch.strategies.replies import read_prompt

PROMPTS = [
    "Be brief.",
    'Reply so:\n```json\n{"a": 1}\n```\nNothing else.',
    "Reply so:\n```\nyes\n```\nNothing else.",
    "Reply so:\n```text\nyes\n```\nOr so:\n```\nno\n```\nNothing else.",
    "Reply so:\n```python\nX = 1\n```",
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("fence", ["```", "````", "~~~"])
def test_a_prompt_comes_back_whole_with_its_fenced_examples(fence, newline):
    replies = [f"Why.\n{fence}text\n{prompt}\n{fence}\nDone.".replace("\n", newline) for prompt in PROMPTS]

    assert [read_prompt(reply, asked_for=True) for reply in replies] == [("Why. Done.", each) for each in PROMPTS]


@pytest.mark.parametrize("prompt", PROMPTS)
def test_a_prompt_is_read_as_a_brief_fences_it(prompt):
    assert read_prompt(fenced(prompt, "text"), asked_for=True).text == prompt


def test_of_two_blocks_the_longer_is_the_prompt():
    quote, prompt = "```text\nBe brief.\n```", "```text\nBe brief. Be kind.\n```"

    for reply in (f"{quote}\nbecomes\n{prompt}", f"{prompt}\nreplaces\n{quote}"):
        assert read_prompt(reply, asked_for=True).text == "Be brief. Be kind."


@pytest.mark.parametrize(
    "reply",
    [
        *(f"Why.\n{fence}text\n{prompt}\nAnd th" for prompt in PROMPTS for fence in ("```", "````")),
        "This misleads:\n```text\nBe brief.\n```\nSo:\n```text\nBe kind. And th",
    ],
)
def test_no_part_of_a_reply_that_was_cut_off_is_a_prompt(reply):
    assert read_prompt(reply, asked_for=True) is None


def test_a_bare_fence_is_a_prompt_only_if_one_was_asked_for_and_it_is_no_code():
    assert read_prompt("Why.\n```\nBe brief.\n```", asked_for=True) == ("Why.", "Be brief.")
    assert read_prompt("Why.\n```\nBe brief.\n```", asked_for=False) is None
    assert read_prompt("Why.\n```\nX = 1\n```", asked_for=True) is None
    assert read_prompt("Be brief.", asked_for=True) is None


def test_a_reply_with_both_kinds_of_block_is_what_was_asked_for():
    reply = "```text\nBe brief.\n```\n```python\nX = 1\n```"

    assert read_prompt(reply, asked_for=True).text == "Be brief."
    assert read_prompt(reply, asked_for=False) is None


@given(
    st.lists(st.sampled_from(["a", "1", ".", "?", " ", "\n", "\r\n", "。", "\t"]) | st.text(max_size=3)).map("".join)
)
def test_sentences_join_to_give_the_text_back(text):
    assert "".join(sentences(text)) == text


def test_a_number_in_a_list_ends_no_sentence():
    assert stripped("Do it. Why?\n1. Read 2.5 pages\n\n是。不。") == [
        "Do it.",
        "Why?",
        "1. Read 2.5 pages",
        "是。",
        "不。",
    ]


@given(st.sets(st.integers(0, 5)), st.sets(st.integers(0, 5)), st.sampled_from([" ", "\n", "\n\n"]))
def test_additions_from_both_sides_survive_a_merge_in_their_order(our_places, their_places, gap):
    def with_additions(word, places):
        parts = [
            ([f"Rule {word} {'x' * (n + 1)}."] if n in places else []) + [f"Old {'y' * (n + 1)}."] for n in range(6)
        ]
        return gap.join([sentence for part in parts for sentence in part][:-1])

    ours, theirs = with_additions("ours", our_places), with_additions("theirs", their_places)

    result = stripped(merged(with_additions("", ()), ours, theirs))

    assert [each for each in result if "theirs" not in each] == stripped(ours)
    assert [each for each in result if "ours" not in each] == stripped(theirs)


@pytest.mark.parametrize(
    ("ours", "theirs", "result"),
    [
        ("One. Two. Three. Ours.", "One. Three.", "One. Three. Ours."),
        ("One. Two. Three. Ours.", "One. Deux. Three.", "One. Deux. Three. Ours."),
        ("One. Zwei. Three.", "One. Deux. Three.", "One. Zwei. Three."),
        ("One. Two. Three. Same.", "One. Two. Three. Same.", "One. Two. Three. Same."),
    ],
)
def test_a_merge_carries_removals_and_rewordings_and_ours_wins_a_conflict(ours, theirs, result):
    assert merged("One. Two. Three.", ours, theirs) == result


@pytest.mark.parametrize("kept", ["Never lie. Never guess.", "Never:\n\n  - lie\n  - guess", "不要撒谎。不要猜。"])
def test_a_kept_passage_survives_a_merge(kept):
    result = merged(f"Start.\n{kept}\nEnd.", f"Start.\nOurs.\n{kept}\nEnd.", f"Begin.\n{kept}\nTheirs.")

    assert result == f"Begin.\nOurs.\n{kept}\nTheirs."


def test_a_merge_tells_apart_lines_that_repeat():
    first, second = "Such as:\n```\nyes\n```\n", "Or:\n```\nno\n```\n"

    assert merged(f"{first}End.", f"Ours.\n{first}End.", f"{first}{second}End.") == f"Ours.\n{first}{second}End."
    assert merged(f"{first}{second}End.", f"Ours.\n{first}{second}End.", f"{first}End.") == f"Ours.\n{first}End."
    assert merged("Start.\nEnd.", f"{first}Start.\nEnd.", f"Start.\n{second}End.") == f"{first}Start.\n{second}End."
