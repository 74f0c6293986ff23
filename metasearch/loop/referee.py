"""Run a challenger's race, as far as the limits allow while the winner can still be tested."""

from statistics import fmean

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation import racing
from metasearch.evaluation.evaluator import Evaluator, mean_usage
from metasearch.loop import sizing, verdict
from metasearch.models.budget import Usage
from metasearch.store import Episode, Trial


class Referee:
    def __init__(self, evaluator: Evaluator, trials: list[Trial]) -> None:
        """`trials` is the search's own list, which grows."""
        self._evaluator, self._trials = evaluator, trials
        self._run, self._budget = evaluator.run, evaluator.budget

    def race(self, challenger: Trial, leader: Trial) -> None:
        sample = self._run.validation_rows or 0
        reached = min(len(self.validated(challenger)), sample)  # an interrupted race has passed the rungs below
        for rows in (rung for rung in racing.rungs(sample) if rung >= reached):
            if rows > racing.rungs(sample)[0] and not self._can_go_on(challenger, rows):
                challenger.status = "cut"
                return
            try:
                ours = self.score(challenger, rows)
                if all(episode.failed for episode in ours):
                    challenger.status = "failed"
                    return
                theirs = self.score(leader, max(rows, leader.rows))[:sample]
            except LimitReached:
                challenger.status = "led" if self._clearly_ahead(challenger, leader) else "cut"
                raise
            ratio = (self._evaluator.cost(ours) + 1e-12) / (self._evaluator.cost(theirs[:rows]) + 1e-12)
            decision = racing.judge(
                scores(ours),
                scores(theirs),
                sample=sample,
                cost_ratio=ratio,
                tried=sum(bool(trial.design_id) for trial in self._trials),
            )
            if decision != "racing":
                challenger.status = "cut" if decision == "led" and not self._can_test(challenger) else decision
                return

    def score(self, trial: Trial, rows: int) -> list[Episode]:
        try:
            return self._evaluator.episodes(Design(trial.source), "validation", rows)
        finally:
            if episodes := self.validated(trial):
                trial.score, trial.rows = fmean(scores(episodes)), len(episodes)
                trial.cost = self._evaluator.cost(episodes)
                self._evaluator.archive.save(trial)

    def validated(self, trial: Trial) -> list[Episode]:
        return self._evaluator.finished(Design(trial.source), "validation")

    def test_row(self, winner: Trial, *, final: bool = False) -> Usage:
        """What one test row would take with `winner`. Until the end, a leading baseline leaves room for a rival."""
        tested = list({trial.design_id: trial for trial in verdict.contenders(self._trials, winner)}.values())
        tested += [winner] * (winner is self._trials[0] and not final)
        return sum((mean_usage(self.validated(trial)) for trial in tested), Usage())

    def planned_test(self, trial: Trial) -> tuple[int, Usage]:
        return sizing.planned_test(self._budget.usable, self.test_row(trial), len(self._evaluator.rows["test"]))

    def _can_go_on(self, challenger: Trial, rows: int) -> bool:
        """A costly challenger may not race with what its own test would need. Cheaper designs still may."""
        ahead = mean_usage(self.validated(challenger)) * max(rows - challenger.rows, 0)
        return self._can_test(challenger, after=ahead) or self._clearly_ahead(challenger, store.leader(self._trials))

    def _can_test(self, trial: Trial, after: Usage | None = None) -> bool:
        """Whether enough would be left to test `trial` as the winner. One no dearer than the leader always can."""
        pair, wanted = (
            self.test_row(trial),
            min(sizing.FEWEST_TEST_ROWS, self.planned_test(store.leader(self._trials))[0]),
        )
        left = self._budget.total - self._budget.spent - (after or Usage())
        return pair.fit_in(left)[0] >= min(wanted, self.test_row(store.leader(self._trials)).fit_in(left)[0])

    def _clearly_ahead(self, challenger: Trial, leader: Trial) -> bool:
        ours, theirs = scores(self.validated(challenger)), scores(self.validated(leader))
        chance = racing.chance_of_winning(ours, theirs, self._run.validation_rows or 0, 1)
        return chance > racing.CLEAR_LEAD and self._can_test(challenger)


def scores(episodes: list[Episode]) -> list[float]:
    return [episode.score for episode in episodes]
