"""A check's result, in words and tables. A column whose name starts with > holds figures."""

from collections.abc import Callable
from typing import Any, NamedTuple

from metasearch.wording.units import (
    costs_alike,
    count,
    dollars,
    gain_in_points,
    gain_with_interval,
    percent,
    points,
    seconds,
)

Figures = dict[str, Any]
Table = tuple[list[str], list[list[str]]]  # its columns and its rows


class Condition(NamedTuple):
    name: str
    failed: bool
    finding: str  # empty if the check was stopped


def headline(check: Figures) -> str:
    if check["status"] == "stopped":
        return f"No verdict: not every row was scored, since {check['stop_reason'].rstrip('.')}."
    if check["status"] == "failed":
        return "Failed."
    if not conditions(check, check["models"][0]):
        return "Scored. Without --fail-under or --against, nothing can fail."
    return "Passed."


def scope(check: Figures) -> str:
    rows = f"{count(check['rows'], 'row')} of {check['task']}"
    return f"The check covers {rows}, with the metric {check['metric']}. It cost {dollars(check['spent_usd'])}."


def conditions(check: Figures, model: Figures) -> list[Condition]:
    """What the agent must meet on one model."""
    agent, against = model["agent"], model["against"]
    has_verdict = check["status"] != "stopped"
    subject = f"On {agent['model']}, {agent['name']}"
    found = []
    if model["never_ran"]:
        broken = agent if agent["errors"] == check["rows"] else against
        finding = f"On {agent['model']}, {broken['name']} ended in an error on every row, so its score shows nothing."
        found.append(Condition("runs", True, finding))
    if check["fail_under"] is not None:
        bar = f"{100 * check['fail_under']:g}%"
        finding = f"{subject} scores {percent(agent['score'], 1)}, which {'is under' if model['too_low'] else 'meets'}"
        found.append(Condition(f"scores at least {bar}", model["too_low"], f"{finding} {bar}." if has_verdict else ""))
    if against:
        finding = f"{subject} {_comparison(model)}" if has_verdict else ""
        found.append(Condition(f"does not lose to {against['name']}", model["lost"], finding))
    return found


def findings(check: Figures) -> list[str]:
    return [each.finding for model in check["models"] for each in conditions(check, model) if each.finding]


def caveats(check: Figures) -> list[str]:
    sentences = []
    rows = check["rows"]
    seen = 0 if check["status"] == "stopped" else check["seen_rows"]
    who = "one or both of the agents" if check["models"][0]["against"] else "the agent"
    held = f'Of the {count(rows, "row")}, {seen:,} are "seen": they may have gone into making {who}.'
    if seen and check["judged_rows"] < rows:
        sentences.append(f"{held} They are scored separately, and the verdict rests on the other {rows - seen:,}.")
    elif seen:
        others = "Too few others are left" if seen < rows else "No others are left"
        sentences.append(f"{held} {others}, so the verdict rests on all, and may flatter it. Check it on new rows.")
    for agent in (each for model in check["models"] for each in (model["agent"], model["against"]) if each):
        if agent["errors"]:
            errors = count(agent["errors"], "row")
            sentences.append(f"On {agent['model']}, {agent['name']} ended in an error on {errors}, scored as zero.")
    return sentences


def table(check: Figures) -> Table:
    """A line for each agent on each model, and one more for the rows that are seen."""
    models = check["models"]
    differences: dict[str, Callable[[Figures, Figures], Figures | None]] = {}
    if len(models) > 1:
        differences[">vs first model"] = lambda _, agent: agent["from_first"]
    if models[0]["against"]:
        differences[">vs other agent"] = lambda model, agent: model["difference"] if agent is model["agent"] else None
    costs = _costs([agent for model in models for agent in (model["agent"], model["against"]) if agent])
    rows = []
    for model in models:
        for agent in filter(None, (model["agent"], model["against"])):
            gains = [gain_with_interval(gain, 1) if (gain := of(model, agent)) else "" for of in differences.values()]
            names = [agent["model"], agent["name"]]
            scored = [f"{agent['rows']:,}", percent(agent["score"], 1)]
            rows.append([*names, *scored, *gains, *_cost_and_latency(agent, costs)])
            if agent["seen_score"] is not None and check["seen_rows"] < check["rows"]:
                figures = [f"{agent['seen_rows']:,} seen", percent(agent["seen_score"], 1)]
                rows.append(["", "", *figures, *[""] * len(gains), "", ""])
    return ["model", "agent", ">rows", ">score", *differences, ">$/1,000", ">median time"], rows


def broken_title(model: Figures, most: int) -> str:
    agent = model["agent"]
    rows = count(len(model["broken"]), "row")
    what = f"did worse than {model['against']['name']} on {rows}" if model["against"] else f"missed {rows}"
    if seen := sum(row["seen"] for row in model["broken"]):
        what += f", counting {seen:,} that {'was' if seen == 1 else 'were'} seen"
    shown = f" (the first {most} are shown)" if len(model["broken"]) > most else ""
    return f"On {agent['model']}, {agent['name']} {what}{shown}"


def broken_table(model: Figures, most: int) -> Table:
    """A column that would be empty is left out."""
    broken = model["broken"][:most]
    columns = {
        "input": [row["input"] for row in broken],
        "target": [row["target"] for row in broken],
        "answer": [row["answer"] or "(none)" for row in broken],
        "other's answer": [row["against_answer"] or "" for row in broken],
        "why": [row["error"] or row["feedback"] for row in broken],
        "seen": ["yes" if row["seen"] else "" for row in broken],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    return list(filled), [list(row) for row in zip(*filled.values(), strict=True)]


def _comparison(model: Figures) -> str:
    difference = model["difference"]
    mean, low, high = points(difference, 1)
    other = model["against"]["name"]
    if model["lost"]:
        finding = f"loses to {other} by more than luck explains"
    elif difference["low"] > 0:
        finding = f"beats {other} by more than luck explains"
    elif mean == "0":
        finding = f"scores the same as {other}"
    else:
        finding = f"scores {'higher' if difference['mean'] > 0 else 'lower'} than {other}, though that may be luck"
    return f"{finding}: {gain_in_points(difference, places=1)} (95% interval {low} to {high})."


def _costs(agents: list[Figures]) -> dict[float, str]:
    known = [agent["usd_per_input"] for agent in agents if agent["usd_per_input"] is not None]
    return dict(zip(known, costs_alike(known, priced=True), strict=True))


def _cost_and_latency(agent: Figures, costs: dict[float, str]) -> list[str]:
    if agent["usd_per_input"] is None:
        return ["-", "-"]
    return [costs[agent["usd_per_input"]], seconds(agent["median_seconds"])]
