import re
from functools import partial
from statistics import fmean, pstdev
from typing import Any, Literal

from search_spaces.frame import answer, opening

COST = 14

Graph = dict[str, tuple[str, list[str]]]  # by name: a subtask, and the names of those that it needs
FORM = (
    'Write a line for each, as in "c | a, b | what to do", where c names the subtask, and a and b are those it needs.'
)


def workflow(ctx: Any, *, plans: Literal[1, 3, 5] = 3, repairs: Literal[0, 1, 2] = 1) -> str:
    """Plan a graph of subtasks, run those that are ready side by side, and plan again around one that fails."""
    drafts = ctx.sample(opening(ctx, f"Split this into at most 5 subtasks that need few others. {FORM}"), plans)
    graph, done, left = most_modular([read_graph(draft, {}) for draft in drafts]), dict[str, str](), int(repairs)
    while ready := [name for name, (_, needs) in graph.items() if name not in done and set(needs) <= set(done)]:
        results = dict(zip(ready, ctx.map(partial(carry_out, ctx, graph, done), ready), strict=True))
        failed = [name for name in ready if left and "FAILED" in results[name]]
        done |= {name: result for name, result in results.items() if name not in failed}
        if failed:
            left -= 1
            state = "\n".join(f"{name} | {', '.join(needs)} | {text}" for name, (text, needs) in graph.items())
            reports = "\n".join(f"{name}: {results[name]}" for name in failed)
            request = f"Subtasks:\n{state}\n\nThese failed:\n{reports}\n\nRewrite them, and add any that help. {FORM}"
            graph |= read_graph(ctx.llm(opening(ctx, request), temperature=0), done, graph)
    return answer(ctx, opening(ctx, f"{results_of(graph, done, list(done))}Now give the answer to the task."))


def carry_out(ctx: Any, graph: Graph, done: dict[str, str], name: str) -> str:
    request = f"Carry out only this subtask, or say FAILED and why: {graph[name][0]}"
    return answer(ctx, opening(ctx, results_of(graph, done, graph[name][1]) + request))


def results_of(graph: Graph, done: dict[str, str], names: list[str]) -> str:
    return "".join(f"Done: {graph[name][0]}\n{done[name]}\n\n" for name in names)


def read_graph(text: str, done: dict[str, str], known: Graph | None = None) -> Graph:
    """A subtask may need only those that are known or written before it. What is finished stays as it is."""
    graph: Graph = {}
    for name, needs, subtask in re.findall(r"^\W*(\w+)[ *`]*\|([^|\n]*)\|(.+)", text, re.M)[:5]:
        others = [each for each in re.findall(r"\w+", needs) if each != name and each in (known or {}) | graph]
        if name not in done and name not in graph:
            graph[name] = subtask.strip(" |"), others
    return graph


def modularity(graph: Graph) -> tuple[float, float]:
    """Parallelism, the mean subtasks at each level; and complexity, the deviation of their degrees."""
    levels: dict[str, int] = {}
    for name, (_, needs) in graph.items():
        levels[name] = 1 + max((levels[each] for each in needs), default=0)
    degrees = [len(needs) + sum(name in other for _, other in graph.values()) for name, (_, needs) in graph.items()]
    return len(graph) / max(levels.values()), pstdev(degrees)


def most_modular(graphs: list[Graph]) -> Graph:
    if not (graphs := [graph for graph in graphs if graph]):
        return {}
    measures = zip(*map(modularity, graphs), strict=True)
    parallel, tangled = ([(value - fmean(each)) / (pstdev(each) or 1) for value in each] for each in measures)
    return graphs[min(range(len(graphs)), key=lambda index: tangled[index] - parallel[index])]
