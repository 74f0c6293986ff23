"""AgentBoard's PDDL: 60 planning problems in barman, blockworld, gripper and tyreworld.

The simulator is unified-planning's. States and actions are written in PDDL, where AgentBoard turns them into English.
Progress is the highest share of the goal's facts that held at once. pddl:gripper keeps one domain. Ma et al. 2024.
"""

import re
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from metasearch.tasks.published import Checkout, Published, chosen, found_in
from metasearch.tasks.tables import read_text

_FILES = Checkout(
    "https://github.com/hkust-nlp/AgentBoard",
    "bb7255e2daf1989069a186dad9e53f70680961db",
    "agentboard/environment/pddl_env/pddlgym/pddl",
)
PUBLISHED = Published("github.com/hkust-nlp/AgentBoard", "GPL-2.0", "pddl", [_FILES], ("pddl", "unified_planning"))
INSTRUCTIONS = (
    'Reach the goal. An action is its name and then its objects, as in "stack b1 b2". '
    '"valid actions" lists what you can do, and "look" shows the state.'
)
METRIC = "progress"
MAX_STEPS = 30

_PROBLEMS = {"barman": 20, "blockworld": 10, "gripper": 20, "tyreworld": 10}
_ENGINE = threading.Lock()  # all of its problems share one table of expressions


def examples(folder: Path, part: str) -> Iterator[dict[str, Any]]:
    for name in chosen(_PROBLEMS, part):
        domain = found_in(folder, f"{name}.pddl")[0]
        for problem in found_in(domain.with_suffix(""), "*.pddl")[: _PROBLEMS[name]]:
            goal = " ".join(re.findall(r"\([^()]+\)", _flat(read_text(problem)).partition("(:goal")[2]))
            yield {"input": f"In {name}, make these hold: {goal}", "domain": domain, "problem": problem}


def sources(domain: Path, problem: Path) -> tuple[str, str]:
    """Both files in standard PDDL. Tyreworld swaps two types, and declares its constants late and again as objects."""
    rules = _flat(read_text(domain))
    start = _flat(read_text(problem))
    rules = rules.replace("(in ?x - container ?y - obj)", "(in ?x - obj ?y - container)")
    if constants := re.search(r"\(:constants ([^()]*) - (\w+)\)", rules):
        rules = rules.replace(constants[0], "").replace("(:predicates", f"{constants[0]} (:predicates")
        names = "|".join(constants[1].split())
        start = re.sub(rf"(?:\b(?:{names}) )+- {constants[2]}\b", "", start, count=1)
    return rules, start


@cache
def _loaded(domain: Path, problem: Path) -> tuple[Any, Any]:
    from unified_planning.engines import UPSequentialSimulator
    from unified_planning.io import PDDLReader

    parsed = PDDLReader().parse_problem_string(*sources(domain, problem))
    return parsed, UPSequentialSimulator(parsed)


class Planning:
    def __init__(self, example: dict[str, Any]) -> None:
        self._files = example["domain"], example["problem"]

    def reset(self) -> str:
        with _ENGINE:
            self._problem, self._simulator = _loaded(*self._files)
            self._state = self._simulator.get_initial_state()
            self._goals = [fact for goal in self._problem.goals for fact in (goal.args if goal.is_and() else [goal])]
            rules, start = sources(*self._files)
            objects = re.findall(r"\(:objects ([^()]*)\)", start)[0].strip()
            return f"{rules[rules.index('(:action') : -1]}\nObjects: {objects}\nState: {' '.join(self._facts())}"

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        with _ENGINE:
            observation = self._take(re.findall(r"[\w-]+", action.lower()))
            unmet = [_spelled(goal) for goal in self._goals if not self._state.get_value(goal).is_true()]
        info = {"progress": 1 - len(unmet) / len(self._goals), "feedback": f"Still false: {' '.join(unmet)}"}
        return observation, float(not unmet), not unmet, False, info

    def _take(self, words: list[str]) -> str:
        if words == ["look"]:
            return " ".join(self._facts())
        if words == ["valid", "actions"]:
            possible = self._simulator.get_applicable_actions(self._state)
            return "; ".join(" ".join([action.name, *map(str, objects)]) for action, objects in possible)
        if not words or not self._problem.has_action(words[0]) or not all(map(self._problem.has_object, words[1:])):
            return "There is no such action or object."
        action = self._problem.action(words[0])
        objects = [self._problem.object(name) for name in words[1:]]
        types = [parameter.type for parameter in action.parameters]
        if len(types) != len(objects) or not all(t.is_compatible(o.type) for t, o in zip(types, objects, strict=True)):
            return f"That takes: {' '.join(f'?{each.name} - {each.type.name}' for each in action.parameters)}"
        if not self._simulator.is_applicable(self._state, action, objects):
            return "Its precondition does not hold."
        before = self._facts()
        self._state = self._simulator.apply(self._state, action, objects)
        after = self._facts()
        changes = [fact for fact in after if fact not in before]
        changes += [f"(not {fact})" for fact in before if fact not in after]
        return f"Now {' '.join(changes) or 'nothing has changed'}"

    def _facts(self) -> list[str]:
        return [_spelled(fact) for fact in self._problem.initial_values if self._state.get_value(fact).is_true()]


def _spelled(fact: Any) -> str:
    return f"({' '.join([fact.fluent().name, *map(str, fact.args)])})"


def _flat(text: str) -> str:
    return " ".join(re.sub(";.*", "", text).lower().split())


environment = Planning
