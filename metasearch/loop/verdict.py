"""Open the test rows once, and say how the winner compares with the direct prompt."""

import contextlib
from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation import economy
from metasearch.evaluation.evaluator import Evaluator, mean_measures, mean_usage
from metasearch.evaluation.statistics import paired_interval, rank_correlation
from metasearch.loop import sizing, voting
from metasearch.loop.no_model import Rule, best_rule
from metasearch.loop.session import Session
from metasearch.models.budget import Usage
from metasearch.store import Episode, Trial, leader, total_usd


class Yardsticks(NamedTuple):
    """What else was tried on the test rows."""

    rule: Rule | None = None
    vote: voting.Vote | None = None


def contenders(trials: Sequence[Trial], winner: Trial) -> list[Trial]:
    """The winner, the baseline, and the user's own design if one was given. They need not differ."""
    return [winner, trials[0], *(trial for trial in trials if trial.operator == "start")]


def run_test(session: Session, tested: Sequence[Trial], row: Usage, *kept: Usage) -> Yardsticks:
    """The designs go through the test rows together, so a limit that cuts in leaves whole rows. The vote comes last.

    `row` is what one test row takes. `kept` is what was set aside for the test, and then for the vote.
    """
    evaluator = session.evaluator
    run, budget = evaluator.run, evaluator.budget
    budget.set_aside = kept[0]
    vote = voting.at_cost(evaluator, tested[0].cost) if voting.is_worth_trying(*tested[:2]) else None
    budget.set_aside, designs = Usage(), [Design(trial.source) for trial in tested]
    if run.test_rows is None:
        available = len(evaluator.rows["test"])
        paid_for = row * len(evaluator.in_common(designs, "test", available)[0])  # before the run was extended
        run.test_rows = sizing.final_test_rows(
            budget.usable, budget.left + paid_for - kept[1] * bool(vote), row, available
        )
        run.test_openings += 1
        session.save()
    rule = best_rule(evaluator, run.test_rows)
    with contextlib.suppress(LimitReached):
        evaluator.complete(designs, "test", run.test_rows)
        if vote:
            evaluator.complete([vote.design], "test", run.test_rows)
    return Yardsticks(rule, vote)


def result(evaluator: Evaluator, trials: Sequence[Trial], yardsticks: Yardsticks | None = None) -> dict[str, Any]:
    """The run's JSON. A run that has not finished shows nothing of the test rows."""
    run, finished = evaluator.run, evaluator.run.status == "finished"
    tested = contenders(trials, leader(trials))
    designs, opened = [Design(trial.source) for trial in tested], (run.test_rows or 0) if finished else 0
    ours, theirs, *own = evaluator.in_common(designs, "test", opened)
    winner, rows, gain = tested[0], len(ours), _gain(ours, theirs)
    (rule, vote), no_model = yardsticks or Yardsticks(), None
    if rule and rows:
        no_model = {"description": rule.description, "test_score": fmean(rule.test_scores[e.position] for e in ours)}
    predicted = [trial for trial in trials if trial.predicted is not None and trial.score is not None]
    correlation = rank_correlation([t.predicted or 0 for t in predicted], [t.score or 0 for t in predicted])
    charges = evaluator.archive.charges(run.id)
    spent = sum(charge.tokens for charge in charges) if evaluator.roles.free else total_usd(charges)
    earlier = [other for other in evaluator.archive.searches() if other.id != run.id and other.test_openings]
    return {
        "run": run.id,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "verdict": ("gain" if (gain["low"] or 0) > 0 else "no_clear_gain") if finished else None,
        "gain": gain,
        "winner": _contender(winner, ours),
        "baseline": _contender(trials[0], theirs),
        "start": _contender(tested[2], own[0]) | {"gain": _gain(ours, own[0])} if own else None,
        "no_model": no_model,
        "self_consistency": vote and _vote(evaluator, vote, designs[0], opened),
        "break_even": _break_even(evaluator, spent, ours, *own or [theirs]) if finished else None,
        "front": [_on_front(trial) for trial in economy.front(trials)],
        "max_cost": run.settings.get("ceilings", {}).get("usd"),
        "max_latency": run.settings.get("ceilings", {}).get("seconds"),
        "value_model": {"predictions": len(predicted), "spearman": correlation},
        "test_rows": rows,
        "test_openings": run.test_openings,
        "other_runs_on_test": sum(other.task["splits"]["test"] == run.task["splits"]["test"] for other in earlier),
        "designs": sum(trial.score is not None for trial in trials),
        "calls": len(charges),
        "tokens": sum(charge.tokens for charge in charges),
        "spent_usd": total_usd(charges),
        "estimated_usd": total_usd(charge for charge in charges if charge.estimated),
        "cached_usd": total_usd(charge for charge in charges if charge.cached),
        "priced": run.priced,
        "seconds": round(evaluator.budget.spent.seconds, 1),
    }


def _gain(ours: Sequence[Episode], theirs: Sequence[Episode]) -> dict[str, float | None]:
    if not ours or ours[0].design_id == theirs[0].design_id:
        return dict.fromkeys(("mean", "low", "high"), 0.0 if ours else None)
    return paired_interval([e.score for e in ours], [e.score for e in theirs])._asdict()


def _vote(evaluator: Evaluator, vote: voting.Vote, winner: Design, rows: int) -> dict[str, Any] | None:
    """`gain` is the winner's over it, on those test rows that the limits let it answer."""
    ours, theirs = evaluator.in_common([winner, vote.design], "test", rows)
    found = {"samples": vote.samples, "test_rows": len(theirs), "gain": _gain(ours, theirs)} | _tested(theirs)
    return found if theirs else None


def _break_even(evaluator: Evaluator, spent: float, *tests: Sequence[Episode]) -> int | None:
    ours, theirs = ((fmean(e.score for e in test) if test else 0, evaluator.cost(test)) for test in tests)
    return economy.break_even(spent, ours, theirs)


def _on_front(trial: Trial) -> dict[str, Any]:
    return {"id": trial.design_id, **trial.model_dump(include={"description", "score", "rows", "cost", "latency"})}


def _contender(trial: Trial, test: Sequence[Episode]) -> dict[str, Any]:
    return {
        "id": trial.design_id,
        "description": trial.description,
        "validation_score": trial.score,
        "validation_rows": trial.rows,
        "copied_rows": trial.copied_rows,
    } | _tested(test)


def _tested(test: Sequence[Episode]) -> dict[str, Any]:
    usage = mean_usage(test, judging=False)
    return {
        "test_score": fmean(episode.score for episode in test) if test else None,
        "usd_per_input": usage.usd,
        "tokens_per_input": usage.tokens,
        "seconds_per_input": fmean(episode.latency for episode in test) if test else 0,
        "failed": sum(episode.failed for episode in test),
        "unanswered": sum(episode.status == "ok" and not episode.answer for episode in test),
        "truncated": sum(episode.status == "truncated" for episode in test),
        "measures": mean_measures(test),
    }
