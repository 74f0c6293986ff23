"""What a search must leave unspent: for the test, for self-consistency beside it, and for the finals."""

from metasearch import store
from metasearch.evaluation.evaluator import Evaluator, mean_usage
from metasearch.loop import sizing, verdict, voting
from metasearch.models.budget import Usage
from metasearch.store import Trial


class Reserves:
    def __init__(self, evaluator: Evaluator, trials: list[Trial]) -> None:
        self._evaluator, self._trials, self._budget = evaluator, trials, evaluator.budget
        self._measured: dict[tuple[int, int], Usage] = {}

    def episode(self, trial: Trial) -> Usage:
        if (key := (trial.step, trial.rows)) not in self._measured:
            self._measured[key] = mean_usage(self._evaluator.validated(trial))
        return self._measured[key]

    def test_row(self, winner: Trial, *, final: bool = False) -> Usage:
        """What one test row would take with `winner`. Until the end, a leading baseline leaves room for a rival."""
        tested = list({trial.design_id: trial for trial in verdict.contenders(self._trials, winner)}.values())
        tested += [winner] * (winner is self._trials[0] and not final)
        return sum(map(self.episode, tested), Usage())

    def planned_test(self, winner: Trial) -> tuple[int, Usage]:
        return sizing.planned_test(self._budget.usable, self.test_row(winner), len(self._evaluator.rows["test"]))

    def for_voting(self, winner: Trial) -> Usage:
        rows = self.planned_test(winner)[0] * voting.is_worth_trying(winner, self._trials[0])
        return sizing.capped(self._budget.usable, sizing.VOTING_SHARE, self.episode(winner), rows)

    def for_verdict(self, winner: Trial) -> Usage:
        return self.planned_test(winner)[1] + self.for_voting(winner)

    def for_finals(self, leader: Trial) -> Usage:
        episodes = sizing.FINALS_SAMPLES * (self._evaluator.run.validation_rows or 0)
        return sizing.capped(self._budget.usable, sizing.FINALS_SHARE, self.episode(leader), episodes)

    def can_test(self, trial: Trial, after: Usage | None = None) -> bool:
        """Whether enough would be left to test `trial` as the winner. One no dearer than the leader always can."""
        left = self._budget.total - self._budget.spent - (after or Usage())
        if (rows := self.test_row(trial).fit_in(left)[0]) >= sizing.FEWEST_TEST_ROWS:
            return True
        leader = store.leader(self._trials)
        return rows >= min(self.planned_test(leader)[0], self.test_row(leader).fit_in(left)[0])
