"""Figures and commands, as they are written for a reader."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metasearch.home import Home

MOST_DOLLAR_PLACES = 6


def points(gain: dict[str, float], places: int = 0) -> list[str]:
    """The mean and the ends of its interval."""
    return [signed(100 * gain[key], places) for key in ("mean", "low", "high")]


def signed(figure: float, places: int = 0) -> str:
    """A small figure gets the places that it takes to show its sign. Zero has no sign."""
    for shown in range(places, max(places, 2) + 1):
        if round(figure, shown):
            return f"{figure:+.{shown}f}"
    return "0"


def gain_in_points(gain: dict[str, float], metric: str | None = None, places: int = 0) -> str:
    """Its mean, such as "+1 point" or "-3 points of macro F1"."""
    mean = points(gain, places)[0]
    return f"{mean} {points_of(metric, mean)}"


def amount_of_points(difference: float) -> str:
    """The size of a difference of scores, without its sign."""
    size = signed(abs(100 * difference)).lstrip("+")
    return f"{size} {points_of(None, size)}"


def tolerance_in_words(tolerance: float) -> str:
    return f"{tolerance:g} point{'' if tolerance == 1 else 's'}"


def gain_with_interval(gain: dict[str, Any], places: int = 0) -> str:
    if gain["mean"] is None:
        return "-"
    mean, low, high = points(gain, places)
    return f"{mean} ({low} to {high})"


def cost(each: float, priced: bool) -> str:
    """Dollars per 1,000 inputs, or tokens for one."""
    return dollars(each * 1000) if priced else f"{each:,.0f}"


def costs_alike(costs: Sequence[float], priced: bool) -> list[str]:
    """For a column of a table."""
    return dollars_alike([each * 1000 for each in costs]) if priced else [cost(each, priced) for each in costs]


def cost_in_use(each: float, priced: bool) -> str:
    return f"{cost(each, priced)} {'per 1,000 inputs' if priced else 'tokens an input'}"


def command(words: str, home: Home) -> str:
    """A command for the user to type next. It names the archive in full, so it works from any folder."""
    return f"metasearch {words}{replace(home, folder=Path(os.path.abspath(home.folder))).flags}"


def dollars(amount: float) -> str:
    """In cents, or to two digits if it is under ten cents."""
    return dollars_alike([amount])[0]


def dollars_alike(amounts: Sequence[float]) -> list[str]:
    """Amounts that are read together, each with the places that the smallest needs."""
    places = max(map(_dollar_places, amounts), default=2)
    return [f"{'-' if round(amount, places) < 0 else ''}${abs(amount):,.{places}f}" for amount in amounts]


def spend_against(spent: float, budget: float) -> str:
    """Both have the places that the budget needs."""
    places = _dollar_places(budget)
    return f"${spent:,.{places}f} of ${budget:,.{places}f}"


def _dollar_places(amount: float) -> int:
    size = float(f"{abs(amount):.2g}")
    if not round(size, MOST_DOLLAR_PLACES) or not size < 0.1:
        return 2
    return min(1 - math.floor(math.log10(size)), MOST_DOLLAR_PLACES)


def duration(total_seconds: float) -> str:
    minutes, rest = divmod(max(0, round(total_seconds)), 60)
    if minutes >= 100:
        return f"{minutes // 60}h {minutes % 60:02d}m"
    if minutes and rest:
        return f"{minutes}m {rest:02d}s"
    return f"{minutes}m" if minutes else f"{rest}s"


def seconds(latency: float) -> str:
    return f"{latency:.1f} s"


def percent(score: float | None, places: int = 0) -> str:
    """A score that is nearly 0% or 100% gets a decimal, so that it is not taken for none or for all."""
    if score is None:
        return "-"
    if not places and round(100 * score) in (0, 100) and round(100 * score, 1) not in (0, 100):
        places = 1
    return f"{score:z.{places}%}"


def estimate(score: float | None) -> str:
    """A score that was not measured on all of its rows."""
    return "-" if score is None else f"est. {percent(score)}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_over_set(metric: str | None) -> bool:
    return metric == "macro_f1" or (metric or "").startswith("f1:")


def metric_in_words(metric: str | None) -> str:
    """Empty for a mean of the rows' scores, which needs no name."""
    if not is_over_set(metric):
        return ""
    return "macro F1" if metric == "macro_f1" else f"F1 for {str(metric).removeprefix('f1:')!r}"


def points_of(metric: str | None, figure: str = "") -> str:
    """The unit of a gain. It is singular after a `figure` of one."""
    unit = "point" if figure.lstrip("+-") == "1" else "points"
    return f"{unit} of {metric_in_words(metric)}" if is_over_set(metric) else unit
