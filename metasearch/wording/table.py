"""A result's one table: everything that answered the test rows."""

import re
from typing import Any, NamedTuple

from metasearch.wording.units import costs_alike, count, gain_in_points, metric_in_words, percent, seconds, signed
from metasearch.wording.verdict import baseline_name, design_name, incumbent_figures, incumbent_name

FEWEST_VOTE_ROWS = 10
_ROLES = ("winner", "start", "baseline")
_PERCENTILES = {"median time": "median_seconds", "p95 time": "p95_seconds"}


class Line(NamedTuple):
    role: str
    figures: list[str]
    description: str
    design: str | None = None
    calls: str = ""  # each model's share of them, if it calls several


def is_priced(result: dict[str, Any]) -> bool:
    return bool(result.get("priced") or result["baseline"]["usd_per_input"])


def cost_column(priced: bool) -> str:
    return "per 1,000 inputs" if priced else "tokens per input"


def shown_vote(result: dict[str, Any]) -> dict[str, Any] | None:
    """The vote at the winner's cost, unless the limits left it too few of the test rows to say anything."""
    vote = result.get("self_consistency")
    return vote if vote and vote["test_rows"] >= min(FEWEST_VOTE_ROWS, result["test_rows"]) else None


def score_table(result: dict[str, Any]) -> tuple[list[str], list[Line]]:
    """The names of the figures, and the lines. Results of version 0.1 have only a mean latency."""
    priced = is_priced(result)
    measures = [name for name in ("success", "progress") if name in result["baseline"].get("measures", {})]
    has_percentiles = result["baseline"].get("median_seconds") is not None
    latencies = _PERCENTILES if has_percentiles else {"latency": "seconds_per_input"}
    places = _score_places(result)
    test = f"test {metric_in_words(result.get('metric'))}".strip()
    columns = [test, *measures, cost_column(priced), *latencies]
    contenders = _contenders(result)
    costs = [entry["usd_per_input" if priced else "tokens_per_input"] for _, entry in contenders]
    *spends, nothing = costs_alike([*costs, 0], priced)
    lines = []
    for (line, entry), spend in zip(contenders, spends, strict=True):
        figures = ["-"] * len(columns)
        if entry["test_score"] is not None:
            scores = [entry["test_score"], *(entry["measures"].get(name, 0) for name in measures)]
            figures = [*(percent(score, places) for score in scores), spend]
            figures += [seconds(entry[name]) for name in latencies.values()]
        lines.append(line._replace(figures=figures, calls=_call_shares(entry)))
    if rule := result["no_model"]:
        figures = [percent(rule["test_score"], places), *[""] * len(measures), nothing, *[""] * len(latencies)]
        lines.append(Line("no model", figures, rule["description"]))
    return columns, lines


def _score_places(result: dict[str, Any]) -> int:
    """Scores get a decimal if, in whole points, they would differ by more or less than the headline says."""
    winner = result["winner"]["test_score"] or 0
    incumbent = incumbent_figures(result)["test_score"] or 0
    shown_difference = signed(round(100 * winner) - round(100 * incumbent))
    return int(result.get("goal") == "cost" or shown_difference != signed(100 * (winner - incumbent)))


def _contenders(result: dict[str, Any]) -> list[tuple[Line, dict[str, Any]]]:
    """Each line without its figures, and what they come from. A winner that is the user's own has one line."""
    model_names = {model["id"]: model["name"] for model in result.get("models", ())}
    found = []
    for role in filter(result.get, _ROLES):
        entry = result[role]
        if role == "winner" and entry["id"] == incumbent_figures(result)["id"]:
            continue
        name = design_name(entry)
        model = model_names.get(entry["id"], "")
        name += f", on {model}" if model and model not in re.split(r"[\s,;]+", name) else ""
        found.append((Line(baseline_name(result, role) if role == "baseline" else role, [], name, entry["id"]), entry))
    shown = {line.design for line, _ in found}
    for model in result.get("models", ()):
        if model["id"] not in shown:
            found.append((Line(model["name"], [], _model_description(model, result)), model))
    if vote := shown_vote(result):
        fewer = f", on {count(vote['test_rows'], 'row')}" if vote["test_rows"] < result["test_rows"] else ""
        found.append((Line("vote", [], f"the most common of {vote['samples']} answers{fewer}"), vote))
    return found


def _model_description(model: dict[str, Any], result: dict[str, Any]) -> str:
    """A score on fewer rows cannot be set beside the others, so its paired difference is given."""
    alone = f"this model alone, with the winner's prompt (design {model['id'][:8]})"
    if model["test_score"] is None:
        return f"{alone}, which was not tested"
    if model["test_rows"] == result["test_rows"]:
        return alone
    difference = f"{gain_in_points(model['gain'])} against {incumbent_name(result)}"
    return f"{alone}, on the first {count(model['test_rows'], 'row')}: {difference}"


def _call_shares(entry: dict[str, Any]) -> str:
    shares = entry.get("call_shares", {})
    return ", ".join(f"{name} {percent(share)}" for name, share in shares.items()) if len(shares) > 1 else ""
