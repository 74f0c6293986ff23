"""A result in words, the same in the terminal, the browser and a report."""

import math
from typing import Any, NamedTuple

from metasearch.home import Home

FEW_DESIGNS = 8


class Line(NamedTuple):
    role: str
    figures: list[str]
    description: str
    design: str | None = None


def headline(result: dict[str, Any]) -> str:
    if result["status"] == "paused":
        return f"Paused: {result['stop_reason'].rstrip('.')}."
    if result["status"] == "open":
        leader = result["winner"]
        score = f"{percent(leader['validation_score'])} on {count(leader['validation_rows'], 'validation row')}"
        return f"The run is open, with no verdict yet. {leader['description']} leads with {score}."
    if not result["test_rows"]:
        return "No clear gain: the limits ran out before a test row was scored. Raise them and search again."
    if result["winner"]["id"] == result["baseline"]["id"]:
        return "No clear gain: on validation, no design beat the direct prompt by enough to pay for its cost."
    mean, low, high = points(result["gain"])
    start = "Gain" if result["verdict"] == "gain" else "No clear gain"
    rows = count(result["test_rows"], "test row")
    return f"{start}: {mean} points over the direct prompt on {rows}.\nThe 95% interval is {low} to {high}."


def is_priced(result: dict[str, Any]) -> bool:
    return bool(result.get("priced") or result["baseline"]["usd_per_input"])


def score_table(result: dict[str, Any]) -> tuple[list[str], list[Line]]:
    """The names of the figures, and a line for each thing that answered the test rows."""
    priced = is_priced(result)
    entries = dict(result)
    lines = []
    measures = [name for name in ("success", "progress") if name in result["baseline"].get("measures", {})]
    if vote := result.get("self_consistency"):
        fewer = f", on {count(vote['test_rows'], 'row')}" if vote["test_rows"] < result["test_rows"] else ""
        entries["vote"] = vote | {"description": f"self-consistency with {vote['samples']} samples{fewer}"}
    for role in filter(entries.get, ("winner", "start", "baseline", "vote")):
        entry = entries[role]
        scores = [entry["test_score"], *(entry["measures"].get(name, 0) for name in measures)]
        cost_per_input = entry["usd_per_input" if priced else "tokens_per_input"]
        figures = [*map(percent, scores), cost(cost_per_input, priced), f"{entry['seconds_per_input']:.1f} s"]
        lines.append(Line(role, figures, entry["description"], entry.get("id")))
    if rule := result["no_model"]:
        no_measures = [""] * len(measures)
        lines.append(Line("no model", [percent(rule["test_score"]), *no_measures, "0", ""], rule["description"]))
    return ["test", *measures, "per 1,000 inputs" if priced else "tokens per input", "latency"], lines


