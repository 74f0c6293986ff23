"""The search tree: designs are nodes, edits are edges, and each result is backed up to the root."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from metasearch.store import Trial
from metasearch.strategies.value_model import Prediction

EXPLORATION = 1.0
WIDTH = 2.0  # a node with n visits may have WIDTH * sqrt(n) children
OPTIMISM = 0.75  # the weight of a subtree's best score against its mean


@dataclass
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
    """The tree of `scored`, rooted at the first. A design that never ran is a visit that scored zero."""
    paths: dict[str | None, list[Node]] = {}
    for trial in scored:
        above = paths.get(trial.parents[0] if trial.parents else None, paths.get(scored[0].design_id, []))
        path, result = above, 0.0
        if above:
            above[-1].edits += trial.operator not in ("warmup", "start", "archive")
        if trial.status != "failed" or not above:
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
    """Descend by UCT to the design to edit next. At each node, stopping there competes with its children."""
    node = root
    while node.children:
        bounds = [child.value + _bonus(child, child.visits, node) for child in node.children]
        may_widen = node.edits < WIDTH * math.sqrt(node.visits)
        stay = node.estimate.score + _bonus(node, 1 + node.edits, node)
        if may_widen and stay >= max(bounds):
            break
        node = node.children[bounds.index(max(bounds))]
    return node.trial


def _bonus(node: Node, visits: int, parent: Node) -> float:
    """UCT's exploration term, on the scale of the value model's uncertainty about the node."""
    return EXPLORATION * node.estimate.uncertainty * math.sqrt(math.log(1 + parent.visits) / visits)
