"""The search tree: designs are nodes, edits are edges, and each result is backed up to the root."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from metasearch.store import Trial
from metasearch.strategies.value_model import Prediction

EXPLORATION = 1.0
WIDTH = 3.0  # a node with n visits may have WIDTH * sqrt(n) children
OPTIMISM = 0.9  # the weight of a subtree's best score against its mean


@dataclass(eq=False)
class Node:
    trial: Trial
    estimate: Prediction
    children: list["Node"] = field(default_factory=list)
    edits: int = 0  # children made by expanding this node, whether or not they ran
    visits: int = 0
    total: float = 0
    best: float = 0

    @property
    def value(self) -> float:
        return OPTIMISM * self.best + (1 - OPTIMISM) * self.total / self.visits


def build_tree(scored: list[Trial], estimates: Mapping[str | None, Prediction]) -> Node:
    """The tree of `scored`, rooted at the first. A design that never ran, or may not win, scores zero."""
    paths: dict[str | None, list[Node]] = {}
    for trial in scored:
        above = paths.get(trial.parents[0] if trial.parents else None, paths.get(scored[0].design_id, []))
        path, result = above, 0.0
        if above:
            above[-1].edits += trial.operator not in ("warmup", "start", "archive")
        if trial.status not in ("failed", "over") or not above:
            node = Node(trial, estimates[trial.design_id])
            if above:
                above[-1].children.append(node)
            path = paths[trial.design_id] = [*above, node]
            result = node.estimate.score
        for node in path:
            node.visits += 1
            node.total += result
            node.best = max(node.best, result)
    return paths[scored[0].design_id][0]


def select(root: Node) -> Trial:
    return descend(root)[-1].trial


def descend(root: Node) -> list[Node]:
    """The path that UCT takes to the design to edit next. At each node, stopping there competes with its children."""
    path = [root]
    while (node := path[-1]).children:
        bounds = [_bound(child, node) for child in node.children]
        may_widen = node.edits < WIDTH * math.sqrt(node.visits)
        stay = node.estimate.score + _bonus(node, 1 + node.edits, node)
        if may_widen and stay >= max(bounds):
            break
        path.append(node.children[bounds.index(max(bounds))])
    return path


def frontier(root: Node) -> Iterator[Trial]:
    """Where the descent ends; then where it would, had it taken each of its next best turns."""
    path = descend(root)
    yield path[-1].trial
    turns = [(_bound(child, node), child) for node in path for child in node.children if child not in path]
    for _, child in sorted(turns, key=lambda turn: -turn[0]):
        yield select(child)


def _bound(node: Node, parent: Node) -> float:
    return node.value + _bonus(node, node.visits, parent)


def _bonus(node: Node, visits: int, parent: Node) -> float:
    """UCT's exploration term, on the scale of the value model's uncertainty about the node."""
    return EXPLORATION * node.estimate.uncertainty * math.sqrt(math.log(1 + parent.visits) / visits)
