"""A search's result, as it is stored. `summary.py` declares the same fields as types."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from metasearch.design import Design
from metasearch.evaluation import pareto
from metasearch.evaluation.aggregates import Aggregate
from metasearch.evaluation.breakdown import paired_breakdown
from metasearch.evaluation.non_inferiority import saving_interval
from metasearch.evaluation.statistics import PairedTest, rank_correlation
from metasearch.evaluation.step_figures import step_figures
from metasearch.evaluation.totals import cost_of, mean_measures, mean_usage
from metasearch.evaluation.trace import model_calls, tool_calls
from metasearch.loop.model_table import FEWEST_ROWS
from metasearch.loop.no_model import NoModelRule
from metasearch.loop.records import stored_settings
from metasearch.loop.reserves import tested_trials
from metasearch.loop.session import Session
from metasearch.loop.verdict import ExtraBaselines
from metasearch.loop.voting import VotingDesign
from metasearch.runtime.messages import EXECUTOR
from metasearch.store import Episode, Trial, incumbent, leader, total_usd


def search_result(
    session: Session, trials: list[Trial], extra_baselines: ExtraBaselines | None = None
) -> dict[str, Any]:
    """`extra_baselines` is what `run_test` returned. Without it, the result shows nothing of the test rows."""
    session.gateway.settle()
    run = session.run
    winner, baseline, *own = tested_trials(trials, leader(trials))
    designs = [Design(trial.source) for trial in (winner, baseline, *own)]
    opened_rows = (run.test_rows or 0) if extra_baselines else 0
    winner_test, baseline_test, *own_tests = session.test.in_common(designs, opened_rows)
    settings = stored_settings(run)
    aggregate = session.aggregates["test"]
    interval = aggregate.interval if settings.allowed_loss is None else aggregate.non_inferiority_interval
    gain = _gain(winner_test, baseline_test, interval)
    names = settings.model_names
    incumbent_test = own_tests[0] if own else baseline_test
    is_unchanged = winner.design_id == incumbent(trials).design_id
    result = {
        "run": run.id,
        "goal": settings.goal,
        "tolerance": settings.tolerance_in_points,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "stop_cause": run.stop_cause or None,
        "verdict": None,
        "gain": gain,
        "winner": _design_figures(winner, winner_test, names, aggregate),
        "baseline": _design_figures(baseline, baseline_test, names, aggregate),
        "start": None,
        "no_model": None,
        "self_consistency": None,
        "models": [],
        "saving": None,
        "rows_needed": None,
        "break_even": None,
        "front": [_on_front(trial) for trial in pareto.front(trials)],
        "max_cost": settings.ceilings.usd,
        "max_latency": settings.ceilings.seconds,
        "value_model": _forecast_quality(trials),
        "test_rows": len(winner_test),
        "test_openings": run.test_openings,
        "other_runs_on_test": _other_runs_on_test(session),
        "designs": sum(trial.score is not None for trial in trials),
        **paired_breakdown(session.task, aggregate, winner_test, incumbent_test, is_unchanged),
        **_spend(session),
    }
    if session.task.program:
        result["steps"] = step_figures(designs[0], winner_test or session.validation_episodes(winner))
    if own:
        result["start"] = _design_figures(own[0], own_tests[0], names, aggregate) | {
            "gain": _gain(winner_test, own_tests[0], interval)
        }
    if extra_baselines:
        spent = result["tokens"] if session.roles.free else result["spent_usd"]
        result["verdict"] = "gain" if (gain["low"] or 0) > 0 else "no_clear_gain"
        result["no_model"] = _no_model(extra_baselines.rule, winner_test, aggregate)
        result["self_consistency"] = _self_consistency(session, extra_baselines.vote, designs[0], opened_rows, names)
        if not session.task.set_metric:  # it is the price of a right answer, which such a metric does not count
            result["break_even"] = _break_even(session, spent, winner_test, incumbent_test)
        result["models"] = _models(session, extra_baselines.models, incumbent_test, names, interval)
        if settings.allowed_loss is not None and winner_test:
            result["saving"] = _saving(session, winner_test, incumbent_test)
            lowest_gain = (result["start"] or result)["gain"]["low"]
            if winner is not incumbent(trials) and lowest_gain <= -settings.allowed_loss:
                result["rows_needed"] = aggregate.rows_to_show_within(
                    settings.allowed_loss, winner_test, incumbent_test
                )
    return result


def _spend(session: Session) -> dict[str, Any]:
    charges = session.archive.charges(session.run.id)
    return {
        "calls": len(charges),
        "tokens": sum(charge.tokens for charge in charges),
        "spent_usd": total_usd(charges),
        "estimated_usd": total_usd(charge for charge in charges if charge.estimated),
        "cached_usd": total_usd(charge for charge in charges if charge.cached),
        "priced": session.run.priced,
        "seconds": round(session.budget.spent.seconds, 1),
    }


def _other_runs_on_test(session: Session) -> int:
    run = session.run
    others = [other for other in session.archive.searches() if other.id != run.id and other.test_openings]
    return sum(other.task["splits"]["test"] == run.task["splits"]["test"] for other in others)


def _forecast_quality(trials: Sequence[Trial]) -> dict[str, Any]:
    forecast = [trial for trial in trials if trial.predicted is not None and trial.score is not None]
    predictions = [trial.predicted or 0 for trial in forecast]
    scores = [trial.score or 0 for trial in forecast]
    return {"predictions": len(forecast), "spearman": rank_correlation(predictions, scores)}


def _gain(ours: Sequence[Episode], theirs: Sequence[Episode], interval: PairedTest) -> dict[str, float | None]:
    if not ours:
        return {"mean": None, "low": None, "high": None}
    if ours[0].design_id == theirs[0].design_id:
        return {"mean": 0.0, "low": 0.0, "high": 0.0}
    return interval(ours, theirs)._asdict()


def _no_model(rule: NoModelRule | None, winner_test: Sequence[Episode], aggregate: Aggregate) -> dict[str, Any] | None:
    if not (rule and winner_test):
        return None
    score = aggregate.score([rule.test_rows[episode.position] for episode in winner_test])
    return {"description": rule.description, "test_score": score}


def _saving(session: Session, ours: Sequence[Episode], theirs: Sequence[Episode]) -> dict[str, float | None]:
    own_costs, other_costs = ([cost_of(episode, session.roles) for episode in test] for test in (ours, theirs))
    if ours[0].design_id == theirs[0].design_id:
        return {"share": 0.0, "low": 0.0, "high": 0.0}
    if not any(other_costs):
        return {"share": None, "low": None, "high": None}
    return dict(zip(("share", "low", "high"), saving_interval(own_costs, other_costs), strict=True))


def _models(
    session: Session,
    designs: Mapping[str, Design],
    incumbent_test: Sequence[Episode],
    names: Mapping[str, str],
    interval: PairedTest,
) -> list[dict[str, Any]]:
    """Each role's model alone, the cheapest first. `gain` is over the incumbent, on the rows that the model met."""
    aggregate = session.aggregates["test"]
    lines = []
    for role, design in designs.items():
        theirs = [episode for episode in incumbent_test if session.test.has(design.id, episode.position)]
        if len(theirs) < min(FEWEST_ROWS, len(incumbent_test)):
            theirs = []
        ours = session.test.stored(design.id, [episode.position for episode in theirs])
        about = {"role": role, "name": names[role], "id": design.id, "test_rows": len(ours)}
        line = about | {"gain": _gain(ours, theirs, interval)} | _test_figures(ours, names, aggregate)
        lines.append((session.cost(ours) if ours else math.inf, line))
    return [line for _, line in sorted(lines, key=lambda pair: pair[0])]


