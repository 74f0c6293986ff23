"""Why a design led or was dropped.

A race stores its outcome and not its reasoning. So a reason is the evidence that the race went by: the rows that two
designs share, their costs, and the run's ceilings.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from metasearch import store
from metasearch.evaluation import confirmation, goal
from metasearch.evaluation.pareto import Ceilings
from metasearch.explain.names import NOT_IN_THE_SEARCH
from metasearch.store import Run, Trial
from metasearch.store.tables import was_skipped
from metasearch.wording import amount_of_points, baseline_name, count, dollars_alike, percent, tolerance_in_words
from metasearch.wording.units import is_over_set

COSTLY = 1.5  # times its rival's cost
STARTING_POINT = "it is the starting point"

RowScores = Mapping[int, float]  # on validation rows, by position. It is empty if they are not known.

_LONG_ID = re.compile(r"(?<=design )([0-9a-f]{8})[0-9a-f]{4}\b")
_TITLES = {"led": "Led for a time", "over": "Over a ceiling", "cut": "Cut short"}


class Fate(NamedTuple):
    outcome: str  # leads, led, behind, dropped, over, cut, failed, racing, interrupted, skipped, invalid or scored
    reason: str

    def __str__(self) -> str:
        return f"{_TITLES.get(self.outcome, self.outcome.capitalize())}: {self.reason.rstrip('.')}."


class Rules(NamedTuple):
    """What a run's races were for."""

    tolerance: float | None = None  # in points, if the goal is cost
    ceilings: Ceilings = Ceilings()
    counts_rows: bool = True  # whether its score is a mean over rows, as F1 is not
    baseline: str = "the baseline"
    is_settled: bool = False  # whether the search is over, so that the finals have broken ties by cost

    @classmethod
    def of(cls, run: Run) -> "Rules":
        """An imported run has only its result to go by, and a running one only its settings."""
        about = run.result | run.settings
        tolerance = goal.DEFAULT_TOLERANCE if about.get("tolerance") is None else about["tolerance"]
        ceilings = about.get("ceilings") or {}
        return cls(
            tolerance if about.get("goal") == "cost" else None,
            Ceilings(
                ceilings.get("usd") or _positive(about.get("max_cost")),
                ceilings.get("seconds") or _positive(about.get("max_latency")),
            ),
            not is_over_set(run.task.get("metric")),
            baseline_name(run.task),
            is_settled=bool(run.stop_cause) or run.shows_test,
        )


class _Evidence(NamedTuple):
    gain: float
    words: str


