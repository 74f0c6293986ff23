"""The built-in question tasks. Where the real data is at hand, each reference answer scores 1 and a wrong one does not.

The samples in the publishers' formats are model-written.
"""

import json
import zipfile

import pytest

from metasearch.evaluation.grader import Grader
from metasearch.tasks import TaskOptions, read_task, split
from metasearch.tasks.published import Published
from metasearch.tasks.task_files import named_tasks
from tests import letters
from tests.test_outside import save

SIZES = {"gsm8k": 2319, "svamp": 1000, "mgsm": 1500, "drop": 500, "mmlu": 1140, "hotpotqa": 100, "bbh": 1000}
SIZES |= {"arc": 60, "banking77": 13083}


def every_row(name, folder):
    task = read_task(TaskOptions(name, data_dir=str(folder)))
    return task, [*task.rows, *(row for rows in task.given.values() for row in rows)]


def with_wrong_targets(rows):
    """Each row with the nearest later target that differs from its own."""
    for place, row in enumerate(rows):
        later = (rows[(place + step) % len(rows)].target for step in range(1, len(rows)))
        yield row, next(target for target in later if target != row.target)


def test_tasks_lists_every_benchmark_with_its_source_licence_and_cautions(cli):
    entries = {entry["name"]: entry for entry in cli("tasks", "--json").json}
    assert set(entries) >= {*SIZES, "math", "gpqa", "humaneval", "mbpp", "alfworld", "scienceworld", "pddl", "gym"}
    assert all(entry["source"] and entry["licence"] and entry["summary"] for entry in entries.values())
    assert {name for name, entry in entries.items() if entry["unverified"]} == {
        "gpqa",
        "webshop",
        "m3tool",
        "travelplanner",
    }
    shown = cli("tasks").out
    assert "pip install 'metasearch-agents[alfworld]'" in shown and "download untried" in shown
    assert "--data-dir" in cli("tasks", "mgsm").out and "no task 'x'" in cli("tasks", "x", status=2).err


@pytest.mark.parametrize("name", ["alfworld", "scienceworld", "pddl", "m3tool", "gym"])
def test_a_missing_engine_names_its_install_command(cli, monkeypatch, name):
    monkeypatch.setattr(Published, "installed", False)
    assert f"pip install 'metasearch-agents[{name}]'" in cli("inspect", name, status=2).err