def _self_consistency(
    session: Session, vote: VotingDesign | None, winner: Design, rows: int, names: Mapping[str, str]
) -> dict[str, Any] | None:
    """`gain` is the winner's over it, on those test rows that the limits let it answer."""
    if not vote:
        return None
    winner_test, vote_test = session.test.in_common([winner, vote.design], rows)
    if not vote_test:
        return None
    aggregate = session.aggregates["test"]
    gain = _gain(winner_test, vote_test, aggregate.interval)
    about = {"samples": vote.samples, "test_rows": len(vote_test), "gain": gain}
    return about | _test_figures(vote_test, names, aggregate)


def _break_even(session: Session, spent: float, ours: Sequence[Episode], theirs: Sequence[Episode]) -> int | None:
    def score_and_cost(test: Sequence[Episode]) -> tuple[float, float]:
        score = fmean(episode.score for episode in test) if test else 0
        return score, session.cost(test)

    return pareto.break_even(spent, score_and_cost(ours), score_and_cost(theirs))


def _on_front(trial: Trial) -> dict[str, Any]:
    return {"id": trial.design_id, **trial.model_dump(include={"description", "score", "rows", "cost", "latency"})}


def _design_figures(
    trial: Trial, test: Sequence[Episode], names: Mapping[str, str], aggregate: Aggregate
) -> dict[str, Any]:
    about = {
        "id": trial.design_id,
        "description": trial.description,
        "validation_score": trial.score,
        "validation_rows": trial.rows,
        "copied_rows": trial.copied_rows,
    }
    return about | _test_figures(test, names, aggregate)


def _test_figures(test: Sequence[Episode], names: Mapping[str, str], aggregate: Aggregate) -> dict[str, Any]:
    """`names` are the models', by role."""
    usage = mean_usage(test, judging=False)
    median, p95 = np.percentile([episode.latency for episode in test] or [0], [50, 95]).tolist()
    roles = (call["model"] or EXECUTOR for episode in test for call in model_calls(episode.trace))
    calls = Counter(names.get(role, role) for role in roles)
    return {
        "test_score": aggregate.score(test) if test else None,
        "usd_per_input": usage.usd,
        "tokens_per_input": usage.tokens,
        "seconds_per_input": fmean(episode.latency for episode in test) if test else 0,
        "median_seconds": median,
        "p95_seconds": p95,
        "call_shares": {name: number / calls.total() for name, number in calls.most_common()},
        "tool_calls_per_input": fmean(len(tool_calls(episode.trace)) for episode in test) if test else 0,
        "failed": sum(episode.failed for episode in test),
        "unanswered": sum(episode.status == "ok" and not episode.answer for episode in test),
        "truncated": sum(episode.status == "truncated" for episode in test),
        "refused": sum(episode.status == "refused" for episode in test),
        "measures": mean_measures(test),
    }
