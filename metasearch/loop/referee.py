"""Run the batches that racing asks for, and keep the trials' scores and the lead up to date."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation.evaluator import Evaluator
from metasearch.evaluation.racing import Batch, Entrant, FullEvaluation, Standings
from metasearch.loop.reserves import Reserves
from metasearch.loop.settings import Settings
from metasearch.store import Trial


class Referee:
    """Each decision rests on the trials' `positions`, which grow by whole batches. So a resumed run decides alike."""

    def __init__(self, evaluator: Evaluator, trials: list[Trial], settings: Settings) -> None:
        """`trials` is the search's own list, which grows."""
        self._evaluator, self._trials, self._settings = evaluator, trials, settings
        self.reserves = Reserves(evaluator, trials)
        self._entrants = {trial.step: self._entrant(trial) for trial in trials}
        self._standings: Standings | None = None

    @property
    def racing(self) -> list[Trial]:
        return [trial for trial in self._trials if trial.status == "racing"]

    def heats(self) -> list[Trial]:
        """Give each challenger its next batch. If some need none, end their races instead, and return them."""
        batches = {trial.step: self._heat(trial) for trial in self.racing}
        if ended := [trial for trial in self.racing if not batches[trial.step]]:
            self.end(ended)
        else:
            self.run(list(filter(None, batches.values())))
        return ended

    def end(self, challengers: Sequence[Trial], unfinished: bool = False) -> None:
        for trial in challengers:
            trial.status = self._flaw(trial) or ("cut" if unfinished else "dropped")
        self._elect(self.standings().leader(), challengers)

    def finals(self) -> list[Trial]:
        """Race the leader and its closest rivals until the winner is settled. Returns those that met more rows."""
        finalists: dict[int, Trial] = {}
        try:
            while batches := self.standings().final()[: self._settings.races_at_once]:
                self._elect(self.standings().leader())
                self._evaluator.budget.set_aside = self.reserves.for_verdict(store.leader(self._trials))
                finalists |= {batch.entrant: self._trials[batch.entrant] for batch in batches}
                self.run(batches)
        except LimitReached:
            pass
        self._elect(self.standings().winner())
        return list(finalists.values())

    def run(self, batches: Sequence[Batch]) -> None:
        jobs = [(self._trials[step], row) for step, rows in batches for row in rows]
        try:
            self._evaluator.score([(Design(trial.source), row) for trial, row in jobs], "validation")
        except LimitReached:
            self._admit([(trial, row) for trial, row in jobs if self._evaluator.has(str(trial.design_id), row)])
            raise
        self._admit(jobs)

    def standings(self) -> Standings:
        """Entrants are named by their steps."""
        sample = max(self._evaluator.run.validation_rows or 0, self._trials[0].rows)
        if self._standings is None or len(self._entrants) < len(self._trials) or self._standings.sample != sample:
            self._entrants |= {trial.step: self._entrant(trial) for trial in self._trials[len(self._entrants) :]}
            eligible = cache(lambda step: not self._flaw(self._trials[step]))
            rules = Standings if self._settings.racing else FullEvaluation
            self._standings = rules(list(self._entrants.values()), sample, eligible)
        return self._standings

    def rescore(self) -> None:
        """Every score moves a little as the rows' difficulty is learnt."""
        for trial, score in zip(self._trials, self.standings().scores(), strict=True):
            if trial.rows:
                trial.score = 0.0 if trial.status == "failed" else round(score, 4)

    def _heat(self, challenger: Trial) -> Batch | None:
        if challenger.rows and self._flaw(challenger):
            return None
        batch = self.standings().heat(challenger.step)
        if batch and batch.entrant == challenger.step and challenger.rows:
            # A costly challenger may not race with what its own test would need. Cheaper designs still may.
            ahead = self.reserves.episode(challenger) * len(batch.rows)
            return batch if self.reserves.can_test(challenger, after=ahead) else None
        return batch

    def _flaw(self, trial: Trial) -> str:
        """The status of a design that may not win, or nothing."""
        if trial.rows and all(episode.failed for episode in self._evaluator.validated(trial)):
            return "failed"
        if self._settings.ceilings.excess(trial.cost, trial.latency) > 1:
            return "over"
        return "" if self.reserves.can_test(trial) else "cut"

    def _elect(self, step: int | None, changed: Sequence[Trial] = ()) -> None:
        """With no design under the ceilings, the one that passes them by least has the lead."""
        leader = store.leader(self._trials)
        if step is None:
            runnable = [trial for trial in self._trials if trial.rows and trial.status not in ("failed", "cut")]
            step = min(runnable or [leader], key=lambda t: self._settings.ceilings.excess(t.cost, t.latency)).step
        if step != leader.step and self._trials[step].status != "racing":
            self._trials[step].status, self._trials[step].lead = "led", leader.lead + 1
        if changed or step != leader.step:
            self.rescore()
            self._evaluator.archive.save(*changed, leader, self._trials[step])

    def _admit(self, jobs: Sequence[tuple[Trial, int]]) -> None:
        trials = {trial.step: trial for trial, _ in jobs}
        for step, trial in trials.items():
            trial.positions = sorted({*trial.positions, *(row for each, row in jobs if each is trial)})
            episodes = self._evaluator.validated(trial)
            trial.rows, trial.cost = len(episodes), self._evaluator.cost(episodes)
            trial.latency = fmean(episode.latency for episode in episodes)
            trial.score = fmean(episode.score for episode in episodes)  # until the next `rescore`
            self._entrants[step] = self._entrant(trial)
        self._standings = None
        self._evaluator.archive.save(*trials.values())

    def _entrant(self, trial: Trial) -> Entrant:
        forecast = (trial.predicted or 0, trial.doubt) if trial.doubt else None
        return Entrant(
            {episode.position: episode.score for episode in self._evaluator.validated(trial)}, trial.cost, forecast
        )
