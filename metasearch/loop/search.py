"""Ask the strategy for a design, race it against the leader, store the result, and repeat until a limit."""

import math
from dataclasses import astuple
from random import Random
from statistics import fmean

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation import racing
from metasearch.evaluation.evaluator import mean_usage
from metasearch.loop import sizing
from metasearch.loop.observer import Observer
from metasearch.loop.session import Session
from metasearch.models.budget import Usage
from metasearch.space import Space
from metasearch.store import Episode, Trial
from metasearch.strategies import History, Proposal, Strategy

PATIENCE = 8  # designs that may try to undercut a leader whose validation score is perfect
IDLE_STEPS = 25
FEWEST_TEST_ROWS = 20


class Search:
    def __init__(self, session: Session, space: Space, strategy: Strategy, seed: int, observer: Observer) -> None:
        self._space, self._strategy, self._seed, self._observer = space, strategy, seed, observer
        self._session, self._evaluator = session, session.evaluator
        self._run, self._budget = self._evaluator.run, self._evaluator.budget
        self.trials = self._evaluator.archive.trials(self._run.id)

    @property
    def leader(self) -> Trial:
        return store.leader(self.trials)

    def explore(self) -> None:
        """Search until something ends it, and note what did. A resumed run goes on where it stopped."""
        if self._run.stop_reason:
            return
        try:
            self._measure_baseline()
            while not (reason := self._reason_to_stop()):
                if not self._step():
                    reason = "the space has no untried design left"
                    break
        except LimitReached as reached:
            reason = str(reached)
        self._run.stop_reason = reason
        self._session.save()

    def test_pair(self, trial: Trial) -> Usage:
        """What one test row would take with `trial` as the winner."""
        return mean_usage(self._validated(self.trials[0])) + mean_usage(self._validated(trial))

    def _step(self) -> bool:
        self._set_aside_for(self.leader)
        self._budget.check()
        if self.trials[-1].status != "racing":
            self._observer.working("Proposing a design")
            history = History(list(self.trials), self._used())
            proposal = self._strategy.ask(history, Random(f"{self._seed} {len(self.trials)}"))
            if proposal is None:
                return False
            self._record(proposal)
        trial = self.trials[-1]
        try:
            if trial.status == "racing":
                self._race(trial, self.leader)
        except LimitReached as reached:
            # With much left, it is this design's calls that are too large. A second in a row settles it.
            if reached.limit == "time" or self._budget.share_spent > 1 / 3 or self.trials[-2].status == "cut":
                raise
        finally:
            self._conclude(trial)
        return True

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
        self._score(baseline, max(racing.FIRST_ROWS, min(self._evaluator.workers, 8)))
        available = len(self._evaluator.rows["validation"])
        self._run.validation_rows = sizing.validation_rows(total, mean_usage(self._validated(baseline)), available)
        self._observer.sized(self._run.validation_rows, *self._planned_test(baseline))
        self._conclude(baseline)

    def _race(self, challenger: Trial, leader: Trial) -> None:
        sample = self._run.validation_rows or 0
        self._observer.working(f"Racing {challenger.description}")
        for rows in racing.rungs(sample):
            if rows > racing.rungs(sample)[0] and not self._can_go_on(challenger, rows):
                challenger.status = "cut"
                return
            try:
                ours = self._score(challenger, rows)
                if all(episode.failed for episode in ours):
                    challenger.status = "failed"
                    return
                theirs = self._score(leader, max(rows, leader.rows))[:sample]
            except LimitReached:
                challenger.status = "led" if self._clearly_ahead(challenger, leader) else "cut"
                raise
            ratio = (self._evaluator.cost(ours) + 1e-12) / (self._evaluator.cost(theirs[:rows]) + 1e-12)
            decision = racing.judge(
                _scores(ours), _scores(theirs), sample=sample, cost_ratio=ratio, tried=self._designs
            )
            if decision != "racing":
                challenger.status = "cut" if decision == "led" and not self._can_test(challenger) else decision
                return

    def _can_go_on(self, challenger: Trial, rows: int) -> bool:
        """A costly challenger may not race with what its own test would need. Cheaper designs still may."""
        ahead = mean_usage(self._validated(challenger)) * max(rows - challenger.rows, 0)
        return self._can_test(challenger, after=ahead) or self._clearly_ahead(challenger, self.leader)

    def _can_test(self, trial: Trial, after: Usage | None = None) -> bool:
        """Whether enough would be left to test `trial` as the winner. One no dearer than the leader always can."""
        pair, wanted = self.test_pair(trial), min(FEWEST_TEST_ROWS, self._planned_test(self.leader)[0])
        left = self._budget.total - self._budget.spent - (after or Usage())
        return pair.fit_in(left)[0] >= min(wanted, self.test_pair(self.leader).fit_in(left)[0])

    def _clearly_ahead(self, challenger: Trial, leader: Trial) -> bool:
        ours, theirs = _scores(self._validated(challenger)), _scores(self._validated(leader))
        chance = racing.chance_of_winning(ours, theirs, self._run.validation_rows or 0, 1)
        return chance > racing.CLEAR_LEAD and self._can_test(challenger)

    def _score(self, trial: Trial, rows: int) -> list[Episode]:
        try:
            return self._evaluator.episodes(Design(trial.source), "validation", rows)
        finally:
            if episodes := self._validated(trial):
                trial.score, trial.rows = fmean(_scores(episodes)), len(episodes)
                trial.cost = self._evaluator.cost(episodes)
                self._evaluator.archive.save(trial)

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
            trial.description, trial.status = self._space.describe(trial.factors), "racing"
        self._evaluator.archive.save(trial)
        self.trials.append(trial)

    def _conclude(self, trial: Trial) -> None:
        self._evaluator.archive.save(trial)
        self._session.save()
        if trial.status != "racing" and (trial.rows or trial.status == "rejected"):
            rival = self._validated(store.leader(self.trials[: trial.step]))[: trial.rows] if trial.step else []
            self._observer.judged(trial, self.leader, fmean(_scores(rival)) if rival else None)

    def _reason_to_stop(self) -> str:
        most, leader = self._budget.limits.designs, self.leader
        if self.trials[-1].status == "racing":
            return ""
        if most:
            return "the design limit was reached" if self._designs >= most else ""
        unbounded = self._evaluator.endpoint.free and not (self._budget.limits.seconds or self._budget.limits.tokens)
        if unbounded and self.trials[IDLE_STEPS:] and all(t.operator != "meta" for t in self.trials[-IDLE_STEPS:]):
            return "only the meta-model can use up the budget, and it has stopped being useful"
        perfect = leader.score == 1 and leader.rows >= (self._run.validation_rows or 0)
        if perfect and sum(bool(trial.design_id) for trial in self.trials[leader.step + 1 :]) >= PATIENCE:
            return "nothing can beat a perfect validation score"
        return ""

    def _used(self) -> float:
        """The share of the tightest limit that will be gone after one more design of average cost."""
        designs, most = self._designs, self._budget.limits.designs
        return max(self._budget.share_spent * (designs + 1) / designs, (designs + 1) / most if most else 0)

    def _set_aside_for(self, trial: Trial) -> None:
        self._budget.set_aside = self._planned_test(trial)[1]

    def _planned_test(self, trial: Trial) -> tuple[int, Usage]:
        return sizing.planned_test(self._budget.usable, self.test_pair(trial), len(self._evaluator.rows["test"]))

    def _validated(self, trial: Trial) -> list[Episode]:
        return self._evaluator.finished(Design(trial.source), "validation")

    @property
    def _designs(self) -> int:
        return sum(bool(trial.design_id) for trial in self.trials)


def _scores(episodes: list[Episode]) -> list[float]:
    return [episode.score for episode in episodes]