def leaderboard_table(comparison: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The columns of a comparison, and a line for each strategy."""
    priced = comparison["priced"]
    first = comparison["strategies"][0]
    lines = []
    for entry in comparison["strategies"]:
        gain = gain_with_interval(entry["gain"])
        lead = gain_with_interval(entry["difference"])
        spend = dollars(entry["spent_usd"]) if priced else f"{entry['tokens']:,.0f}"
        work = [f"{entry['designs']:.0f}", f"{entry['unusable']:.0f}", spend, cost(entry["cost"], priced)]
        lines.append([entry["strategy"], percent(entry["test_score"]), str(entry["test_rows"]), gain, lead, *work])
    units = ["spent", "per 1,000 inputs"] if priced else ["tokens", "per input"]
    return ["strategy", "test", "rows", "gain", f"against {first['strategy']}", "designs", "unusable", *units], lines


def leaderboard_headline(comparison: dict[str, Any]) -> str:
    first, *others = comparison["strategies"]
    better = [entry["strategy"] for entry in others if (entry["difference"]["low"] or 0) > 0]
    worse = [entry["strategy"] for entry in others if (entry["difference"]["high"] or 0) < 0]
    found = []
    if better:
        found.append(f"Clearly better than {first['strategy']}: {', '.join(better)}.")
    if worse:
        found.append(f"Clearly worse than {first['strategy']}: {', '.join(worse)}.")
    return " ".join(found) or f"No strategy differs clearly from {first['strategy']}."


def leaderboard_notes(comparison: dict[str, Any]) -> list[str]:
    seeds = comparison["seeds"]
    covered = f"the test rows and {seeds} seeds" if seeds > 1 else "the test rows, and not the one seed's luck"
    notes = [f"Gain is in points over the direct prompt. The 95% intervals cover {covered}."]
    if 1 < seeds < 4:
        notes.append("With so few seeds they are wide. Run it again with more --seeds; these are kept.")
    notes.append(
        "The best of several test scores is partly luck. Cached calls were charged to each search as if they were new."
    )
    return notes


def against_own_design(result: dict[str, Any]) -> str:
    if not result.get("start") or not result["test_rows"]:
        return ""
    if result["start"]["id"] == result["winner"]["id"]:
        return "No design beat your own."
    return "Against your own design: {} points (95% interval {} to {}).".format(*points(result["start"]["gain"]))


def payback(result: dict[str, Any]) -> str:
    other = "start" if result.get("start") else "baseline"
    if not result["test_rows"] or "break_even" not in result or result[other]["id"] == result["winner"]["id"]:
        return ""
    name = "your own design" if result.get("start") else "the direct prompt"
    if uses := result["break_even"]:
        return f"after {count(uses, 'use')}, a right answer has cost less than with {name}, this search included"
    return f"never in money alone: a right answer costs more than with {name}"


def points(gain: dict[str, float]) -> list[str]:
    return [f"{100 * gain[key]:+.0f}" for key in ("mean", "low", "high")]


def gain_with_interval(gain: dict[str, Any]) -> str:
    if gain["mean"] is None:
        return "-"
    mean, low, high = points(gain)
    return f"{mean} ({low} to {high})"


def caveats(result: dict[str, Any]) -> list[str]:
    found = []
    if result["no_model"] and result["no_model"]["test_score"] >= result["winner"]["test_score"]:
        found.append(f"With no model, the {result['no_model']['description']} did at least as well as the winner.")
    vote = result.get("self_consistency")
    if vote and vote["gain"]["mean"] <= 0:
        found.append("For about the same cost, self-consistency did at least as well as the winner.")
    usd = 1000 * result["winner"]["usd_per_input"]
    seconds = result["winner"].get("seconds_per_input", 0)
    if usd > (result.get("max_cost") or math.inf):
        found.append(f"On the test rows the winner passed --max-cost: it took {dollars(usd)} per 1,000 inputs.")
    if seconds > (result.get("max_latency") or math.inf):
        found.append(f"On the test rows the winner passed --max-latency: it took {seconds:.2f} s an input.")
    roles = {"winner": result["winner"], "--start design": result.get("start"), "baseline": result["baseline"]}
    # A design that has several of these roles is named by the last.
    by_design = {tested["id"]: (role, tested) for role, tested in roles.items() if tested}
    for role, tested in by_design.values():
        found += _lost_rows(role, tested, result["test_rows"])
    if result["verdict"] != "gain" and result["designs"] < FEW_DESIGNS:
        found.append(f"The limits allowed only {count(result['designs'], 'design')}. `resume` can raise them.")
    if rows := result["winner"].get("copied_rows"):
        found.append(f"The winner's code holds {count(rows, 'training row')}. Read it before use.")
    if result["test_openings"] > 1:
        found.append(f"This verdict is reused: the run has opened its test rows {result['test_openings']} times.")
    if runs := result["other_runs_on_test"]:
        found.append(f"{count(runs, 'other run')} opened these test rows too. The best of several runs is partly luck.")
    if result["estimated_usd"]:
        found.append(
            f"{dollars(result['estimated_usd'])} of the spend is the worst case of calls whose usage never came."
        )
    if result.get("cached_usd"):
        found.append(
            f"{dollars(result['cached_usd'])} of the spend was not paid: `compare` charged cached calls as new."
        )
    return found


def _lost_rows(role: str, tested: dict[str, Any], test_rows: int) -> list[str]:
    """The ways in which a tested design lost score other than by a wrong answer."""
    found = []
    if rows := tested["truncated"]:
        found.append(f"The {role} lost {count(rows, 'test row')} to cut-off replies. Raise --max-reply-tokens.")
    if rows := tested.get("refused"):
        found.append(f"The model refused {count(rows, 'test row')} for the {role}, scored as zero.")
    if rows := tested["failed"]:
        found.append(f"The {role} crashed or overran on {count(rows, 'test row')}, scored as zero.")
    if tested.get("measures", {}).get("unjudged"):
        found.append(f"The judge gave no verdict on some of the {role}'s requirements, which count as not met.")
    if tested["unanswered"] > test_rows / 5:
        found.append(
            f"The {role} gave no readable answer on {count(tested['unanswered'], 'test row')}, scored as zero."
        )
    return found


def cost(each: float, priced: bool) -> str:
    """Dollars per 1,000 inputs, or tokens for one."""
    return dollars(each * 1000) if priced else f"{each:,.0f}"


def cost_in_use(each: float, priced: bool) -> str:
    return f"{cost(each, priced)} {'per 1,000 inputs' if priced else 'tokens an input'}"


def command(words: str, home: Home) -> str:
    """A command for the user to type next."""
    return f"metasearch {words}{home.flags}"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or round(amount, 2) == amount else f"${amount:.4f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    if minutes and rest:
        return f"{minutes}m {rest:02d}s"
    return f"{minutes}m" if minutes else f"{rest}s"


def percent(score: float | None) -> str:
    return "-" if score is None else f"{score:.0%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
