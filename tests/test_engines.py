"""On the real engines, a known-good sequence of actions succeeds through a sandboxed design. Run by `make engines`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from metasearch.runtime.tools import run_file
from metasearch.tasks import TaskOptions, read_task
from metasearch.tasks.published import objects
from metasearch.tasks.task_files import named_tasks
from tests.test_outside import save

pytestmark = pytest.mark.slow


LABELLED = """
from metasearch.tasks import TaskOptions, read_task
task = read_task(TaskOptions({name!r}, data_dir={folder!r}))
environment = task.environment
def examples(): return [task.examples[text] | dict(input=text, split="") for text in {inputs!r}]
"""


def replayed(cli, worker, name, plans, folder=None):
    """`plans` holds the actions for each input, whose case number the design is shown. Looking around must fail."""
    name = save("labelled.py", LABELLED.format(name=name, folder=folder and str(folder), inputs=list(plans)))
    design = f"PLANS = {plans!r}\ndef workflow(ctx):\n"
    design += "    return PLANS[ctx.task.partition('\\n\\n')[0]][len(ctx.steps)]"
    steps = "--max-steps", max(map(len, plans.values()))
    good = cli("evaluate", save("good.py", design), name, *worker, *steps, "--json").json
    idle = save("idle.py", "def workflow(ctx): return 'look'")
    bad = cli("evaluate", idle, name, *worker, "--max-steps", 2, "--limit", 4, "--json").json
    assert (good["rows"], good["misses"], good["measures"]) == (len(plans), [], {"success": 1, "progress": 1})
    assert bad["measures"]["success"] == bad["failed"] == 0


def test_alfworld_with_its_planners_actions(cli, worker, shared_data):
    task, plans = read_task(TaskOptions("alfworld", data_dir=str(shared_data))), {}
    for row in task.rows:
        game = task.environment(task.examples[row.input])
        game.reset()
        engine = game.engine.unwrapped
        plans[row.input] = engine._pddl_state.replan(engine._entity_infos)
        game.close()
    assert len(plans) == 24
    replayed(cli, worker, "alfworld", plans, shared_data)


def test_scienceworld_with_its_gold_paths(cli, worker):
    name = "scienceworld:find-plant,lifespan-longest-lived,power-component,use-thermometer,chemistry-mix"
    task, plans = read_task(TaskOptions(name)), {}
    for row in task.given["test"]:
        example = task.examples[row.input]
        laboratory = task.environment(example)
        laboratory.simulator.load(example["kind"], example["variation"], "easy", generateGoldPath=True)
        plans[row.input] = laboratory.simulator.get_gold_action_sequence()
        laboratory.close()
    replayed(cli, worker, name, plans)


def planned(domain, problem):
    from pyperplan.planner import HEURISTICS, SEARCHES, search_plan

    steps = search_plan(save("d.pddl", domain), save("p.pddl", problem), SEARCHES["gbf"], HEURISTICS["hff"])
    return [step.name for step in steps]


def bartended(_, problem):
    """By a fixed recipe, since that planner takes minutes over these."""
    start, goal = problem.split("(:goal")
    taps = {drink: tap for tap, drink in re.findall(r"\(dispenses (\w+) (\w+)\)", start)}
    steps = []
    for shot, drink in re.findall(r"\(contains (\w+) (\w+)\)", goal):
        parts = [re.findall(rf"\(cocktail-part{number} {drink} (\w+)\)", start) for number in (1, 2)]
        steps += [f"grasp left {shot}"]
        if drink in taps:
            steps += [f"fill-shot {shot} {drink} left right {taps[drink]}", f"leave left {shot}"]
            continue
        for (part,), shaker, levels in zip(parts, ("clean", "used"), ("l0 l1", "l1 l2"), strict=True):
            steps += [f"fill-shot {shot} {part} left right {taps[part]}"]
            steps += [f"pour-shot-to-{shaker}-shaker {shot} {part} shaker1 left {levels}"]
            steps += [f"clean-shot {shot} {part} left right"]
        steps += [
            f"leave left {shot}",
            "grasp left shaker1",
            f"shake {drink} {parts[0][0]} {parts[1][0]} shaker1 left right",
        ]
        steps += [f"pour-shaker-to-shot {drink} {shot} left shaker1 l2 l1", f"empty-shaker left shaker1 {drink} l1 l0"]
        steps += ["clean-shaker left right shaker1", "leave left shaker1"]
    return steps


def test_pddl_with_known_plans(cli, worker, shared_data):
    task, plans = read_task(TaskOptions("pddl", data_dir=str(shared_data))), {}
    sources = run_file(named_tasks()["pddl"], neighbours=False).sources
    for text, example in task.examples.items():
        domain, problem = sources(example["domain"], example["problem"])
        plans[text] = (bartended if "barman" in text else planned)(domain, problem)
    published = objects(Path(shared_data, "environments", "pddl", "test.jsonl"))
    sizes = [(row["additional_info"]["subtask"], len(row["subgoals"])) for row in published]
    assert sorted((text.split()[1][:-1], len(re.findall(r"\((?!case)", text))) for text in plans) == sorted(sizes)
    replayed(cli, worker, "pddl", plans, shared_data)


def test_scienceworld_ends_without_a_traceback(server, worker):
    server.script = lambda _: "look around"
    flags = ["--space", "one_call", "--strategy", "random", "--max-designs", "1", "--max-steps", "1", *worker]

    ended = subprocess.run(
        [sys.executable, "-m", "metasearch", "search", "scienceworld:find-plant,find-animal", *flags],
        capture_output=True,
        text=True,
    )

    assert ended.returncode == 0 and "Traceback" not in ended.stderr
