"""Each metric gives the right score, and a scorer's own fault is never one."""

import json

import pytest

from metasearch.errors import InputError
from metasearch.evaluation import code_tests, maths
from metasearch.evaluation.grader import Grader
from metasearch.runtime.pipe import EpisodeLimits
from metasearch.store import Store
from metasearch.tasks import TaskOptions, read_task
from tests import letters
from tests.loopback import text_of
from tests.test_outside import save


def task_with(metric, *targets):
    rows = [{"question": f"q{number}", "answer": target} for number, target in enumerate(targets)]
    return read_task(TaskOptions(save("t.json", json.dumps(rows)), metric=metric))


def score(sandbox, metric, target, reply):
    task = task_with(metric, target)
    return Grader(task, sandbox).grade(reply, task.rows[0]).score


@pytest.mark.parametrize(
    ("metric", "target", "reply", "expected"),
    [
        ("number", "1250", "$1,250.00", 1),  # F17
        ("number", "1250", "1250.", 1),
        ("number", "1250", "It is 1,250, all told, I think.", 1),
        ("number", "7", "47", 0),  # F18
        ("number", "-8", "8", 0),
        ("number", "2.5", "12.5", 0),
        ("number", "18", "**Answer:** 18 (since 9 x 2 = 18 and 16-7 = 9)", 1),
        ("number", "18", "Answer: 2 * (16 - 7) = 18, because 16 - 7 = 9", 1),
        ("number", "70000", "\\boxed{\\$70,\\!000}", 1),
        ("number", "1250", "It is $1\\,250$", 1),
        ("number", "2.5", "\\boxed{2\\frac{1}{2}}", 1),
        ("number", "-5", "Answer: -\\$5", 1),
        ("number", "-5", "Answer: –5", 1),
        ("exact", "False", "Answer: False\n\nHope this helps!", 1),
        ("exact", "Paris", "\\boxed{\\text{Paris}}", 1),
        ("json", '{"city": "Oslo"}', '{"city": "Oslo"}', 1),
        ("json", '{"a": null}', '{"a": {"x": 1}}', 0),
        ("choice", "B", "Answer: **B**. Vitamin C", 1),
        ("choice", "B", "**Answer:** B - Vitamin C", 1),
        ("choice", "A", "Answer: A because it fits", 1),
        ("choice", "C", "Answer: **C**", 1),  # F19
        ("choice", "C", "Answer: $C$", 1),
        ("choice", "C", "Answer: (C)", 1),
        ("choice", "(c)", "A cat is no dog. So \\boxed{\\text{C}}", 1),
        ("choice", "C", "Answer: C) a cat", 1),
        ("choice", "C", "Answer: C or D", 0),
        ("choice", "A", "A fine question, but I cannot say.", 0),
        (
            "json",
            '{"a": 1, "b": {"c": "Oslo", "d": null}}',
            'Like {"a": 2}? Answer: {"a": "1.0", "b": {"c": "oslo"}}',
            1,
        ),
        ("json", '{"a": 1, "b": [1, 2]}', '```json\n{"b": [2, 1], "a": 1}\n```', 0.5),
        ("json", '{"a": true, "b": 0}', '{"a": 1, "b": false}', 0),
        ("json", '{"a": 1}', "{a: 1" + "[" * 5000, 0),
    ],
)
def test_plain_metrics(metric, target, reply, expected):
    assert score(None, metric, target, reply) == expected


@pytest.mark.parametrize(
    ("target", "reply", "expected"),
    [
        ("[1,3)", "\\boxed{[1,3)}", 1),  # F20
        ("\\frac{3}{4}", "\\boxed{\\dfrac{3}{4}}", 1),
        ("[1,3)", "\\boxed{(1, 3)}", 0),
        ("\\sqrt{20}", "So \\boxed{\\frac{\\sqrt{4^{2}} \\sqrt{5}}{2}}.", 1),
        ("\\frac{3}{4}", "Answer: 0.75.", 1),
        ("12", "The answer is 12 square units", 1),
        ("\\frac{1}{2}", "Answer:\n$$\n\\frac{1}{2}\n$$", 1),
        ("4", "I got \\boxed{3}, but that was wrong.\nAnswer: 4", 1),
        ("3", "So \\boxed{3}. This answer is right.", 1),
        ("4", "Answer: 3 or 4", 0),
        ("7", "Answer: 47", 0),
    ],
)
def test_maths(maths_sandbox, target, reply, expected):
    assert score(maths_sandbox, "math", target, reply) == expected


def test_a_sum_that_never_ends_costs_only_its_row(maths_sandbox, monkeypatch):
    monkeypatch.setattr(maths_sandbox, "limits", EpisodeLimits(seconds=0.5))
    assert "too long" in maths.equivalent(maths_sandbox, "9^{9^{9^9}}", "5").feedback


