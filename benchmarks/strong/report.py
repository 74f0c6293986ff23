"""The table of a comparison, in Markdown."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from benchmarks.figures import interval
from benchmarks.strong import truth
from benchmarks.strong.harness import Case, Results
from benchmarks.strong.worlds import WORLDS


def tables(results: Results) -> Iterator[str]:
    """The first tool's leads are paired by seed. "Half" sets it, at half the budget, against the row's tool."""
    worlds, tools, budgets, seeds = (list(dict.fromkeys(column)) for column in zip(*results, strict=True))
    first = tools[0]

    def scores(world: str, tool: str, budget: float) -> list[float]:
        return [results[Case(world, tool, budget, seed)].score for seed in seeds]

    def lead(world: str, own_budget: float, tool: str, budget: float) -> str:
        if tool == first or own_budget not in budgets:
            return ""
        pairs = zip(scores(world, first, own_budget), scores(world, tool, budget), strict=True)
        return _mean([ours - theirs for ours, theirs in pairs], "+.1f")

    for world in worlds:
        yield f"\n{_heading(world, len(seeds))}\n"
        yield (
            f"| Budget | Tool | True score | Cost of 1,000 | Spent | On the meta-model | Designs "
            f"| Lead of {first} | With half the dollars |"
        )
        yield "|---" * 9 + "|"
        for budget in budgets:
            for tool in tools:
                runs = [results[Case(world, tool, budget, seed)] for seed in seeds]
                cells = [
                    f"${budget:g}",
                    tool,
                    _mean(scores(world, tool, budget), ".1f"),
                    f"${fmean(run.cost for run in runs):.3f}",
                    f"${fmean(run.spent for run in runs):.2f}",
                    f"${fmean(run.meta_spent for run in runs):.2f}",
                    f"{fmean(run.designs for run in runs):.0f}",
                    lead(world, budget, tool, budget),
                    lead(world, budget / 2, tool, budget),
                ]
                yield f"| {' | '.join(cells)} |"


def _heading(name: str, seeds: int) -> str:
    world = WORLDS[name](0)
    start = truth.of_prompt(world, world.prompt)
    return (
        f"Simulated world `{name}`, {seeds} seeds, 95% intervals. "
        f"The user's prompt scores {start.score:.1f} at ${start.cost:.3f} for 1,000 inputs. "
        f"The ceiling is {world.ceilings.prompt_only:.1f} for a prompt alone, and {world.ceilings.overall:.1f} overall."
    )


def _mean(values: Sequence[float], form: str) -> str:
    return interval(values, form) if len(values) > 1 else f"{values[0]:{form}}"