class Fates:
    """The fates of a run's trials as they stand. Once a race has moved on, make a new one."""

    def __init__(
        self, trials: Sequence[Trial], rules: Rules, row_scores: Callable[[Trial], RowScores], is_held: bool
    ) -> None:
        """`is_held` says whether a process is working on the run."""
        self._trials = trials
        self._rules = rules
        self._row_scores = row_scores
        self._is_held = is_held

    def of(self, trial: Trial) -> Fate:
        if trial.operator in NOT_IN_THE_SEARCH:
            return Fate("scored", "it was in no race")
        if trial.status == "rejected":
            is_skipped = was_skipped(getattr(trial, "notes", ()))  # a list's rows have no notes
            reason = _LONG_ID.sub(r"\1", trial.rationale) or "it gave no design that could race"
            return Fate("skipped" if is_skipped else "invalid", reason)
        if trial.status == "racing" and not self._is_held:
            return Fate("interrupted", f"its race stopped after {count(trial.rows, 'row')}")
        if trial.status == "racing":
            return Fate("racing", f"it has answered {count(trial.rows, 'row')} so far")
        if trial.status == "failed":
            return Fate("failed", "it ended in an error on every row")
        if trial.status == "cut":
            return Fate("cut", "the run's limits left too little to finish its race and test it")
        if trial.status == "over":
            return Fate("over", self._excess(trial) or "it costs more than --max-cost or is slower than --max-latency")
        if trial.status == "led":
            excess = self._excess(trial)
            reason = self._why_it_led(trial) + (f", though {excess}" if excess else "")
            return Fate("leads" if trial.step == self._leader.step else "led", reason)
        return Fate("dropped", self._why_it_trails(trial, self._by_step.get(trial.base, self._leader)))

    def in_finals(self, trial: Trial) -> Fate:
        """Each finalist is set against the winner."""
        if trial.step == self._leader.step or trial.status not in ("led", "dropped"):
            return self.of(trial)
        return Fate("behind", self._excess(trial) or self._why_it_trails(trial, self._leader))

    @cached_property
    def _leader(self) -> Trial:
        return store.leader(self._trials)

    @cached_property
    def _incumbent(self) -> Trial:
        return store.incumbent(self._trials)

    @cached_property
    def _by_step(self) -> dict[int | None, Trial]:
        return {trial.step: trial for trial in self._trials}

    def _led_before(self, trial: Trial) -> Trial | None:
        """The design that it took the lead from. That is not known if the design has led again since."""
        return next((each for each in self._trials if each.status == "led" and each.lead == trial.lead - 1), None)

    def _origin(self, trial: Trial) -> Trial:
        """The design that it was paired with, or else its parent, or else the baseline."""
        return self._by_step.get(trial.base) or store.parent_of(self._trials, trial) or self._trials[0]

    def _is_starting_point(self, trial: Trial) -> bool:
        """Whether it had the lead before any race. Under a goal of cost, the user's own design is handed the lead."""
        if trial.operator == "start":
            return self._rules.tolerance is not None and trial.lead == 1
        return trial.operator == "baseline" and trial.lead == 0

    def _why_it_led(self, trial: Trial) -> str:
        if self._is_starting_point(trial):
            return STARTING_POINT
        leads = trial.step == self._leader.step
        if leads and self._excess(trial):
            return "no design comes closer to the ceiling"
        previous = self._led_before(trial) or self._origin(trial)
        if self._excess(previous) and not self._excess(trial):
            return f"it is within the ceiling, and {self._called(previous)} is not"
        if self._excess(trial) and self._share_of_ceiling(trial) < self._share_of_ceiling(previous):
            return f"it is closer to the ceiling than {self._called(previous)}"
        is_for_cost = self._rules.tolerance is not None
        if trial.step == self._incumbent.step and (is_for_cost or previous.step >= trial.step):
            better = "both cheaper and as good" if is_for_cost else "better"
            return f"no design proved to be {better}" if leads else STARTING_POINT
        if previous.step == trial.step:
            return STARTING_POINT
        if is_for_cost:
            return self._with_cost(trial, self._incumbent)
        return self._why_it_outscored(trial, previous)

    def _why_it_outscored(self, trial: Trial, previous: Trial) -> str:
        evidence = self._evidence(trial, previous)
        if evidence.gain > 0:
            return evidence.words
        base = self._by_step.get(trial.base)
        if base and (over_base := self._evidence(trial, base)).gain > 0:
            return over_base.words
        is_cheaper = trial.cost < (1 - confirmation.MIN_SAVING) * previous.cost
        if evidence.gain == 0 and is_cheaper and self._rules.is_settled and trial.step == self._leader.step:
            return self._with_cost(trial, previous)
        counted = "its forecast and all its rows" if trial.doubt else "all its rows"
        return f"{evidence.words}, but ranked higher with {counted} counted"

    def _why_it_trails(self, trial: Trial, rival: Trial) -> str:
        if self._rules.tolerance is not None:
            return self._why_it_is_no_saving(trial, self._rules.tolerance)
        evidence = self._evidence(trial, rival)
        if evidence.gain < 0:
            return evidence.words
        if evidence.gain == 0:
            is_costlier = (1 - confirmation.MIN_SAVING) * trial.cost > rival.cost
            return self._with_cost(trial, rival) if is_costlier else f"{evidence.words}, which is no gain"
        if rival.step != self._leader.step and (self._leader.score or 0) >= (trial.score or 0):
            return f"{evidence.words}, but {self._called(self._leader)} ranks higher"
        if rival.cost and trial.cost >= COSTLY * rival.cost:
            return f"{evidence.words}: too little evidence for {trial.cost / rival.cost:.1f} times the cost"
        return f"{evidence.words}: too little evidence to take the lead"

    def _why_it_is_no_saving(self, trial: Trial, tolerance: float) -> str:
        allowed = tolerance_in_words(tolerance)
        incumbent = self._incumbent
        if trial.step == incumbent.step:
            return f"{self._called(self._leader)} is cheaper"
        evidence = self._evidence(trial, incumbent)
        if evidence.gain < -tolerance / 100 - goal.ROUNDING:
            return f"{evidence.words}, a loss of more than the {allowed} allowed"
        saving = f"it costs {_cost_beside(trial, incumbent)} {self._called(incumbent)}"
        if trial.cost > (1 - goal.MIN_SAVING) * incumbent.cost:
            return f"{saving}, and must save at least {percent(goal.MIN_SAVING)}"
        if self._leader.step != incumbent.step and self._leader.cost <= trial.cost:
            return f"{saving}, but {self._called(self._leader)} saves at least as much"
        return f"{saving}, but the risk that it loses more than {allowed} outweighs that"

    def _with_cost(self, trial: Trial, rival: Trial) -> str:
        return f"{self._evidence(trial, rival).words}, and it costs {_cost_beside(trial, rival).rpartition(' ')[0]}"

    def _evidence(self, trial: Trial, rival: Trial) -> _Evidence:
        """From the rows that both answered, or from their estimates if rows cannot be counted."""
        called = self._called(rival)
        ours, theirs = map(self._row_scores, (trial, rival)) if self._rules.counts_rows else ({}, {})
        differences = [score - theirs[row] for row, score in ours.items() if row in theirs]
        if not differences:
            gain = round((trial.score or 0) - (rival.score or 0), 4)
            relation = f"{amount_of_points(gain)} {'above' if gain > 0 else 'below'}" if gain else "level with"
            return _Evidence(gain, f"it is estimated to be {relation} {called}")
        gain = round(sum(differences) / len(differences), 9)
        shared = count(len(differences), "shared row")
        if any(differences) and set(differences) <= {-1, 0, 1}:
            changes = f"fixed {differences.count(1):,} and broke {differences.count(-1):,}"
            return _Evidence(gain, f"it {changes} of {shared} against {called}")
        relation = f"scored {amount_of_points(gain)} {'above' if gain > 0 else 'below'}" if gain else "tied with"
        return _Evidence(gain, f"it {relation} {called} on {shared}")

    def _excess(self, trial: Trial) -> str:
        """Empty if it is within the ceilings."""
        ceilings = self._rules.ceilings
        if ceilings.usd and 1000 * trial.cost > ceilings.usd:
            cost, most = dollars_alike([1000 * trial.cost, ceilings.usd])
            return f"it costs {cost} per 1,000 inputs, and --max-cost is {most}"
        if ceilings.seconds and trial.latency > ceilings.seconds:
            return f"it takes {trial.latency:.2f} s an input, and --max-latency is {ceilings.seconds:g} s"
        return ""

    def _share_of_ceiling(self, trial: Trial) -> float:
        return self._rules.ceilings.excess(trial.cost, trial.latency)

    def _called(self, trial: Trial) -> str:
        given = {"baseline": self._rules.baseline, "start": "your own design"}
        return given.get(trial.operator) or str(trial.design_id)[:8]


def _cost_beside(trial: Trial, rival: Trial) -> str:
    """Such as "40% less than"."""
    share = trial.cost / rival.cost if rival.cost else 1
    if round(share, 2) == 1:
        return "the same as"
    return f"{percent(abs(1 - share))} {'less' if share < 1 else 'more'} than"


def _positive(figure: float | None) -> float | None:
    """An imported result is not trusted."""
    return figure if figure and figure > 0 else None