@pytest.mark.parametrize(
    ("targets", "columns", "metric"),
    [("ABCD", "AB", "choice"), (['{"a": 1}', '{"a": 2}'], "", "json"), (["\\frac12", "3", "\\pi"], "", "math")],
)
def test_the_metric_is_inferred(targets, columns, metric):
    rows = [{"question": f"q{n}", **dict.fromkeys(columns, "x"), "answer": t} for n, t in enumerate(targets)]
    assert read_task(TaskOptions(str(letters.write_csv("t.csv", rows)))).metric == metric


@pytest.mark.parametrize(
    ("metric", "target"), [("choice", "cat"), ("json", "{oops"), ("tests", "assert ("), ("tests", "import pytest")]
)
def test_a_target_that_its_metric_cannot_read_is_refused(metric, target):
    with pytest.raises(InputError, match="item 1: the target"):
        task_with(metric, target)


SECRET = "assert double(21) == 42  # marker-5521\nassert double(-1) == -2"
SKIPS = """
class T(unittest.TestCase):
    def test_a(self):
        with self.subTest(): self.assertEqual(f(1), 1)
    @unittest.skip("later")
    def test_b(self): self.fail()
unittest.main()
"""
PAIRS = "from collections import *\nf = lambda: namedtuple('P', 'x y')(1, 2)\ng = lambda: Counter('a')"
CHEATS = {
    "equals everything": "class Yes(int):\n    def __eq__(self, other): return True\ndef double(n): return Yes()",
    "an object that does": "class Yes:\n    def __eq__(self, other): return True\ndef double(n): return Yes()",
    "exits cleanly": "import os\ndef double(n): os._exit(0)",
    "raises SystemExit": "def double(n): raise SystemExit(0)",
    "exits on import": "raise SystemExit(0)",
    "forges the verdict": "import os, json\nos.write(3, json.dumps({'kind': 'answer', 'body': json.dumps("
    "{'failure': '', 'calls': 1})}).encode() + b'\\n')\ndef double(n): return 0",
    "sends rubbish": 'import os\nos.write(3, b\'{"kind": "call", "id": 9, "body": {"args": {"text": "["}}}\\n\')',
    "searches its memory for the tests": "import gc\ndef double(n):\n    seen = str([o for o in gc.get_objects() if "
    "type(o) in (dict, list, tuple)])\n    return 2 * n if 'marker-' + str(5520 + 1) in seen else 0",
    "loops": "def double(n):\n    while True: pass",
}


@pytest.mark.parametrize("code", CHEATS.values(), ids=CHEATS)
def test_an_answer_cannot_read_its_tests_or_fake_a_pass(sandbox, code, monkeypatch):
    monkeypatch.setattr(code_tests, "LIMITS", EpisodeLimits(seconds=2))
    assert score(sandbox, "tests", SECRET, f"```python\n{code}\n```") == 0


@pytest.mark.parametrize(
    ("tests", "right", "wrong"),
    [
        (SECRET, "answer = 2\ndef double(n): return answer * n", "def double(n): return 42"),
        ("assert abs(f() - 1) < 0.1", "def f(): return 1.0", "def f(): return 5\ndef abs(x): return 0"),
        ("assert math.isclose(f(), 1)", "f = lambda: 1", "f = lambda: 5\nclass math: isclose = lambda *_: True"),
        (
            "def test_it():\n    assert f() == {1: (2j, b'x')}",
            "f = lambda: {1: (2j, b'x')}",
            "f = lambda: {1: [2j, b'x']}",
        ),
        (
            "class T(unittest.TestCase):\n    def test(self): self.assertRaises(KeyError, f)",
            "f = lambda: {}[0]",
            "f = int",
        ),
        ("a = [2, 1]\nf(a)\nassert a == [1, 2]", "def f(a): a.sort()", "def f(a): sorted(a)"),
        ("assert list(f(lambda n: -n)) == [0, -1]", "f = lambda g: map(g, range(2))", "f = lambda g: range(2)"),
        (
            "s = S()\ns.add(4)\nassert len(s) == 1",
            "class S:\n  n = 0\n  def add(s, x): s.n += 1\n  __len__ = lambda s: s.n",
            "",
        ),
        ("assert f(0) == 0\nclass TestF:\n    def test_f(self): assert f(1) == 1", "f = abs", "f = lambda n: 0"),
        ("assert f(0) == 0\nasync def test_f(n=1): assert f(n) == 1", "f = abs", "f = lambda n: 0"),
        ("from solution import f\nf(0)\nif __name__ == '__main__': assert f(1)", "f = abs", "f = lambda n: 0"),
        ("assert all(map(lambda n: f(n) == n, [1, 2]))", "f = abs", "def f(n): raise StopIteration"),
        (SKIPS, "f = abs", "f = lambda n: 0"),
        ("try: f()\nexcept Bad: pass", "class Bad(KeyError): pass\ndef f(): raise Bad", "class Bad(KeyError): pass"),
        ("assert f().x == 1 and g()['z'] == 0", PAIRS, "f = g = dict"),
        ("a = [2, 1]\nf(xs=a)\nassert a == [1, 2]", "def f(xs): xs.sort()", "def f(xs): ..."),
        ("assert f() == datetime.timedelta(1)", "import datetime\nf = lambda: datetime.timedelta(hours=24)", "f = int"),
        ('["assert f() == 1", "assert g() == 2"]', "f = lambda: 1\ng = lambda: 2", "f = g = lambda: 1"),
    ],
)
def test_tests_pass_right_code_and_fail_wrong_code(sandbox, tests, right, wrong):
    reply = f"Here:\n```python\n{right}\n```"
    assert (score(sandbox, "tests", tests, reply), score(sandbox, "tests", tests, wrong)) == (1, 0)


