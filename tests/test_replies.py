"""Model-written replies to real briefs, unedited. Each is named TASK-N-from-PARENT, where parent 00 is the start."""

import pytest

from metasearch.design import Design, check
from metasearch.strategies.replies import read_reply
from tests.conftest import ROOT
from tests.test_space import SPACE, run

REPLIES = ROOT / "tests" / "replies"
STARTS = {"banking20": "retrieved.py", "svamp": "retrieved_calculator.py"}


def design(task, number):
    if number == "00":
        return Design((ROOT / "archive" / STARTS[task]).read_text())
    (path,) = REPLIES.glob(f"{task}-{number}-*.md")
    return SPACE.edit(design(task, path.stem[-2:]), *read_reply(path.read_text())[1])


@pytest.mark.parametrize("name", sorted(path.stem for path in REPLIES.glob("*.md")))
def test_a_real_reply_gives_a_new_design_that_runs(name):
    task, number, _, parent = name.split("-")
    child = design(task, number)

    check(child.source)
    assert child.id != design(task, parent).id
    assert run(child, lambda *_: "Answer: 36")[0]
