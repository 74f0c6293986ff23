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
    """The tree of `scored`, rooted at the first.

    A design that never ran, or may not win, gets no node, and backs up a score of zero. A design whose parent has
    no node hangs from the root.
    """
    first, *later = scored
    root = Node(first, estimates[first.design_id])
    _back_up([root], root.estimate.score)
    paths = {first.design_id: [root]}  # from the root to each design's node
    for trial in later:
        parent_id = trial.parents[0] if trial.parents else None
        ancestors = paths.get(parent_id, [root])
        parent = ancestors[-1]
        if trial.operator not in ("warmup", "start", "archive"):
            parent.edits += 1
        if trial.status in ("failed", "over"):
            _back_up(ancestors, 0.0)
            continue
        node = Node(trial, estimates[trial.design_id])
        parent.children.append(node)
        paths[trial.design_id] = [*ancestors, node]
        _back_up(paths[trial.design_id], node.estimate.score)
    return root


def _back_up(path: list[Node], score: float) -> None:
    for node in path:
        node.visits += 1
        node.total += score
        node.best = max(node.best, score)


def select(root: Node) -> Trial:
    return descend(root)[-1].trial


def descend(root: Node) -> list[Node]:
    """The path that UCT takes to the design to edit next. At each node, stopping there competes with its children."""
    path = [root]
    while path[-1].children:
        node = path[-1]
        bounds = [_bound(child, node) for child in node.children]
        may_widen = node.edits < WIDTH * math.sqrt(node.visits)
        bound_of_stopping = node.estimate.score + _bonus(node, 1 + node.edits, node)
        if may_widen and bound_of_stopping >= max(bounds):
            break
        path.append(node.children[bounds.index(max(bounds))])
    return path


def frontier(root: Node) -> Iterator[Trial]:
    """The design at which the descent ends, and then those that its next best turns would have led to."""
    path = descend(root)
    yield path[-1].trial
    turns = []
    for node in path:
        turns += [(_bound(child, node), child) for child in node.children if child not in path]
    for _, child in sorted(turns, key=lambda turn: -turn[0]):
        yield select(child)


def _bound(node: Node, parent: Node) -> float:
    return node.value + _bonus(node, node.visits, parent)


def _bonus(node: Node, visits: int, parent: Node) -> float:
    """UCT's exploration term, on the scale of the value model's uncertainty about the node."""
    return EXPLORATION * node.estimate.uncertainty * math.sqrt(math.log(1 + parent.visits) / visits)
