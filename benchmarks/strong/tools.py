"""The tools that are compared, by name. An ablation is one more entry."""

from collections.abc import Callable
from dataclasses import replace

from benchmarks.strong.ablations import AlwaysTheBest, DrawnParents, NoValueModel
from benchmarks.strong.ours import Metasearch
from benchmarks.strong.peer import Gepa
from benchmarks.strong.shipped import Shipped
from benchmarks.strong.world import World

Tool = Callable[[World, float, int], Shipped]  # from a world, a budget and a seed

TUNED_GEPA = Gepa(validation_rows=150, minibatch=100, selection="current_best")  # the best that tuning.py finds

TOOLS: dict[str, Tool] = {
    "metasearch": Metasearch(),
    "gepa": Gepa(),
    "gepa-tuned": TUNED_GEPA,
    "no-racing": Metasearch(flags={"racing": False}),
    "no-value-model": Metasearch(NoValueModel),
    "no-tree-best": Metasearch(AlwaysTheBest),
    "no-tree-drawn": Metasearch(DrawnParents),
}
DEFAULT_TOOLS = ("metasearch", "gepa", "gepa-tuned")


def chosen_tools(names: list[str], space: str | None = None, slow: bool = False) -> dict[str, Tool]:
    """A name that is not listed is taken for a strategy's. A result's name tells its space and its path."""
    chosen = {}
    for name in names:
        tool = TOOLS.get(name) or Metasearch(name)
        label = name
        if isinstance(tool, Metasearch) and space:
            tool = replace(tool, flags={**tool.flags, "space": space})
            label += f" ({space})"
        if isinstance(tool, Metasearch) and slow:
            tool = replace(tool, slow=True)
            label += " (slow)"
        chosen[label] = tool
    return chosen
