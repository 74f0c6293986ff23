"""How strategies compare, from searches of each with the same seeds."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from metasearch.evaluation.statistics import seeded_interval

_NO_INTERVAL = dict.fromkeys(("mean", "low", "high"))


class SearchScores(NamedTuple):
    winner: Sequence[float]  # its scores on the first test rows
    baseline: Sequence[float]
    figures: Mapping[str, float]  # whose means are reported


def leaderboard(searches_by_strategy: Mapping[str, Sequence[SearchScores]]) -> list[dict[str, Any]]:
    """An entry for each strategy. Its test rows are those that all of its searches answered."""
    first = next(iter(searches_by_strategy.values()))
    first_winners = [search.winner for search in first]
    table = []
    for strategy, searches in searches_by_strategy.items():
        winners = [search.winner for search in searches]
        rows = min(map(len, winners))
        entry = {
            "strategy": strategy,
            "test_score": fmean(fmean(scores[:rows]) for scores in winners) if rows else None,
            "test_rows": rows,
            "gain": _difference(winners, [search.baseline for search in searches]),
            "difference": dict(_NO_INTERVAL) if searches is first else _difference(winners, first_winners),
        }
        means = {name: fmean(search.figures[name] for search in searches) for name in searches[0].figures}
        table.append(entry | means)
    return table


def _difference(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> dict[str, Any]:
    if not all([*ours, *theirs]):
        return dict(_NO_INTERVAL)
    return seeded_interval(ours, theirs)._asdict()
