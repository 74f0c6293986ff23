"""Ask the strategy for a design, race it against the leader, store the result, and repeat until a limit."""

import contextlib
import math
from dataclasses import astuple
from random import Random
from statistics import fmean

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation import racing
from metasearch.evaluation.evaluator import mean_usage
from metasearch.loop import bootstrap, sizing, verdict
from metasearch.loop.no_model import Rule
from metasearch.loop.observer import Observer
from metasearch.loop.referee import Referee, scores
from metasearch.loop.session import Session
from metasearch.loop.settings import Settings
from metasearch.models.budget import Usage
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import STRATEGIES, History, MetaAgent, Proposal
from metasearch.strategies.copying import copied_rows
from metasearch.strategies.warmup import MOST_OF_A_LIMIT

PATIENCE = 8  # designs that may try to undercut a leader whose validation score is perfect
IDLE_STEPS = 25
FREE = ("swap", "knob", "crossover")  # operators that call no meta-model
REJECTIONS = 4


class Search:
    def __init__(self, session: Session, space: Space, settings: Settings, observer: Observer) -> None:
        self._space, self.settings, self._observer = space, settings, observer
        self.session, self._evaluator = session, session.evaluator
        self._run, self._budget = self._evaluator.run, self._evaluator.budget
        self.meta = MetaAgent(session.meta, space, session.evaluator)
        self._strategy = STRATEGIES[settings.strategy].build(space, self.meta, settings.options)
        self.trials = self._evaluator.archive.trials(self._run.id)
        self.referee = Referee(self._evaluator, self.trials)

    @property
    def leader(self) -> Trial:
        return store.leader(self.trials)

    @property
    def history(self) -> History:
        return History(list(self.trials), self._used())

    def explore(self, stop: str = "") -> None:
        """Search until something ends it, and note what did. A resumed run goes on where it stopped.

        With a reason to `stop`, nothing new is tried, but the baseline is measured. An unfinished race is cut.
        """
        if not self._run.stop_reason:
            try:
                self._measure_baseline()
                while not (reason := stop or self._reason_to_stop()):
                    self.settle()
                    if reason := self._reason_to_stop() or self._step():
                        break
            except LimitReached as reached:
                reason = str(reached)
            self._run.stop_reason = reason
        if self.trials[-1].status == "racing" and not stop:
            with contextlib.suppress(LimitReached):
                self.settle()
        if self.trials[-1].status == "racing":
            self.trials[-1].status = "cut"
        self._conclude(self.trials[-1], quietly=True)

    def extend(self) -> None:
        """Take up the search again under raised limits, with the larger samples that they pay for."""
        if self._run.validation_rows is not None:
            self._run.validation_rows = max(self._run.validation_rows, self._validation_rows())
        if self.trials[1:] and self.trials[-1].status == "cut":
            self.trials[-1].status = "racing"
            self._evaluator.archive.save(self.trials[-1])

    def settle(self) -> None:
        """Set aside what the test needs, and end a race that was interrupted."""
        self._budget.set_aside = self.referee.planned_test(self.leader)[1]
        self._budget.check()
        if self.trials[-1].status == "racing":
            self._judge(self.trials[-1])

    def test(self) -> Rule | None:
        """Open the test rows. Returns the rule that needs no model, if the task has one."""
        tested = verdict.contenders(self.trials, self.leader)
        return verdict.run_test(self.session, tested, self.referee.test_row(self.leader, final=True))

    def enter(self, proposal: Proposal) -> None:
        """Store a proposal, and race its design against the leader."""
        self._record(proposal)
        self._judge(self.trials[-1])

    def _step(self) -> str:
        """Try one more design, or say why there is none."""
        given = [(self.settings.start, "start", "your own design")]
        if self._used() <= MOST_OF_A_LIMIT or not self.trials[1:]:
            given += [(source, "archive", f"the winner of {run}") for run, source in self.settings.imported]
        for source, operator, why in given:
            if source and Design(source).id not in self.history.seen:
                self.enter(Proposal(Design(source), operator, (str(self.trials[0].design_id),), why))
                return ""
        self._observer.working("Proposing a design")
        proposal = self._strategy.ask(self.history, Random(f"{self.settings.seed} {len(self.trials)}"))
        if proposal is None:
            return "the space has no untried design left"
        self.enter(proposal)
        return ""

    def _judge(self, trial: Trial) -> None:
        try:
            if trial.status == "racing":
                self._observer.working(f"Racing {trial.description}")
                self.referee.race(trial, self.leader)
        except LimitReached as reached:
            # With much left, it is this design's calls that are too large. A second in a row settles it.
            much_left = reached.limit != "time" and self._budget.share_of(self._budget.spent) <= 1 / 3
            if not much_left or self.trials[-2].status == "cut":
                raise
        finally:
            self._conclude(trial)

    def _measure_baseline(self) -> None:
        """Score the baseline on a few rows, and size the samples by what that took."""
        if self._run.validation_rows is not None:
            return
        if not self.trials:
            self._record(Proposal(self._space.baseline, "baseline", rationale="the direct prompt"))
        baseline, total = self.trials[0], self._budget.usable
        self._observer.working("Measuring the baseline")
        self._budget.set_aside = Usage(*(limit / 2 if limit < math.inf else 0 for limit in astuple(total)))
        baseline.status = "led"
        self._evaluator.archive.save(baseline)
        self.referee.score(baseline, max(racing.FIRST_ROWS, min(self._evaluator.workers, 8)))
        episode = mean_usage(self.referee.validated(baseline))
        if bootstrap.is_wanted(self._evaluator, self._space) and (self.settings.hold or not self._reason_to_stop()):
            self._observer.working("Working out solutions for training rows")
            if solutions := bootstrap.worked_solutions(self._evaluator, self._space, episode):
                self._evaluator.remember(solutions)
                self._observer.notice(f"The model's own working is kept for {len(solutions)} rows that it got right.")
        self._run.validation_rows = self._validation_rows()
        self._observer.sized(self._run.validation_rows, *self.referee.planned_test(baseline))
        self._conclude(baseline)

    def _record(self, proposal: Proposal) -> None:
        trial = Trial(
            run_id=self._run.id,
            step=len(self.trials),
            parents=list(proposal.parents),
            operator=proposal.operator,
            rationale=proposal.rationale,
            predicted=proposal.predicted,
            status="rejected",
        )
        if design := proposal.design:
            self._evaluator.archive.add_design(design)
            trial.design_id, trial.source, trial.factors = design.id, design.source, self._space.factors(design)
            trial.copied_rows = copied_rows(design, self._evaluator.rows["train"])
            trial.description, trial.status = self._space.describe(trial.factors), "racing"
        self._evaluator.archive.save(trial)
        self.trials.append(trial)

    def _conclude(self, trial: Trial, quietly: bool = False) -> None:
        self._evaluator.archive.save(trial)
        self.session.save()
        if not quietly and trial.status != "racing" and (trial.rows or trial.status == "rejected"):
            rival = self.referee.validated(store.leader(self.trials[: trial.step]))[: trial.rows] if trial.step else []
            self._observer.judged(trial, self.leader, fmean(scores(rival)) if rival else None)

    def _reason_to_stop(self) -> str:
        most, leader = self._budget.limits.designs, self.leader
        if self.trials[-1].status == "racing":
            return ""
        if self.trials[REJECTIONS:] and all(trial.status == "rejected" for trial in self.trials[-REJECTIONS:]):
            return f"{REJECTIONS} proposals in a row were unusable; the last because {self.trials[-1].rationale[:200]}"
        if most:
            return str(LimitReached("design")) if self._designs >= most else ""
        unbounded = self._evaluator.endpoint.free and not (self._budget.limits.seconds or self._budget.limits.tokens)
        if unbounded and self.trials[IDLE_STEPS:] and all(t.operator in FREE for t in self.trials[-IDLE_STEPS:]):
            return "only the meta-model can use up the budget, and it has stopped being useful"
        perfect = leader.score == 1 and leader.rows >= (self._run.validation_rows or 0)
        if perfect and sum(bool(trial.design_id) for trial in self.trials[leader.step + 1 :]) >= PATIENCE:
            return "nothing can beat a perfect validation score"
        return ""

    def _used(self) -> float:
        """The share of the tightest limit that will be gone after one more design of average cost.

        Money and tokens go by what the episodes take, so that neither the cache nor a lost call changes the search.
        """
        designs, most = self._designs, self._budget.limits.designs
        return max(
            self._budget.share_of(self._evaluator.usage) * (designs + 1) / designs, (designs + 1) / most if most else 0
        )

    def _validation_rows(self) -> int:
        episode = mean_usage(self.referee.validated(self.trials[0]))
        return sizing.validation_rows(self._budget.usable, episode, len(self._evaluator.rows["validation"]))

    @property
    def _designs(self) -> int:
        return sum(bool(trial.design_id) for trial in self.trials)
