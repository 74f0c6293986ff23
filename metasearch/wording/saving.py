"""The verdict of a search for the lowest cost, in words."""

from typing import Any

from metasearch.errors import Limit
from metasearch.wording.units import amount_of_points, count, gain_in_points, percent, points, tolerance_in_words

COST_OUTCOME_NAMES = {"cheaper": "Cheaper", "better": "Better", "worse": "Worse", "unclear": "Not proven"}


def reached_a_limit(result: dict[str, Any]) -> bool:
    return result["stop_cause"] in [limit.value for limit in Limit]


def cost_headline(result: dict[str, Any], incumbent: str) -> str:
    tolerance = tolerance_in_words(result["tolerance"])
    if result["winner"]["id"] == result["incumbent"]:
        if result["designs"] == len({result["baseline"]["id"], result["incumbent"]}) and reached_a_limit(result):
            return f"No saving: {result['stop_reason']} before any cheaper design had raced."
        wanted = f"at least 10% cheaper than {incumbent} and safely within {tolerance} of it"
        return f"No saving: on validation, nothing was both {wanted}."
    gain = result["gain_over_incumbent"]
    mean, low, high = points(gain, places=1)
    score = "with the same score" if mean == "0" else f"at {gain_in_points(gain, result.get('metric'), places=1)}"
    score += f" on {count(result['test_rows'], 'test row')}"
    saving = result["saving"]
    if not saving or saving["share"] is None:
        return f"No saving: {incumbent} cost nothing on the test rows."
    savings = f"{percent(saving['low'])} to {percent(saving['high'])}"
    intervals = f"The 95% intervals are {low} to {high} points for the score, and {savings} for the saving."
    change = f"{percent(abs(saving['share']))} {'less' if saving['share'] >= 0 else 'more'} than {incumbent}"
    return f"{COST_OUTCOME_NAMES[result['outcome']]}: the winner costs {change}, {score}.\n{intervals}"


def cost_reason(result: dict[str, Any]) -> str:
    """Why the winner is advised, or why not. It has met the test rows, and is not the incumbent."""
    tolerance = tolerance_in_words(result["tolerance"])
    gain = result["gain_over_incumbent"]
    if result["outcome"] == "cheaper":
        return f"it is clearly cheaper, and the test rows show that it loses no more than {tolerance}"
    if result["outcome"] == "better":
        return "it is clearly better on the test rows, though not clearly cheaper"
    if result["outcome"] == "worse":
        return f"the search's winner clearly loses more than {tolerance} on the test rows"
    if result["recommended"] == result["winner"]["id"]:
        if 100 * gain["low"] > -result["tolerance"]:
            return f"it loses no more than {tolerance}, though its saving may be luck"
        return f"it was within {tolerance} on the test rows, though they are too few to rule out a larger loss"
    if 100 * gain["mean"] < -result["tolerance"]:
        return f"the search's winner lost more than {tolerance} on the test rows, though that may be luck"
    return "the search's winner was no cheaper on the test rows"


def missing_proof(result: dict[str, Any]) -> list[str]:
    """What it would take to show that the winner is within the tolerance."""
    gain = result["gain_over_incumbent"]
    is_advised = result["recommended"] != result["incumbent"]
    if result.get("goal") != "cost" or not is_advised or 100 * gain["low"] > -result["tolerance"]:
        return []
    tolerance = tolerance_in_words(result["tolerance"])
    shown = f"These rows show only that it loses no more than {-100 * gain['low']:.1f} points."
    if rows := result["rows_needed"]:
        needed = f"about {count(rows, 'test row')} would narrow that to {tolerance}"
        return [f"{shown} If the two designs go on differing as seldom as they did here, {needed}."]
    return [f"{shown} No number of rows would narrow that to {tolerance}, unless it does better on them."]


def cost_sensitivity(estimate: dict[str, Any]) -> str:
    """How small a loss the planned test can rule out, and what the tolerance would take."""
    rows = count(estimate["test_rows"], "row")
    said = f"A test of {rows} can rule out a loss of about {amount_of_points(estimate['smallest_tolerance'])} or more."
    if 100 * estimate["smallest_tolerance"] <= estimate["tolerance"]:
        return said
    tolerance = tolerance_in_words(estimate["tolerance"])
    if not estimate["rows_for_tolerance"]:
        return f"{said} Only a better design can be shown to be within {tolerance}."
    needed = f"ruling out {tolerance} would take about {count(estimate['rows_for_tolerance'], 'test row')}"
    said += f" If two designs differ on one row in twenty, {needed}"
    is_out_of_reach = estimate["rows_for_tolerance"] > estimate["max_test_rows"]
    return said + (f", and a search uses at most {estimate['max_test_rows']:,}." if is_out_of_reach else ".")