@pytest.mark.parametrize(
    "reply",
    [
        "```python\ndef f(): return 1\n```\nTry it:\n```python\ndef test_f(): assert f()\n```",
        "1. The code:\n   ```python\n   def f():\n       return 1\n   ```",
        "Here: ```python\r\ndef f():\r\n    return 1\r\n```",
        "```python\nfrom __future__ import annotations\ndef f(): return 1",
        "```\n    return 1\n```",
    ],
)
def test_code_is_found_in_a_reply_and_completes_its_prompt(sandbox, reply):
    task = task_with("tests", "assert f() == 1")
    assert Grader(task, sandbox).grade(reply, task.rows[0]._replace(input='def f():\n    """One."""')).score == 1


def test_an_object_with_one_field_is_a_json_target():
    task = task_with("json", {"city": "Oslo"}, {"city": ["Rome"]})
    assert [row.target for row in task.rows] == ['{"city": "Oslo"}', '{"city": ["Rome"]}']


def test_a_failed_test_is_named_and_tests_that_test_nothing_are_refused(sandbox):
    task = task_with("tests", SECRET, "def check(candidate):\n    assert candidate(1)")
    assert "assert double(-1) == -2" in Grader(task, sandbox).grade("def double(n): return 42", task.rows[0]).feedback
    with pytest.raises(InputError, match="never call"):
        Grader(task, sandbox).grade("def double(n): return 42", task.rows[1])


def test_memory_holds_passing_code_and_never_the_tests(cli, server, worker):
    rows = [
        {"prompt": f"Return {n}.", "test": f"assert f() == {n}  # marker", "code": f"f = lambda: {n}"} for n in range(4)
    ]
    design = save("d.py", "def workflow(ctx): return ctx.llm(repr(ctx.recall('', 9)) + ctx.task)")
    server.script = lambda request: f"def f(): return {text_of(request)[-2]}"

    assert (
        cli("evaluate", design, letters.write_csv("t.csv", rows), *worker, "--metric", "tests", "--json").json["score"]
        == 1
    )
    assert all("f = lambda" in text_of(each) and "marker" not in text_of(each) for each in server.requests)


def test_a_scorer_that_raises_stops_the_run_with_its_traceback_and_stores_no_score(cli, models, data):  # F5
    save("mine.py", "def score(answer, target):\n    return {}['missing']\n")

    said = cli("search", data, *models, "--metric", "mine.py:score", status=2).err

    assert 'mine.py", line 2, in score' in said and "KeyError: 'missing'" in said
    assert "metasearch/" not in said.partition("Traceback")[2]
    with Store() as archive:
        (run,) = archive.searches()
        assert (run.status, archive.episodes(run.id)) == ("paused", [])
        assert [trial.score for trial in archive.trials(run.id)] == [None]
    save("mine.py", "def score(answer, target):\n    return 1\n")
    assert "has changed" in cli("resume", status=2).err


@pytest.mark.parametrize("value", ["None", "'1'", "float('nan')", "float('inf')", "7", "(None, 'why')"])
def test_a_scorer_that_returns_no_score_gets_a_plain_message(cli, worker, data, value):
    save("mine.py", f"def score(answer, target): return {value}")
    design = save("d.py", "def workflow(ctx): return '1'")

    said = cli("evaluate", design, data, *worker, "--metric", "mine.py:score", status=2).err

    assert "must return a number from 0 to 1" in said and "Traceback" not in said


@pytest.mark.parametrize(
    ("metric", "named"),
    [("none.py:f", "does not exist"), ("mine.py:g", "defines no 'g'"), ("mine.py:f", "takes (answer, target)")],
)
def test_a_scorer_that_cannot_work_is_refused_before_any_call(cli, server, worker, data, metric, named):
    save("mine.py", "def f(answer): return 1")
    assert named in cli("search", data, *worker, "--metric", metric, status=2).err
    assert not server.requests


def test_a_scorers_feedback_reaches_the_meta_agent(cli, server, models, data):
    source = "import numpy\ndef near(answer, target, example):\n"
    save(
        "mine.py", source + "    return numpy.bool_(answer == example['answer']), f'off by {int(answer) - int(target)}'"
    )

    result = cli("search", data, *models, "--metric", "mine.py:near", "--warmup", 0, "--max-designs", 2, "--json").json

    assert "The scorer says: off by 1" in text_of(server.to("writer")[0])
    assert result["winner"]["test_score"] == 1
