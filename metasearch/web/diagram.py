"""An episode's calls as a diagram: steps in turn, some of which are branches side by side."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

MOST_STEPS, MOST_BRANCHES = 24, 6

Placed = tuple[Sequence[int], int, dict[str, Any]]  # what is left of a call's order; its number; the call


class FlowNode(NamedTuple):
    number: int = 0  # in the trace, from 1
    call: dict[str, Any] | None = None
    branches: Sequence[Sequence["FlowNode"]] = ()
    left_out: int = 0  # further steps, or further branches


def flow(trace: Sequence[dict[str, Any]]) -> list[FlowNode]:
    return _steps([(call.get("order") or [number], number, call) for number, call in enumerate(trace, 1)])


def _steps(calls: list[Placed]) -> list[FlowNode]:
    """An order is a step, then a branch of `ctx.map` and a step within it, and so on. Step 0 holds `ctx.once`."""
    nodes: list[FlowNode] = []
    for step, group in groupby(calls, key=lambda placed: placed[0][0]):
        members = list(group)
        if step == 0 and all(order[1:] for order, *_ in members):
            nodes += _steps([(order[1:], number, call) for order, number, call in members])
        elif all(order[2:] for order, *_ in members):
            split = [list(branch) for _, branch in groupby(members, key=lambda placed: placed[0][1])]
            branches = [_steps([(order[2:], n, call) for order, n, call in each]) for each in split[:MOST_BRANCHES]]
            nodes.append(FlowNode(branches=branches, left_out=len(split[MOST_BRANCHES:])))
        else:
            nodes += [FlowNode(number, call) for _, number, call in members]
    return nodes if len(nodes) <= MOST_STEPS else [*nodes[:MOST_STEPS], FlowNode(left_out=len(nodes) - MOST_STEPS)]
