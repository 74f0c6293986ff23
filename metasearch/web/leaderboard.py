"""A comparison of strategies as one HTML file."""

from html import escape
from pathlib import Path
from typing import Any

from markupsafe import Markup

from metasearch.store import Run, Store, queries
from metasearch.web.charts import ACCENT, FAINT, SCORE, Figure, figure
from metasearch.web.rendering import render
from metasearch.web.report import write_standalone_page
from metasearch.web.views import View
from metasearch.wording import leaderboard_headline, leaderboard_notes, leaderboard_table


def write_leaderboard(archive: Store, comparison: dict[str, Any], first: Run, path: Path) -> None:
    """`first` is one of its searches, which all have the same task, model and limits."""
    view = View("leaderboard", f"Strategies on {first.task['name']}", {})
    columns, lines = leaderboard_table(comparison)
    body = render(
        "leaderboard",
        view=view,
        first=first,
        comparison=comparison,
        headline=leaderboard_headline(comparison),
        columns=columns,
        lines=lines,
        notes=leaderboard_notes(comparison),
        gains=_gains(comparison["strategies"]),
        curves=_curves(archive, comparison),
    )
    write_standalone_page(path, [("strategies", view, Markup(body))], "from a comparison")


def _gains(entries: list[dict[str, Any]]) -> Figure:
    tested = [entry for entry in reversed(entries) if entry["test_rows"]]
    gains = [{key: 100 * value for key, value in entry["gain"].items()} for entry in tested]
    above = [abs(gain["high"] - gain["mean"]) for gain in gains]
    below = [abs(gain["low"] - gain["mean"]) for gain in gains]
    points = {
        "mode": "markers",
        "x": [gain["mean"] for gain in gains],
        "y": [escape(entry["strategy"]) for entry in tested],
        "error_x": {"array": above, "arrayminus": below, "color": FAINT},
        "marker": {"color": ACCENT, "size": 9},
        "hoverinfo": "x+y",
    }
    x_axis = {"title": {"text": "points over the baseline"}, "rangemode": "tozero", "hoverformat": "+.0f"}
    return figure([points], x_axis, {"type": "category"}, height=max(300, 30 * len(tested) + 80))


def _curves(archive: Store, comparison: dict[str, Any]) -> Figure:
    """The mean, over seeds, of the best validation score by each point of spend."""
    unit = "usd" if comparison["priced"] else "tokens"
    traces = []
    for number, entry in enumerate(comparison["strategies"]):
        curves = [_curve(archive, run["run"], unit) for run in entry["runs"]]
        curves = [curve for curve in curves if curve]
        spends = sorted({spend for curve in curves for spend, _ in curve})
        means = [sum(_best_at(curve, spend) for curve in curves) / len(curves) for spend in spends]
        line = {"shape": "hv", "dash": "dot" if number >= 10 else "solid"}  # Plotly has ten colours
        traces.append({"name": escape(entry["strategy"]), "mode": "lines", "line": line, "x": spends, "y": means})
    x_axis = {"title": {"text": "dollars spent" if comparison["priced"] else "tokens spent"}, "rangemode": "tozero"}
    if comparison["priced"]:
        x_axis["exponentformat"] = "none"
    return figure(traces, x_axis, SCORE, height=max(300, 30 * len(traces) + 80))


def _curve(archive: Store, run_id: str, unit: str) -> list[tuple[float, float]]:
    """What one search had spent, and its best score, as each of its races ended."""
    return sorted(
        (trial.so_far[unit], trial.so_far["best"]) for trial in queries.steps(archive, run_id) if trial.so_far
    )


def _best_at(curve: list[tuple[float, float]], spend: float) -> float:
    """Before a search's first race has ended, its first score stands."""
    _, first_score = curve[0]
    return next((best for spent, best in reversed(curve) if spent <= spend), first_score)
