"""What the test says of the winner against the incumbent, and what to ship."""

from collections.abc import Mapping
from typing import Any

from metasearch.wording.saving import COST_OUTCOME_NAMES, cost_headline, cost_reason, cost_sensitivity
from metasearch.wording.units import amount_of_points, count, estimate, gain_in_points, metric_in_words, percent, points

_OUTCOME_NAMES = {"better": "Gain", "unclear": "No clear gain", "worse": "Worse"}
CODE_HEADING = "@ In the code of "  # in the diff of a `prompt_change`
LARGE_GAIN = 0.1
_LOSSES = {"removed": "removes", "reworded": "rewords"}


def outcome_name(outcome: str, goal: str | None = None) -> str:
    return (COST_OUTCOME_NAMES if goal == "cost" else _OUTCOME_NAMES)[outcome]


def baseline_name(about: Mapping[str, Any], usual: str = "the direct prompt") -> str:
    """`about` is a result, or a run's record of its task."""
    if about.get("program"):
        return "your program"
    if about.get("documents"):
        return "plain retrieval"
    return "your prompt" if about.get("own_prompt") else usual


def incumbent_name(result: dict[str, Any]) -> str:
    return "your own design" if result.get("start") else baseline_name(result)


def incumbent_figures(result: dict[str, Any]) -> dict[str, Any]:
    return dict(result.get("start") or result["baseline"])


def design_name(entry: Mapping[str, Any]) -> str:
    """A result that is read as it was stored has only descriptions."""
    return str(entry.get("name") or entry["description"])


def validation_score(design: Mapping[str, Any]) -> str:
    """The rows that a design got `right`, if they can be counted, and its estimated `score`."""
    rows = count(design["rows"], "validation row")
    if design["right"] is None:
        return f"{estimate(design['score'])}, from {rows}"
    return f"{design['right']:,} right of {rows} ({estimate(design['score'])} on the whole validation sample)"


def headline(result: dict[str, Any]) -> str:
    if result["status"] == "paused":
        return f"Paused: {result['stop_reason'].rstrip('.')}."
    if result["status"] == "open":
        leader = result["winner"]
        rows = count(leader["validation_rows"], "validation row")
        figure = f"{percent(leader['validation_score'])} {metric_in_words(result.get('metric'))}".strip()
        score = f"an estimated {figure}, from {rows}"
        leading = f"{leader['id'][:8]} ({design_name(leader)})"
        return f"The run is open, with no verdict yet. The design {leading} leads with {score}."
    if not result["test_rows"]:
        unclear = outcome_name("unclear", result.get("goal"))
        return f"{unclear}: the limits ran out before a test row was scored. Raise them and search again."
    incumbent = incumbent_name(result)
    if result.get("goal") == "cost":
        return cost_headline(result, incumbent)
    if result["winner"]["id"] == result["incumbent"]:
        return f"No clear gain: on validation, no design was clearly better than {incumbent}."
    _, low, high = points(result["gain_over_incumbent"])
    relation = "against" if result["recommended"] == result["incumbent"] else "over"
    gain = gain_in_points(result["gain_over_incumbent"], result.get("metric"))
    difference = f"{gain} {relation} {incumbent} on {count(result['test_rows'], 'test row')}"
    return f"{outcome_name(result['outcome'])}: {difference}.\nThe 95% interval is {low} to {high}."


def short_advice(result: dict[str, Any]) -> str:
    return f"Keep {incumbent_name(result)}" if result["recommended"] == result["incumbent"] else "Use the winner"


def advice(result: dict[str, Any]) -> str:
    """What to ship, and why."""
    if result["winner"]["id"] == result["incumbent"]:
        wanted = "cheaper that is as good" if result.get("goal") == "cost" else "better"
        why = f"the search has found nothing {wanted}"
    elif not result["test_rows"]:
        why = "no other design was scored on the test rows"
    elif result.get("goal") == "cost":
        why = cost_reason(result)
    elif result["outcome"] == "better":
        why = "it is clearly better on the test rows"
    elif result["outcome"] == "worse":
        why = "the search's winner is clearly worse on the test rows"
    elif result["recommended"] == result["incumbent"]:
        why = "the search's winner scored lower on the test rows, though that may be luck"
    elif result["gain_over_incumbent"]["mean"] > 0:
        why = "it scored higher on the test rows, though they are too few to rule out luck"
    else:
        why = "it scored no lower on the test rows, though a change may not be worth making"
    return f"{short_advice(result)}: {why}."


def against_baseline(result: dict[str, Any]) -> str:
    """Where the headline is against the user's own design, this gives the winner's gain over the baseline."""
    if not result.get("start") or not result["test_rows"] or result["winner"]["id"] == result["baseline"]["id"]:
        return ""
    subject = "Your own design" if result["winner"]["id"] == result["incumbent"] else "The winner"
    _, low, high = points(result["gain"])
    gain = gain_in_points(result["gain"], result.get("metric"))
    return f"{subject} against {baseline_name(result)}: {gain} (95% interval {low} to {high})."


def sensitivity(estimate: dict[str, Any]) -> str:
    """How small a gain the planned test can show, and what a smaller one would take."""
    if rarest := estimate.get("rarest_class"):
        return (
            f"A test of {count(estimate['test_rows'], 'row')} has {rarest['test_rows']:,} of the class "
            f"{rarest['label']!r}. With few such rows, it can show only a large difference in "
            f"{metric_in_words(estimate['metric'])}."
        )
    if "tolerance" in estimate:
        return cost_sensitivity(estimate)
    gain = estimate["smallest_gain"]
    rows = count(estimate["test_rows"], "row")
    if gain is None:
        said = f"A test of {rows} is too small to show a gain."
    else:
        said = f"A test of {rows} can show a gain of about {amount_of_points(gain)} or more."
    if gain is None or gain > LARGE_GAIN:
        said += f" Showing 3 points would take about {count(estimate['rows_for_3_points'], 'test row')}"
        is_out_of_reach = estimate["rows_for_3_points"] > estimate["max_test_rows"]
        said += f", and a search uses at most {estimate['max_test_rows']:,}." if is_out_of_reach else "."
    return said


def changed_thing(change: dict[str, Any]) -> str:
    """What a `prompt_change` is a change to, for its heading."""
    return "the program" if CODE_HEADING in change["diff"] else "the prompt"


def lost_sentences(change: dict[str, Any], incumbent: str) -> str:
    """How much of the incumbent's prompt a `prompt_change` did not keep word for word."""
    losses = [f"{verb} {count(len(change[key]), 'sentence')}" for key, verb in _LOSSES.items() if change[key]]
    incumbent = "your program's texts" if incumbent == "your program" else incumbent
    if not losses and CODE_HEADING in change["diff"]:
        return "It rewrites code, so read all of its patch."
    if not losses:
        return f"It keeps every sentence of {incumbent}."
    return f"It {' and '.join(losses)} of {incumbent}."