@pytest.mark.parametrize("name", sorted(set(named_tasks()) - {"orders", "gym", "webshop", "scienceworld"}))
def test_a_folder_without_the_tasks_files_is_refused(cli, monkeypatch, name):
    monkeypatch.setattr(Published, "installed", True)
    for file in ("test.jsonl", "train.jsonl", "SVAMP.json", "sanitized-mbpp.json", "mgsm_en.tsv", "a_test.csv"):
        save(f"folder/{file}", '{"other": 1}')
    assert "--data-dir" in cli("inspect", name, "--data-dir", "folder", status=2).err


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_reference_answers_score_one_and_wrong_ones_do_not(shared_data, name, size):
    task, rows = every_row(name, shared_data)
    assert len(rows) == size
    assert [row for row in rows if task.score(f"So.\nAnswer: {row.target}", row) != 1] == []
    if task.metric == "f1":  # another row's answer may share a word, or be one that this row accepts too
        assert not any(task.score("Answer: zebra 98765", row) for row in rows)
    else:
        assert [
            row for row, wrong in with_wrong_targets(rows[:: 1 + size // 3000]) if task.score(f"Answer: {wrong}", row)
        ] == []


@pytest.fixture(params=[pytest.param(1, marks=pytest.mark.slow, id="all"), pytest.param(20, id="sample")])
def stride(request):
    return request.param


@pytest.mark.heavy
def test_maths_references(shared_data, maths_sandbox, stride):  # F20
    task, rows = every_row("math", shared_data)
    grader = Grader(task, maths_sandbox)
    assert len(rows) == 500 and all(grader.grade(row.solution, row).score == 1 for row in rows)
    # Dollar signs take each answer past the comparison of texts, to math-verify.
    assert [row.target for row in rows[::stride] if grader.grade(f"Answer: ${row.target}$", row).score != 1] == []
    pairs = list(with_wrong_targets(rows))[::stride]
    same_value = {(row.target, other) for row, other in pairs if grader.grade(f"\\boxed{{{other}}}", row).score}
    assert same_value <= {("5", "x=5")}


@pytest.mark.parametrize(("name", "size"), [("humaneval", 164), ("mbpp", 427)])
@pytest.mark.heavy
def test_code_references(shared_data, sandbox, stride, name, size):
    task, rows = every_row(name, shared_data)
    grader = Grader(task, sandbox)
    assert len(rows) == size
    assert [row.input for row in rows[::stride] if grader.grade(row.solution, row).score != 1] == []
    for row in rows[::stride]:
        names = [line[4:].partition("(")[0].strip() for line in row.solution.splitlines() if line.startswith("def ")]
        assert not grader.grade("\n".join(f"def {name}(*args): return 'wrong'" for name in names), row).score, row.input


def test_a_function_body_completes_its_prompt(shared_data, sandbox):
    task, rows = every_row("humaneval", shared_data)
    row = next(row for row in rows if "def strlen(" in row.input)
    assert Grader(task, sandbox).grade("```python\n    return len(string)\n```", row).score == 1


def test_publishers_splits_are_kept_and_translations_stay_together(cli, worker, shared_data):
    german, french = (split(every_row(f"mgsm:{language}", shared_data)[0]) for language in ("de", "fr"))
    assert sorted(row.target for row in german.test) == sorted(row.target for row in french.test)
    assert len(split(every_row("gsm8k", shared_data)[0]).test) == 1319
    assert "de, en, fr" in cli("inspect", "mgsm:xx", "--data-dir", shared_data, status=2).err
    design = save("d.py", "def workflow(ctx): return 'x'")
    assert cli("evaluate", design, "arc", "--data-dir", shared_data / "arc_agi", *worker, "--json").json["rows"] == 20


def answer(number="", spans=(), day=""):
    return {"number": number, "spans": list(spans), "date": {"day": day, "month": "May" * bool(day), "year": ""}}


@pytest.mark.parametrize(
    ("right", "reply", "expected"),
    [
        ([answer("12")], "12.0", 1),
        ([answer("1250")], "1,250 yards", 0.67),
        ([answer(spans=["12 yards"])], "13 yards", 0),
        ([answer(spans=["Ann Lee", "Bo"])], "Bo; the Ann-Lee", 1),
        ([answer(spans=["Ann Lee", "Bo"])], "Bo", 0.5),
        ([answer(spans=["Ann"]), answer(day="3")], "3 May", 1),
    ],
)
def test_drop_in_its_publishers_format(right, reply, expected):
    pairs = [{"question": "Who?", "answer": right[0], "validated_answers": right[1:]}]
    save("drop/drop_dataset_dev.json", json.dumps({"one": {"passage": "Text.", "qa_pairs": pairs}}))
    task, (row,) = every_row("drop", ".")
    assert task.score(f"Answer: {reply}", row) == expected


@pytest.mark.parametrize(("right", "reply", "expected"), [("yes", "yes it is", 0), ("the U.S. Navy", "US fleet", 0.5)])
def test_hotpotqa_in_its_publishers_format(right, reply, expected):
    save(
        "hotpot_dev_distractor_v1.json",
        json.dumps([{"question": "Q?", "answer": right, "context": [["T", ["a", " b"]]]}]),
    )
    task, (row,) = every_row("hotpotqa", ".")
    assert (row.input, task.score(reply, row)) == ("T: a b\n\nQuestion: Q?", expected)


def test_gpqa_shuffles_its_options_and_keeps_the_right_one():
    wrong = {f"Incorrect Answer {number}": "wrong" for number in (1, 2, 3)}
    letters.write_csv("rows.csv", [{"Question": f"Why\n{n}?", "Correct Answer": "right\n", **wrong} for n in range(40)])
    with zipfile.ZipFile("dataset.zip", "w") as archive:
        archive.write("rows.csv", "dataset/gpqa_diamond.csv")
    _, rows = every_row("gpqa", ".")
    assert {row.target for row in rows} == set("ABCD") and all(f"({row.target}) right" in row.input for row in rows)
