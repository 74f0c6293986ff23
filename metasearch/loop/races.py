"""Run the batches that racing asks for, and keep the trials' scores and the lead up to date."""

import contextlib
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from metasearch import store
from metasearch.design import Design
from metasearch.errors import LimitReached
from metasearch.evaluation.racing import Batch, Candidate, FullEvaluation, Standings
from metasearch.loop.reserves import Reserves
from metasearch.loop.session import Session
from metasearch.loop.settings import Settings
from metasearch.store import Trial


class Races:
    """Each decision rests on the trials' `positions`, which grow by whole batches. So a resumed run decides alike."""

    def __init__(self, session: Session, trials: list[Trial], reserves: Reserves, settings: Settings) -> None:
        """`trials` is the search's own list, which grows."""
        self._session = session
        self._trials = trials
        self._reserves = reserves
        self._settings = settings
        self._candidates = {trial.step: self._candidate(trial) for trial in trials}
        self._standings: Standings | None = None

    @property
    def challengers(self) -> list[Trial]:
        """The trials whose races are under way."""
        return [trial for trial in self._trials if trial.status == "racing"]

    def run_round(self) -> list[Trial]:
        """Give each challenger its next batch. If some need none, end their races instead, and return them."""
        batches = {trial.step: self._next_batch(trial) for trial in self.challengers}
        ended = [trial for trial in self.challengers if not batches[trial.step]]
        if ended:
            self.end(ended)
        else:
            self.run([batch for batch in batches.values() if batch])
        return ended

    def end(self, challengers: Sequence[Trial], unfinished: bool = False) -> None:
        for trial in challengers:
            trial.status = self._disqualification(trial) or ("cut" if unfinished else "dropped")
        self._set_leader(self.standings().leader(), challengers)

    def run_finals(self) -> list[Trial]:
        """Race the leader and its closest rivals until the winner is settled. Returns those that got more rows."""
        finalists: dict[int, Trial] = {}
        with contextlib.suppress(LimitReached):
            while batches := self.standings().finals_batches()[: self._settings.races_at_once]:
                self._set_leader(self.standings().leader())
                self._reserves.keep_for_verdict(store.leader(self._trials))
                finalists |= {batch.candidate: self._trials[batch.candidate] for batch in batches}
                self.run(batches)
        self._set_leader(self.standings().winner())
        return list(finalists.values())

    def run(self, batches: Sequence[Batch]) -> None:
        """If a limit cuts in, the episodes that had ended still count."""
        validation = self._session.validation
        wanted = [(self._trials[batch.candidate], row) for batch in batches for row in batch.rows]
        try:
            validation.run([(Design(trial.source), row) for trial, row in wanted])
        except LimitReached:
            self._record_rows([(trial, row) for trial, row in wanted if validation.has(trial.design_id, row)])
            raise
        self._record_rows(wanted)

    def standings(self) -> Standings:
        """Candidates are named by their steps."""
        sample = max(self._session.run.validation_rows or 0, self._trials[0].rows)
        new_trials = self._trials[len(self._candidates) :]
        if self._standings is None or new_trials or self._standings.sample != sample:
            self._candidates |= {trial.step: self._candidate(trial) for trial in new_trials}
            eligible = cache(lambda step: not self._disqualification(self._trials[step]))
            rules = Standings if self._settings.racing else FullEvaluation
            self._standings = rules(list(self._candidates.values()), sample, eligible)
        return self._standings

    def rescore(self) -> None:
        """Every score moves a little as the rows' difficulty is learnt."""
        for trial, score in zip(self._trials, self.standings().scores(), strict=True):
            if trial.rows:
                trial.score = 0.0 if trial.status == "failed" else round(score, 4)

    def _next_batch(self, challenger: Trial) -> Batch | None:
        if challenger.rows and self._disqualification(challenger):
            return None
        batch = self.standings().race_batch(challenger.step)
        if batch and batch.candidate == challenger.step and challenger.rows:
            # A costly challenger may not race with what its own test would need. Cheaper designs still may.
            batch_usage = self._reserves.episode_usage(challenger) * len(batch.rows)
            return batch if self._reserves.can_test(challenger, after=batch_usage) else None
        return batch

    def _disqualification(self, trial: Trial) -> str | None:
        """The status of a design that may not win."""
        if trial.rows and all(episode.failed for episode in self._session.validation_episodes(trial)):
            return "failed"
        if self._excess(trial) > 1:
            return "over"
        return None if self._reserves.can_test(trial) else "cut"

    def _excess(self, trial: Trial) -> float:
        return self._settings.ceilings.excess(trial.cost, trial.latency)

    def _set_leader(self, step: int | None, changed: Sequence[Trial] = ()) -> None:
        """With no design under the ceilings, `step` is None, and the one that passes them by least has the lead."""
        old = store.leader(self._trials)
        if step is None:
            runnable = [trial for trial in self._trials if trial.rows and trial.status not in ("failed", "cut")]
            step = min(runnable or [old], key=self._excess).step
        new = self._trials[step]
        if new is not old and new.status != "racing":
            new.status = "led"
            new.lead = old.lead + 1
        if changed or new is not old:
            self.rescore()
            self._session.archive.save(*changed, old, new)

    def _record_rows(self, answered: Sequence[tuple[Trial, int]]) -> None:
        """Add rows to those that the trials' scores rest on."""
        trials = {trial.step: trial for trial, _ in answered}
        for step, trial in trials.items():
            new_rows = [row for each, row in answered if each is trial]
            trial.positions = sorted({*trial.positions, *new_rows})
            episodes = self._session.validation_episodes(trial)
            trial.rows = len(episodes)
            trial.cost = self._session.cost(episodes)
            trial.latency = fmean(episode.latency for episode in episodes)
            trial.score = fmean(episode.score for episode in episodes)  # until the next `rescore`
            self._candidates[step] = self._candidate(trial)
        self._standings = None
        self._session.archive.save(*trials.values())

    def _candidate(self, trial: Trial) -> Candidate:
        scores = {episode.position: episode.score for episode in self._session.validation_episodes(trial)}
        return Candidate(scores, trial.cost, trial.forecast)
