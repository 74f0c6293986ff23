"""A design's identity, knobs and edits."""

import pytest

from metasearch.design import Design, DesignError, check, graft, knobs, merge, runs_code, set_knob

PARENT = '''\
import re
from typing import Literal

WORDS = "é"


def helper(text):
    return re.sub(" +", " ", text)


def workflow(ctx, *, tone: Literal["é", "dry"] = "é", k: Literal[1, 2] = 1):
    """Ask."""
    return helper(ctx.llm(WORDS))
'''


def test_the_id_ignores_layout_and_comments_but_not_behaviour():
    restyled = PARENT.replace('"""Ask."""', "# Other words.").replace('" "', "' '").replace("\n\n\n", "\n")

    assert Design(restyled).id == Design(PARENT).id
    assert Design(PARENT.replace('" +"', '" *"')).id != Design(PARENT).id
    assert Design("x = 1").id != Design("x = True").id != Design("x = 1.0").id


def test_the_id_is_the_same_in_every_release_and_python():
    assert Design("def workflow(ctx):\n    return ctx.llm(ctx.task)\n").id == "107fb8946aae"


def test_a_knob_moves_and_nothing_else_does():
    assert [(knob.name, knob.value, knob.choices) for knob in knobs(PARENT)] == [
        ("workflow.tone", "é", ("é", "dry")),
        ("workflow.k", 1, (1, 2)),
    ]
    assert set_knob(PARENT, "workflow.k", 2) == PARENT.replace("= 1)", "= 2)")


def test_new_definitions_replace_the_parents_and_unused_ones_go():
    child = merge(PARENT, "import json\n\ndef helper(text):\n    return json.dumps(text)\n")

    check(child)
    assert child.count("def helper") == child.count("def workflow") == 1
    assert "json.dumps" in child
    assert "import re" not in child


def test_a_grafted_helper_does_not_overwrite_the_parents_of_the_same_name():
    parent = "def clean(): return 'a'\ndef memory(): return ''\ndef workflow(ctx): return clean() + memory()\n"
    donor = "def clean(): return 'b'\ndef memory(): return clean()\n"

    namespace = {}
    exec(graft(parent, donor, "memory", frozenset({"workflow", "memory"})), namespace)
    assert namespace["workflow"](None) == "ab"


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("def solve(ctx): return ''", "does not define workflow"),
        ("def workflow(): return ''", "does not fit"),
        ("def workflow(ctx):\n    import requests", "imports requests"),
        ("def workflow(ctx): return PROMPT", "uses PROMPT"),
        ("return 1", "not valid Python"),
        ("x = 1\0", "not valid Python"),
        pytest.param("# " + "x" * 100_000, "the limit is 100,000", id="too long"),
    ],
)
def test_mistakes_are_found_without_running_anything(source, named):
    with pytest.raises(DesignError, match=named):
        check(source)


@pytest.mark.parametrize(
    ("body", "expected"),
    [("ctx.python(x)", True), ("eval(x)", True), ("import runpy", True), ("re.compile(x)", False)],
)
def test_designs_that_execute_text_are_recognised(body, expected):
    assert runs_code(f"def workflow(ctx):\n    {body}") is expected
