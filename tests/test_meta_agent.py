"""What becomes of a meta-model's replies, good and bad."""

import ast
import contextlib

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from metasearch.design import DesignError
from metasearch.store import Store
from metasearch.strategies.replies import read_reply
from metasearch.tasks import TaskOptions, read_task, split
from tests import letters
from tests.loopback import Answer, Failure, text_of


@pytest.fixture
def data():
    return letters.write_csv("letters.csv", letters.rows(48))


def block(code):
    return f"An idea.\n\n```python\n{code}\n```"


def trials(result):
    with Store() as archive:
        return archive.trials(result["run"])


@pytest.mark.parametrize("rubbish", ["I would think step by step.", "<agent><step/></agent>", Answer(None, "length")])
@pytest.mark.heavy
def test_a_meta_model_that_never_writes_code_costs_little_and_stalls_nothing(cli, server, models, data, rubbish):
    server.script = letters.world(lambda request: rubbish)

    result = cli("search", data, *models, "--max-designs", 12, "--json").json

    assert result["designs"] == 12
    assert 3 <= len(server.to("writer")) <= 5
    assert {trial.status for trial in trials(result) if trial.operator == "meta"} == {"rejected"}


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("def planning(ctx):\n    return REVIEW_TEXT", "uses REVIEW_TEXT without defining"),
        ("import numpy\ndef planning(ctx):\n    return str(numpy.pi)", "imports numpy"),
        ("def planning(ctx)\n    return ''", "not valid Python"),
        ("def planning(ctx, depth):\n    return ''", "does not fit its definition"),
        ("def planning(ctx):\n    return ctx.task[1000]", "IndexError"),
    ],
)
def test_a_broken_proposal_goes_back_for_repair_and_is_not_raced(cli, server, models, data, code, told):
    replies = iter([block(code)])
    server.script = letters.world(lambda request: next(replies, letters.SPELLING_REPLY))

    result = cli("search", data, *models, "--max-designs", 2, "--json").json

    assert told in server.to("writer")[1]["messages"][-1]["content"]
    assert [trial.status for trial in trials(result)] == ["led", "led"]
    assert result["verdict"] == "gain"


def test_a_repeated_design_is_not_scored_twice(cli, server, models, data):
    server.script = letters.world(lambda request: block("GUIDANCE = ''"))

    result = cli("search", data, *models, "--max-designs", 2, "--json").json

    assert "repeats design" in trials(result)[1].rationale
    assert result["designs"] == 2


def test_code_that_copies_training_rows_is_flagged(cli, server, models, data):
    train = split(read_task(TaskOptions(str(data)))).train
    table = {row.input.upper(): int(row.target) for row in train[:5]}
    reply = letters.SPELLING_REPLY.replace('return "Spelled: "', f'return str({table!r}.get(ctx.task, ""))')
    server.script = letters.world(lambda request: reply)

    finished = cli("search", data, *models, "--max-designs", 2, "--json")

    assert [entry["copied_rows"] for entry in cli("archive", "list", "--json").json] == [0, 5]
    assert "The winner's code holds 5 training rows" in finished.err


@pytest.mark.heavy
def test_results_feed_the_next_brief(cli, server, models, data):
    ideas = (block(f"GUIDANCE = 'Hint number {n}.'").replace("An idea", f"Idea {n}") for n in range(99))
    server.script = letters.world(lambda request: next(ideas))

    cli("search", data, *models, "--max-designs", 14)

    first, *later = map(text_of, server.to("writer"))
    assert "Target: " in first
    assert "validation rows" in first
    assert "guidance " not in first.partition("# Other agents")[2].partition("# Your turn")[0]
    assert any("Idea 0" in brief or "+ guidance " in brief for brief in later)


def test_a_brief_that_is_too_long_for_the_meta_model_does_not_end_the_search(cli, server, models, data):
    server.script = letters.world(lambda request: Failure(400, "This model's maximum context length is 512 tokens."))

    assert cli("search", data, *models, "--max-designs", 4, "--json").json["designs"] == 4


@pytest.mark.parametrize(
    "reply",
    [
        "Why.\n```python\nX = 1\n```",
        "Why.\r\n```py\r\nX = 1\r\n```\r\n",
        "Why.\n```\nX = 1\n```",
        "Why.\n~~~python\nX = 1\n~~~",
        "Why.\n  ```python\n  X = 1\n  ```",
        "Why.\n```text\nnot code\n```\n```python\nX = 1\n```\n```python\nresult = workflow(ctx)\n```",
    ],
)
def test_replies_are_read_as_models_write_them(reply):
    assert read_reply(reply) == ("Why.", ["X = 1\n"])


def test_a_fence_inside_a_string_does_not_end_the_block():
    code = 'HINT = "Reply in a ```python block"\n'
    assert read_reply(f"```python\n{code}```")[1] == [code]


def test_a_block_that_was_cut_off_is_no_design():
    with pytest.raises(DesignError):
        read_reply("Why.\n```python\ndef planning(ctx):\n    return 'a")


PIECES = [
    "```",
    "```python\n",
    "~~~\n",
    "\n",
    "\r\n",
    "  ",
    "def ",
    "workflow(ctx)",
    "f():",
    "X = 1",
    "'",
    "\\",
    "\0",
    "(",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(st.characters(exclude_categories=[]), max_size=3), max_size=25))
@example(["```python\nX = ", "(" * 5000, "\n```"])
@example(["```python\nX = ", "1 + " * 20_000, "1\n```"])
@example(["x" * 200_000])
def test_any_reply_gives_valid_code_or_a_reason(pieces):
    with contextlib.suppress(DesignError):
        for code in read_reply("".join(pieces))[1]:
            assert ast.parse(code).body


@given(
    st.text(st.characters(exclude_characters="`~"), max_size=30), st.text(max_size=30), st.sampled_from(["\n", "\r\n"])
)
def test_code_is_found_whatever_prose_is_round_it(prose, value, newline):
    reply = newline.join([prose, "```python", f"X = {value!r}", "```", prose])
    assert read_reply(reply)[1] == [f"X = {value!r}\n"]
