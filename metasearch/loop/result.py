"""A search's result, as it is stored. `summary.py` declares the same fields as types."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from metasearch.design import Design
from metasearch.evaluation import pareto
from metasearch.evaluation.statistics import paired_interval, rank_correlation
from metasearch.evaluation.totals import mean_measures, mean_usage
from metasearch.loop.no_model import NoModelRule
from metasearch.loop.reserves import tested_trials
from metasearch.loop.session import Session
from metasearch.loop.verdict import ExtraBaselines
from metasearch.loop.voting import VotingDesign
from metasearch.store import Episode, Trial, leader, total_usd


def search_result(
    session: Session, trials: list[Trial], extra_baselines: ExtraBaselines | None = None
) -> dict[str, Any]:
    """`extra_baselines` is what `run_test` returned. Without it, the result shows nothing of the test rows."""
    run = session.run
    winner, baseline, *own = tested_trials(trials, leader(trials))
    designs = [Design(trial.source) for trial in (winner, baseline, *own)]
    opened_rows = (run.test_rows or 0) if extra_baselines else 0
    winner_test, baseline_test, *own_tests = session.test.in_common(designs, opened_rows)
    gain = _gain(winner_test, baseline_test)
    ceilings = run.settings.get("ceilings", {})
    result = {
        "run": run.id,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "stop_cause": run.stop_cause or None,
        "verdict": None,
        "gain": gain,
        "winner": _design_figures(winner, winner_test),
        "baseline": _design_figures(baseline, baseline_test),
        "start": None,
        "no_model": None,
        "self_consistency": None,
        "break_even": None,
        "front": [_on_front(trial) for trial in pareto.front(trials)],
        "max_cost": ceilings.get("usd"),
        "max_latency": ceilings.get("seconds"),
        "value_model": _forecast_quality(trials),
        "test_rows": len(winner_test),
        "test_openings": run.test_openings,
        "other_runs_on_test": _other_runs_on_test(session),
        "designs": sum(trial.score is not None for trial in trials),
        **_spend(session),
    }
    if own:
        result["start"] = _design_figures(own[0], own_tests[0]) | {"gain": _gain(winner_test, own_tests[0])}
    if extra_baselines:
        spent = result["tokens"] if session.roles.free else result["spent_usd"]
        result["verdict"] = "gain" if (gain["low"] or 0) > 0 else "no_clear_gain"
        result["no_model"] = _no_model(extra_baselines.rule, winner_test)
        result["self_consistency"] = _self_consistency(session, extra_baselines.vote, designs[0], opened_rows)
        result["break_even"] = _break_even(session, spent, winner_test, own_tests[0] if own else baseline_test)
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


def _gain(ours: Sequence[Episode], theirs: Sequence[Episode]) -> dict[str, float | None]:
    if not ours:
        return {"mean": None, "low": None, "high": None}
    if ours[0].design_id == theirs[0].design_id:
        return {"mean": 0.0, "low": 0.0, "high": 0.0}
    return paired_interval([each.score for each in ours], [each.score for each in theirs])._asdict()


def _no_model(rule: NoModelRule | None, winner_test: Sequence[Episode]) -> dict[str, Any] | None:
    if not (rule and winner_test):
        return None
    score = fmean(rule.test_scores[episode.position] for episode in winner_test)
    return {"description": rule.description, "test_score": score}


def _self_consistency(session: Session, vote: VotingDesign | None, winner: Design, rows: int) -> dict[str, Any] | None:
    """`gain` is the winner's over it, on those test rows that the limits let it answer."""
    if not vote:
        return None
    winner_test, vote_test = session.test.in_common([winner, vote.design], rows)
    if not vote_test:
        return None
    about = {"samples": vote.samples, "test_rows": len(vote_test), "gain": _gain(winner_test, vote_test)}
    return about | _test_figures(vote_test)


def _break_even(session: Session, spent: float, ours: Sequence[Episode], theirs: Sequence[Episode]) -> int | None:
    def score_and_cost(test: Sequence[Episode]) -> tuple[float, float]:
        score = fmean(episode.score for episode in test) if test else 0
        return score, session.cost(test)

    return pareto.break_even(spent, score_and_cost(ours), score_and_cost(theirs))


def _on_front(trial: Trial) -> dict[str, Any]:
    return {"id": trial.design_id, **trial.model_dump(include={"description", "score", "rows", "cost", "latency"})}


def _design_figures(trial: Trial, test: Sequence[Episode]) -> dict[str, Any]:
    about = {
        "id": trial.design_id,
        "description": trial.description,
        "validation_score": trial.score,
        "validation_rows": trial.rows,
        "copied_rows": trial.copied_rows,
    }
    return about | _test_figures(test)


def _test_figures(test: Sequence[Episode]) -> dict[str, Any]:
    usage = mean_usage(test, judging=False)
    return {
        "test_score": fmean(episode.score for episode in test) if test else None,
        "usd_per_input": usage.usd,
        "tokens_per_input": usage.tokens,
        "seconds_per_input": fmean(episode.latency for episode in test) if test else 0,
        "failed": sum(episode.failed for episode in test),
        "unanswered": sum(episode.status == "ok" and not episode.answer for episode in test),
        "truncated": sum(episode.status == "truncated" for episode in test),
        "refused": sum(episode.status == "refused" for episode in test),
        "measures": mean_measures(test),
    }
