"""The online knapsack composer (arXiv 2510.16499). docs/strategies.md lists the differences."""

import contextlib
import math
import re
from collections.abc import Callable, Sequence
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

SHOWN_ROWS, SKILLS, QUERIES, RETRIEVED = 18, 6, 3, 8
MULTIPLES = (2, 4, 8, 16)  # of the first design's cost: the limits that are tried without --max-cost
TOOL_COST, LEAST_COST = 1.25, 1.05  # multiples too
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
    is_tool: bool = False  # one of the task's. Several of those share a slot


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
    """Each choice is for good. `helps` tests a component beside those chosen, and may raise `Broken`."""
    costs = [component.cost for component in offered]
    low, high = 1 / max(costs), sum(skill.weight for skill in skills) / min(costs)
    chosen, uncovered, broken = list[Component](), sorted(skills, key=lambda skill: -skill.weight), set[Component]()
    index = Memory([Example(f"{each.name} {each.description}", "") for each in offered])
    for skill in list(uncovered):
        nearness = dict(zip(offered, index.similarity(skill.name), strict=True))
        for component in sorted(offered, key=lambda each: -nearness[each])[:RETRIEVED]:
            spent = sum(each.cost for each in chosen)
            taken = any(each.slot == component.slot and not (each.is_tool and component.is_tool) for each in chosen)
            if skill not in uncovered or component in {*broken, *chosen} or taken or spent + component.cost > budget:
                continue
            try:
                passed = [each for each in uncovered if helps(chosen, component, each)]
            except Broken:
                broken.add(component)
                continue
            if passed and sum(each.weight for each in passed) / component.cost >= threshold(spent / budget, low, high):
                chosen, uncovered = [*chosen, component], [each for each in uncovered if each not in passed]
    return chosen


class Knapsack:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._meta, self._evaluator = space, meta, meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        base, ceiling = history.base(self._space), self._meta.ceilings.usd
        skills = [Skill(*each) for each in history.noted("skills") or self._skills(history)]

        def helps(chosen: list[Component], component: Component, skill: Skill) -> bool:
            try:
                before, after = (
                    self._tried(Design(base.source), each, skill) for each in (chosen, [*chosen, component])
                )
            except DesignError:
                raise Broken from None
            results = [call["reply"] for e in after for call in e.trace if call.get("tool") == component.name]
            if all(e.failed for e in after) or (results and all(text.startswith("Error") for text in results)):
                raise Broken
            return tuning.total(after) > tuning.total(before) and bool(results or not component.is_tool)

        offered = self._components(base.factors)
        for multiple in [ceiling / 1000 / base.cost] if ceiling and base.cost else MULTIPLES:
            chosen = packed(skills, offered, math.log2(multiple), helps) if offered else []
            if (design := self._built(Design(base.source), chosen)).id not in history.seen:
                why = f"Within {multiple:.3g} times the cost: {', '.join(each.name for each in chosen)}."
                return Proposal(design, "knapsack", (str(base.design_id),), why, notes={"skills": skills})
        raise Exhausted("every cost limit has been packed")

    def _skills(self, history: History) -> list[Skill]:
        """If the meta-model names none, each few rows stand for one."""
        rows, reply = self._evaluator.memory[:SHOWN_ROWS], ""
        shown = "\n".join(f"{n}. {' '.join(clipped(row.input, 300).split())}" for n, row in enumerate(rows, 1))
        texts = {"Task": clipped(self._evaluator.task.instructions, 2000), "Examples": shown, "Your turn": REQUEST}
        with contextlib.suppress(DesignError, RequestRefused):
            reply = self._meta.write(texts, history)
        named = []
        for name, weight, numbers in re.findall(r"([^|\n]+)\|\s*(10|[1-9])\s*\|([\d, ]+)", reply):
            if tests := [int(n) - 1 for n in re.findall(r"\d{1,3}", numbers) if 1 <= int(n) <= len(rows)]:
                named.append(Skill(name.strip(" -*`"), float(weight), tests[:QUERIES]))
        groups = [list(range(len(rows)))[first : first + QUERIES] for first in range(0, len(rows), QUERIES)]
        return named[:SKILLS] or [Skill(clipped(rows[group[0]].input, 300), 1, group) for group in groups]

    def _components(self, factors: dict[str, str]) -> list[Component]:
        modules = [module for slot in self._space.modules.values() for module in slot.values()]
        found = [
            Component(m.slot, m.name, parts.summary(m.slot, m.source), math.log2(max(m.cost, LEAST_COST)))
            for m in modules
            if m.name not in (NONE, factors[m.slot]) and m.helps != ("tools",) and not learners(m.source)
        ]
        tools = self._evaluator.task.tools.items()
        return found + [Component("tools", name, text, math.log2(TOOL_COST), True) for name, text in tools]

    def _built(self, design: Design, chosen: Sequence[Component]) -> Design:
        for each in chosen:
            if not each.is_tool:
                design = self._space.graft(design, self._space.modules[each.slot][each.name].source, each.slot)
        if names := sorted(each.name for each in chosen if each.is_tool):
            design = self._space.edit(design, _TOOLS.format(names))
        check(design.source)
        return design

    def _tried(self, base: Design, chosen: Sequence[Component], skill: Skill) -> list[Episode]:
        design = self._built(base, chosen)
        return self._evaluator.on_training([(design, row) for row in skill.rows])
