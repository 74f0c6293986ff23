"""Ask the strategy for a design, race it against the leader, store the result, and repeat until a limit."""

import contextlib
import math
from dataclasses import astuple
from functools import cached_property
from random import Random

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation.racing import Batch
from metasearch.loop import bootstrap, learning, sizing, stopping, verdict
from metasearch.loop.observer import Observer
from metasearch.loop.referee import Referee
from metasearch.loop.session import Session
from metasearch.loop.settings import Settings
from metasearch.models.budget import Usage
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.store.tables import DECLINED
from metasearch.strategies import Exhausted, History, MetaAgent, Proposal, Strategy
from metasearch.strategies.copying import held_rows
from metasearch.strategies.plugins import strategy_named
from metasearch.strategies.transfer import from_rows
from metasearch.strategies.warmup import MOST_OF_A_LIMIT

BASELINE_ROWS = 8
IDLE_STEPS = 25
FREE = ("swap", "knob", "crossover")  # operators that call no meta-model


class Search:
    def __init__(self, session: Session, space: Space, settings: Settings, observer: Observer) -> None:
        self._space, self.settings, self._observer = space, settings, observer
        self.session, self._evaluator = session, session.evaluator
        self._run, self._budget = self._evaluator.run, self._evaluator.budget
        self.meta = MetaAgent(session.meta, space, session.evaluator, settings.ceilings)
        self.trials = self._evaluator.archive.trials(self._run.id)
        self.referee = Referee(self._evaluator, self.trials, settings)
        self._lessons = (
            from_rows(self._evaluator.archive.snapshot(self._run.lessons_id)) if self._run.lessons_id else ()
        )

    @cached_property
    def _strategy(self) -> Strategy:
        return strategy_named(self.settings.strategy).build(self._space, self.meta, self.settings.options)

    @property
    def leader(self) -> Trial:
        return store.leader(self.trials)

    @property
    def history(self) -> History:
        self.referee.rescore()
        return History(list(self.trials), self._used(), self._lessons, list(self._evaluator.roles.endpoints))

    def explore(self, stop: str = "") -> None:
        """Search until something ends it, note what did, and hold the finals. A resumed run goes on where it stopped.

        With a reason to `stop`, nothing new is tried, but the baseline is measured. Unfinished races are cut.
        """
        if not self._run.stop_reason:
            try:
                self._measure_baseline()
                reason = stop or self._try_designs()
            except LimitReached as reached:
                reason = str(reached)
            self._run.stop_reason = reason
        if not stop:
            with contextlib.suppress(LimitReached):
                self.settle()
        if racing := self.referee.racing:
            self.referee.end(racing, unfinished=True)
        self.session.save()
        if self._run.test_rows is None:  # once the test is open, the winner stays
            self.confirm()

    def extend(self) -> None:
        """Take up the search again under raised limits, with the larger samples that they pay for."""
        if self._run.validation_rows is not None:
            self._run.validation_rows = max(self._run.validation_rows, self._validation_rows())
        if self.trials[1:] and self.trials[-1].status == "cut":
            self.trials[-1].status = "racing"
            self._evaluator.archive.save(self.trials[-1])

    def settle(self) -> None:
        """End the races that are under way."""
        self._set_aside()
        while self.referee.racing:
            self._race()

    def confirm(self) -> None:
        """Hold the finals, and store every design's latest score."""
        if self._run.validation_rows is not None:
            self._observer.working("Confirming the finalists")
            leader, finalists = self.leader, self.referee.finals()
            self.referee.rescore()
            if finalists or self.leader is not leader:
                self._observer.confirmed([leader, *finalists], self.leader)
        self._evaluator.archive.save(*self.trials)
        self.session.save()

    def test(self) -> verdict.Yardsticks:
        """Open the test rows."""
        winner, reserves = self.leader, self.referee.reserves
        row = reserves.test_row(winner, final=True)
        kept = reserves.planned_test(winner)[1] * (self._run.test_rows is None), reserves.for_voting(winner)
        return verdict.run_test(self.session, verdict.contenders(self.trials, winner), row, *kept)

    def enter(self, proposal: Proposal) -> None:
        """Store a proposal, and race its design against the leader."""
        self.record(learning.trained(proposal, self.history, self._evaluator))
        self.settle()

    def _try_designs(self) -> str:
        """Keep the field of challengers full, until there is a reason not to."""
        while True:
            self._set_aside()
            room = len(self.referee.racing) < self.settings.races_at_once
            if room and (reason := self._reason_to_stop() or self.propose()):
                self.settle()
                return reason
            if len(self.referee.racing) >= self.settings.races_at_once:
                self._race()

    def propose(self) -> str:
        """Enter one more design, or say why there is none."""
        history = self.history
        given = [(self.settings.start, "start", "your own design")]
        if history.used <= MOST_OF_A_LIMIT or not self.trials[1:]:
            given += [(source, "archive", f"the winner of {run}") for run, source in self.settings.imported]
        for source, operator, why in given:
            if source and Design(source).id not in history.seen:
                self.record(Proposal(Design(source), operator, (str(self.trials[0].design_id),), why))
                return ""
        self._observer.working("Proposing a design")
        try:
            proposal = self._strategy.ask(history, Random(f"{self.settings.seed} {len(self.trials)}"))
        except Exhausted as reason:
            return str(reason)
        if proposal is None:
            return "the space has no untried design left"
        self.record(learning.trained(proposal, history, self._evaluator))
        return ""

    def _race(self) -> None:
        """One round of the races that are under way."""
        racing = self.referee.racing
        self._observer.working(f"Racing {racing[0].description if len(racing) == 1 else f'{len(racing)} designs'}")
        try:
            self._announce(self.referee.heats())
        except LimitReached as reached:
            self.referee.end(racing, unfinished=True)
            self._announce(racing)
            # With much left, it is this design's calls that are too large. A second in a row settles it.
            much_left = reached.limit != "time" and self._budget.share_of(self._budget.spent) <= 1 / 3
            if not much_left or self.trials[racing[0].step - 1].status == "cut":
                raise

    def _set_aside(self) -> None:
        reserves, finals_ahead = self.referee.reserves, self.settings.racing and not self._run.stop_reason
        self._budget.set_aside = reserves.for_verdict(self.leader) + reserves.for_finals(self.leader) * finals_ahead
        self._budget.check()

    def _measure_baseline(self) -> None:
        """Score the baseline on a few rows, and size the samples by what that took."""
        if self._run.validation_rows is not None:
            return
        if not self.trials:
            self.record(Proposal(self._space.baseline, "baseline", rationale="the direct prompt"))
        baseline, total = self.trials[0], self._budget.usable
        self._observer.working("Measuring the baseline")
        self._budget.set_aside = Usage(*(limit / 2 if limit < math.inf else 0 for limit in astuple(total)))
        baseline.status = "led"
        self._evaluator.archive.save(baseline)
        self.referee.run([Batch(0, list(range(min(BASELINE_ROWS, len(self._evaluator.rows["validation"])))))])
        episode = self.referee.reserves.episode(baseline)
        if bootstrap.is_wanted(self._evaluator, self._space) and (self.settings.hold or not self._reason_to_stop()):
            self._observer.working("Working out solutions for training rows")
            if solutions := bootstrap.worked_solutions(self._evaluator, self._space, episode):
                self._evaluator.remember(solutions)
                self._observer.notice(f"The model's own working is kept for {len(solutions)} rows that it got right.")
        self._run.validation_rows = self._validation_rows()
        self._observer.sized(self._run.validation_rows, *self.referee.reserves.planned_test(baseline))
        self._announce([baseline])

    def record(self, proposal: Proposal) -> None:
        trial = Trial(
            run_id=self._run.id,
            step=len(self.trials),
            parents=list(proposal.parents),
            operator=proposal.operator,
            rationale=proposal.rationale,
            predicted=proposal.predicted,
            doubt=proposal.doubt,
            notes=dict(proposal.notes) | ({DECLINED: True} if proposal.declined else {}),
            status="rejected",
        )
        if design := proposal.design:
            self._evaluator.archive.add_design(design)
            trial.design_id, trial.source, trial.factors = design.id, design.source, self._space.factors(design)
            trial.copied_rows = held_rows(design, self._evaluator.rows["train"])
            trial.description, trial.status = self._space.describe(trial.factors), "racing"
        self._evaluator.archive.save(trial)
        self.trials.append(trial)
        self._announce([trial] if trial.status == "rejected" else [])

    def _announce(self, ended: list[Trial]) -> None:
        for trial in ended:
            spent = self._budget.spent
            trial.so_far = {"usd": spent.usd, "tokens": spent.tokens, "best": self.leader.score or 0}
        if ended:
            self._evaluator.archive.save(*ended)
            self.session.save()
        for trial in ended:
            if trial.rows or trial.status == "rejected":
                rival = self.referee.standings().leader(besides=trial.step) if trial.step and trial.rows else None
                self._observer.judged(trial, self.leader, None if rival is None else self.trials[rival].score)

    def _reason_to_stop(self) -> str:
        if reason := stopping.fruitless(self.trials):
            return reason
        if most := self._budget.limits.designs:
            return str(LimitReached("design")) if self._designs >= most else ""
        unbounded = self._evaluator.roles.free and not (self._budget.limits.seconds or self._budget.limits.tokens)
        if unbounded and self.trials[IDLE_STEPS:] and all(t.operator in FREE for t in self.trials[-IDLE_STEPS:]):
            return "only the meta-model can use up the budget, and it has stopped being useful"
        self.referee.rescore()
        return stopping.reason(self.trials, self._evaluator.validated(self.leader))

    def _used(self) -> float:
        """The share of the tightest limit that will be gone after one more design of average cost.

        Money and tokens go by what the episodes take, so that neither the cache nor a lost call changes the search.
        """
        designs, most = self._designs, self._budget.limits.designs
        return max(
            self._budget.share_of(self._evaluator.usage) * (designs + 1) / designs, (designs + 1) / most if most else 0
        )

    def _validation_rows(self) -> int:
        episode = self.referee.reserves.episode(self.trials[0])
        return sizing.validation_rows(self._budget.usable, episode, len(self._evaluator.rows["validation"]))

    @property
    def _designs(self) -> int:
        return sum(bool(trial.design_id) for trial in self.trials)
