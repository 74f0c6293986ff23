"""A comparison of strategies as one HTML file."""

from html import escape
from pathlib import Path
from typing import Any

from markupsafe import Markup

from metasearch.store import Run, Store, queries
from metasearch.web.charts import ACCENT, FAINT, SCORE, Figure, figure
from metasearch.web.rendering import render
from metasearch.web.report import write_alone
from metasearch.web.views import View
from metasearch.wording import leaderboard_headline, leaderboard_notes, leaderboard_table


def write_leaderboard(archive: Store, comparison: dict[str, Any], first: Run, path: Path) -> None:
    """`first` is one of its searches, which all have the same task, model and limits."""
    view, (columns, lines) = (
        View("leaderboard", f"Strategies on {first.task['name']}", {}),
        leaderboard_table(comparison),
    )
    charts = {"gains": _gains(comparison["strategies"]), "curves": _curves(archive, comparison)}
    about = {"first": first, "comparison": comparison, "headline": leaderboard_headline(comparison)}
    body = render(
        "leaderboard", view=view, **about, columns=columns, lines=lines, notes=leaderboard_notes(comparison), **charts
    )
    write_alone(path, [("strategies", view, Markup(body))], "from a comparison")


def _gains(entries: list[dict[str, Any]]) -> Figure:
    tested = [entry for entry in reversed(entries) if entry["test_rows"]]
    gains = [{key: 100 * value for key, value in entry["gain"].items()} for entry in tested]
    above, below = ([abs(gain[end] - gain["mean"]) for gain in gains] for end in ("high", "low"))
    points = {
        "mode": "markers",
        "x": [gain["mean"] for gain in gains],
        "y": [escape(entry["strategy"]) for entry in tested],
        "error_x": {"array": above, "arrayminus": below, "color": FAINT},
        "marker": {"color": ACCENT, "size": 9},
        "hoverinfo": "x+y",
    }
    across = {"title": {"text": "points over the direct prompt"}, "rangemode": "tozero", "hoverformat": "+.0f"}
    return figure([points], across, {"type": "category"}, height=max(300, 30 * len(tested) + 80))


def _curves(archive: Store, comparison: dict[str, Any]) -> Figure:
    """The mean, over seeds, of the best validation score by each point of spend."""
    unit, traces = "usd" if comparison["priced"] else "tokens", []
    for number, entry in enumerate(comparison["strategies"]):
        marks = [[t.so_far for t in queries.steps(archive, run["run"]) if t.so_far] for run in entry["runs"]]
        searches = [sorted((mark[unit], mark["best"]) for mark in each) for each in marks if each]
        spends = sorted({spend for search in searches for spend, _ in search})
        best = [
            [next((b for s, b in search[::-1] if s <= spend), search[0][1]) for search in searches] for spend in spends
        ]
        line = {"shape": "hv", "dash": "dot" if number >= 10 else "solid"}  # Plotly has ten colours
        means = [sum(each) / len(each) for each in best]
        traces.append({"name": escape(entry["strategy"]), "mode": "lines", "line": line, "x": spends, "y": means})
    across = {"title": {"text": "dollars spent" if comparison["priced"] else "tokens spent"}, "rangemode": "tozero"}
    return figure(
        traces,
        across | ({"exponentformat": "none"} if comparison["priced"] else {}),
        SCORE,
        height=max(300, 30 * len(traces) + 80),
    )
