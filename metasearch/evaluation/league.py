"""How strategies compare, from searches of each with the same seeds."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from metasearch.evaluation.statistics import seeded_interval


class Played(NamedTuple):
    """One search."""

    winner: Sequence[float]  # its scores on the first test rows
    baseline: Sequence[float]
    figures: Mapping[str, float]  # whose means are reported


def league(played: Mapping[str, Sequence[Played]]) -> list[dict[str, Any]]:
    """Each strategy's standing. Its test rows are those that all of its searches met."""
    table, first = [], next(iter(played.values()))
    for strategy, searches in played.items():
        ours = [search.winner for search in searches]
        rows = min(map(len, ours))
        table.append(
            {
                "strategy": strategy,
                "test_score": fmean(fmean(scores[:rows]) for scores in ours) if rows else None,
                "test_rows": rows,
                "gain": _lead(ours, [search.baseline for search in searches]),
                "difference": _lead(ours, [search.winner for search in first] if searches is not first else [[]]),
            }
            | {name: fmean(search.figures[name] for search in searches) for name in searches[0].figures}
        )
    return table


def _lead(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> dict[str, Any]:
    if not min(map(len, [*ours, *theirs])):
        return dict.fromkeys(("mean", "low", "high"))
    return seeded_interval(ours, theirs)._asdict()
