"""The online knapsack composer (arXiv 2510.16499). docs/strategies.md lists the differences."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from metasearch.design import Design, DesignError, check
from metasearch.models.retries import RequestRefused
from metasearch.runtime.recall import Example, Memory
from metasearch.runtime.text import clipped
from metasearch.space import NONE, Space
from metasearch.space.space import learners
from metasearch.store import Episode
from metasearch.strategies import parts, tuning
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent

SHOWN_ROWS = 18
SKILLS = 6
QUERIES = 3  # training rows that test a skill
RETRIEVED = 8  # components that are considered for a skill
MULTIPLES = (2, 4, 8, 16)  # of the first design's cost: the limits that are tried without --max-cost
TOOL_COST = 1.25  # the multiple of a design's cost that a tool is assumed to bring
LEAST_COST = 1.05  # the least such multiple for a module
REQUEST = f"""\
Name up to {SKILLS} skills that this task needs, a line each, as in `adding prices | 5 | 2, 7, 11`: the skill, its \
weight from 1 to 10, and the numbers of two or three examples that test it."""
_TOOLS = "def tools(ctx, messages, llm):\n    return use_tools(ctx, with_tools(ctx, messages, {!r}), llm, 3)"


class Skill(NamedTuple):
    name: str
    weight: float
    rows: Sequence[int]


class Component(NamedTuple):
    slot: str
    name: str
    description: str
    cost: float  # the doublings of a design's cost that it is expected to bring
    is_tool: bool = False  # it is one of the task's tools, several of which can share a slot


class Broken(Exception):
    """A component crashed, or every call of it failed."""


def threshold(spent: float, low: float, high: float) -> float:
    """The least value for its cost that a component must have, once a share of the budget is `spent`."""
    return float((high * math.e / low) ** spent * low / math.e)


def packed(
    skills: Sequence[Skill],
    offered: Sequence[Component],
    budget: float,
    helps: Callable[[list[Component], Component, Skill], bool],
) -> list[Component]:
    """Choose components for the weightiest skills first. A choice is never undone.

    `helps` tests a component on a skill, beside those already chosen, and may raise `Broken`.
    """
    costs = [component.cost for component in offered]
    low = 1 / max(costs)
    high = sum(skill.weight for skill in skills) / min(costs)
    index = Memory([Example(f"{component.name} {component.description}", "") for component in offered])
    chosen: list[Component] = []
    broken: set[Component] = set()
    uncovered = sorted(skills, key=lambda skill: -skill.weight)
    for wanted in list(uncovered):
        similarity = dict(zip(offered, index.similarity(wanted.name), strict=True))
        retrieved = sorted(offered, key=lambda component: -similarity[component])[:RETRIEVED]
        for component in retrieved:
            if wanted not in uncovered:
                break
            spent = sum(taken.cost for taken in chosen)
            if component in broken or _conflicts(component, chosen) or spent + component.cost > budget:
                continue
            try:
                covered = [skill for skill in uncovered if helps(chosen, component, skill)]
            except Broken:
                broken.add(component)
                continue
            value = sum(skill.weight for skill in covered)
            if covered and value / component.cost >= threshold(spent / budget, low, high):
                chosen = [*chosen, component]
                uncovered = [skill for skill in uncovered if skill not in covered]
    return chosen


def _conflicts(component: Component, chosen: Sequence[Component]) -> bool:
    """Whether the component is chosen already, or its slot is taken."""
    if component in chosen:
        return True
    return any(taken.slot == component.slot and not (taken.is_tool and component.is_tool) for taken in chosen)


class Knapsack:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._evaluator = meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        base = history.base(self._space)
        base_design = Design(base.source)
        stored = history.noted("skills")
        skills = [Skill(*fields) for fields in stored] if stored else self._skills(history)
        offered = self._components(base.factors)
        helps = partial(self._helps, base_design)
        ceiling = self._meta.ceilings.usd  # for 1,000 inputs
        multiples = [ceiling / 1000 / base.cost] if ceiling and base.cost else MULTIPLES
        for multiple in multiples:
            chosen = packed(skills, offered, math.log2(multiple), helps) if offered else []
            design = self._built(base_design, chosen)
            if design.id not in history.seen:
                names = ", ".join(component.name for component in chosen)
                rationale = f"Within {multiple:.3g} times the cost: {names}."
                return Proposal(design, "knapsack", (str(base.design_id),), rationale, notes={"skills": skills})
        raise Exhausted("every cost limit has been packed")

    def _helps(self, base: Design, chosen: list[Component], component: Component, skill: Skill) -> bool:
        """Whether adding the component raises the score on the skill's rows. A tool must also have been called."""
        try:
            before = self._episodes(base, chosen, skill)
            after = self._episodes(base, [*chosen, component], skill)
        except DesignError:
            raise Broken from None
        calls = [call for episode in after for call in episode.trace if call.get("tool") == component.name]
        if all(episode.failed for episode in after):
            raise Broken
        if calls and all(call["reply"].startswith("Error") for call in calls):
            raise Broken
        if component.is_tool and not calls:
            return False
        return tuning.total(after) > tuning.total(before)

    def _skills(self, history: History) -> list[Skill]:
        """The skills that the meta-model names. If it names none, each group of a few rows counts as a skill."""
        rows = self._evaluator.memory[:SHOWN_ROWS]
        inputs = [clipped(row.input, 300) for row in rows]
        shown = "\n".join(f"{number}. {' '.join(text.split())}" for number, text in enumerate(inputs, 1))
        texts = {"Task": clipped(self._evaluator.task.instructions, 2000), "Examples": shown, "Your turn": REQUEST}
        reply = ""
        with contextlib.suppress(DesignError, RequestRefused):
            reply = self._meta.write(texts, history)
        if named := _read_skills(reply, len(rows)):
            return named[:SKILLS]
        positions = list(range(len(rows)))
        return [Skill(inputs[first], 1, positions[first : first + QUERIES]) for first in positions[::QUERIES]]

    def _components(self, factors: dict[str, str]) -> list[Component]:
        """The task's tools, and the modules that the design lacks, less those that learn or only call the tools."""
        modules = [module for slot in self._space.modules.values() for module in slot.values()]
        components = []
        for module in modules:
            if module.name in (NONE, factors[module.slot]) or module.helps == ("tools",) or learners(module.source):
                continue
            description = parts.summary(module.slot, module.source)
            cost = math.log2(max(module.cost, LEAST_COST))
            components.append(Component(module.slot, module.name, description, cost))
        for name, description in self._evaluator.task.tools.items():
            components.append(Component("tools", name, description, math.log2(TOOL_COST), is_tool=True))
        return components

    def _built(self, design: Design, chosen: Sequence[Component]) -> Design:
        for component in chosen:
            if not component.is_tool:
                module = self._space.modules[component.slot][component.name]
                design = self._space.graft(design, module.source, component.slot)
        if tools := sorted(component.name for component in chosen if component.is_tool):
            design = self._space.edit(design, _TOOLS.format(tools))
        check(design.source)
        return design

    def _episodes(self, base: Design, chosen: Sequence[Component], skill: Skill) -> list[Episode]:
        design = self._built(base, chosen)
        return self._evaluator.on_training([(design, row) for row in skill.rows])


def _read_skills(reply: str, shown_rows: int) -> list[Skill]:
    """From lines such as `adding prices | 5 | 2, 7, 11`, which number the rows from 1."""
    skills = []
    for name, weight, examples in re.findall(r"([^|\n]+)\|\s*(10|[1-9])\s*\|([\d, ]+)", reply):
        numbers = map(int, re.findall(r"\d{1,3}", examples))
        if positions := [number - 1 for number in numbers if 1 <= number <= shown_rows]:
            skills.append(Skill(name.strip(" -*`"), float(weight), positions[:QUERIES]))
    return skills
