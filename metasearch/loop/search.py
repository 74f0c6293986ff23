"""The search loop: ask the strategy for a design, race it against the leader, store the result, and repeat."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict

from metasearch import store
from metasearch.design import Design
from metasearch.errors import InputError, Limit, LimitReached, Paused
from metasearch.evaluation.goal import CostGoal
from metasearch.evaluation.training import TaskInfo, TrainingEvaluator, TrainingLog
from metasearch.loop import admission, learning, sizing, solutions, stopping
from metasearch.loop.agenda import Agenda
from metasearch.loop.finals import Finals
from metasearch.loop.histories import Histories
from metasearch.loop.lookahead import Lookahead, lookahead_of
from metasearch.loop.observer import Observer
from metasearch.loop.pipeline import CutShort, Pipeline
from metasearch.loop.proposing import BuildStrategy, PendingProposal, Proposer
from metasearch.loop.races import Races
from metasearch.loop.reserves import Reserves, tested_trials
from metasearch.loop.samples import Samples
from metasearch.loop.session import Session
from metasearch.loop.settings import Settings
from metasearch.loop.stopping import StopCause, StopReason
from metasearch.loop.time_left import SearchPace
from metasearch.models.budget import Usage
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import Exhausted, History, MetaAgent, Proposal
from metasearch.strategies.copying import held_rows
from metasearch.strategies.history import Planner
from metasearch.strategies.warmup import MAX_WARMUP_SHARE
from metasearch.wording import baseline_name

GIVEN = ("baseline", "start", "archive")  # the operators of the designs that come before any proposal


class Search:
    def __init__(
        self,
        session: Session,
        space: Space,
        settings: Settings,
        observer: Observer,
        build_strategy: BuildStrategy | None = None,
    ) -> None:
        """`build_strategy` stands in for the strategy that the settings name."""
        self.session = session
        self.settings = settings
        self.trials = session.archive.trials(session.run.id)
        self.goal = _cost_goal(session, settings)
        self.reserves = Reserves(session, self.trials, bool(self.goal), lambda: self.lookahead.slack_calls)
        self.training_log = TrainingLog(session.train, self.trials)
        self._agenda = Agenda(session.archive, session.run.id)
        self.races = Races(session, self.trials, self.reserves, settings, self.training_log, self.goal, self._agenda)
        self._histories = Histories(session, self.trials, self.reserves, self.races, self.goal)
        self._pipeline = Pipeline(session, self.trials, self.races, self._agenda, self._histories, self.reserves, space)
        self._samples = Samples(session, self.trials, self.reserves, self.races, for_cost=bool(self.goal))
        self._training = TrainingEvaluator(
            TaskInfo.of(session.task),
            session.train,
            session.validation,
            session.dispatcher,
            self.training_log,
            session.roles,
            session.aggregates["validation"].f1,
        )
        self.meta = MetaAgent(
            session.meta, space, self._training, session.gateway, session.roles, settings.ceilings, session.budget.total
        )
        self._space = space
        self._observer = observer
        self._proposer = Proposer(session, settings, self.meta, self.training_log, build_strategy)
        self._budget = session.budget

    @property
    def leader(self) -> Trial:
        return store.leader(self.trials)

    @property
    def history(self) -> History:
        return self._histories.now()

    @property
    def lookahead(self) -> Lookahead:
        return lookahead_of(self.settings, self.session.run.affordable_episodes or 0)

    def explore(self, stop: StopReason | None = None) -> None:
        """Search until something ends it, and confirm the winner. A resumed run goes on where it stopped.

        With a reason to `stop`, nothing new is tried, but the baseline is measured. Unfinished races are cut.
        """
        state = self.session.state
        with self._stopping_together():
            if state.is_searching:
                try:
                    self._measure_baseline()
                    with self._repeatable_spend():
                        reason = stop or self._try_designs()
                except LimitReached as reached:
                    reason = StopReason.at(reached.limit)
                    self._record_last_proposals()
                state.stop_search(reason)
            if not stop:
                with contextlib.suppress(LimitReached):
                    self.finish_races()
            self._pipeline.take_batches()
        self._agenda.clear()
        if challengers := self.races.challengers:
            self.races.end(challengers, unfinished=True)
        state.save()
        if not state.test_is_unsealed:  # once the test is unsealed, the winner stays
            self.confirm_winner()

    def extend(self) -> None:
        """Take up the search again under raised limits, with the larger samples that they pay for."""
        self.session.state.restart_search()
        if self.session.run.validation_rows is not None:
            self._samples.store_sizes()
        last = self.trials[1:][-self.lookahead.designs :]
        for trial in (trial for trial in last if trial.status == "cut"):
            trial.status = "racing"
            self._agenda.save(trial)

    def finish_races(self) -> None:
        """Run the races that are under way to their ends."""
        self._keep_reserves()
        with self._stopping_together():
            self._pipeline.resume_batches()
            while self.races.challengers:
                if not self._advance_a_race():
                    self._take_next()

    def confirm_winner(self) -> None:
        """Settle the winner on more rows, and store every design's latest score."""
        if self.session.run.validation_rows is not None:
            self._observer.working("Confirming the finalists")
            leader = self.leader
            finals = Finals(self.session, self.trials, self.reserves, self.races, self.training_log)
            finalists = finals.run(self.lookahead, confirms=self.settings.racing and not self.goal)
            self.races.rescore()
            if finalists or self.leader is not leader:
                self._observer.confirmed([leader, *finalists], self.leader)
        self.session.archive.save(*self.trials)
        self.session.state.save()

    def add_design(self, proposal: Proposal) -> None:
        """Store a proposal from outside, and race its design against the leader."""
        self.record(learning.trained(proposal, self.history, self._training))
        self.finish_races()

    def propose(self) -> StopReason | None:
        """Record one more design or set one under way, or say why there is none."""
        if self._is_at_start:
            history = self.history
            if given := self._given_design(history):
                self.record(admission.checked(given, self.meta, history) if given.operator == "archive" else given)
                return None
            self.choose_races()
        try:
            if self.lookahead.runs_ahead:
                has_idea = self._pipeline.start_proposal(self._proposer, self.lookahead, self._is_stalling)
            else:
                has_idea = self._propose_in_turn()
        except Exhausted as reason:
            return StopReason(StopCause.EXHAUSTED, str(reason))
        return None if has_idea else stopping.SPACE_EXHAUSTED

    def start_proposal(self) -> Proposal | None:
        """The user's own design, unless it has been recorded."""
        design = Design(self.settings.start) if self.settings.start else None
        if design is None or any(trial.design_id == design.id for trial in self.trials):
            return None
        return Proposal(design, "start", (str(self.trials[0].design_id),), "your own design")

    def choose_races(self) -> None:
        """Once the designs that were given have raced, pair the later races if the leader is mostly right."""
        if self._is_at_start and not self.session.run.paired:
            self.finish_races()
            self.races.pair_if_strong()

    def record(self, proposal: Proposal) -> None:
        """Store a proposal as the run's next trial."""
        trial = proposal.as_trial(self.session.run.id, step=len(self.trials))
        if design := proposal.design:
            self.session.archive.add_design(design)
            trial.design_id = design.id
            trial.source = design.source
            trial.factors = self._space.factors(design)
            trial.description = self._space.describe(trial.factors)
            trial.copied_rows = held_rows(design, self.session.train.rows)
            trial.status = "racing"
            self.races.pair(trial)
        self.training_log.credit_to(trial)
        trial.proposal_usage = asdict(self.meta.proposal_usage)
        self.meta.proposal_usage = Usage()
        self._agenda.save(trial)
        self.trials.append(trial)
        if trial.status == "rejected":
            self._save_and_report([trial])

    @property
    def _is_at_start(self) -> bool:
        """Whether the strategy has yet to be asked for a design."""
        return not self._agenda.proposals and all(trial.operator in GIVEN for trial in self.trials)

    @contextlib.contextmanager
    def _stopping_together(self) -> Iterator[None]:
        """A pause or a fault stops all that is under way. Calls in flight end first, since they are paid for."""
        try:
            yield
        except (LimitReached, KeyboardInterrupt):
            raise
        except BaseException as error:
            if not self._pipeline.is_empty:
                self._budget.pause(error if isinstance(error, Paused) else Paused("the search met an error"))
                self._pipeline.wait()
            raise

    def _repeatable_spend(self) -> contextlib.AbstractContextManager[None]:
        """A run that --max-designs ends must repeat, so its races may not read a bill that has calls in flight."""
        if self.settings.limits.designs and self.lookahead.runs_ahead:
            return self.reserves.going_by(self._histories.recorded_usage)
        return contextlib.nullcontext()

    def _try_designs(self) -> StopReason:
        """Keep as many designs under way as there is room for, until there is a reason to stop.

        Each pass takes one step, which follows from the trials and the agenda alone.
        """
        pipeline = self._pipeline
        self._keep_reserves()
        pipeline.resume_batches()
        pipeline.resume_proposals(self._proposer)
        pace = SearchPace(self._budget, self._ended_designs)
        while True:
            self._keep_reserves()
            if self._advance_a_race():
                continue
            if pipeline.is_empty or (not self._is_at_start and pipeline.has_room(self.lookahead)):
                reason = self._reason_to_stop() or self.propose()
                if not reason:
                    continue
                if pipeline.is_empty:
                    return reason
            if not pipeline.fill_idle_slots(self.lookahead):
                self._report_time_left(pace)
                self._take_next()

    def _report_time_left(self, pace: SearchPace) -> None:
        tested = {trial.step: trial for trial in tested_trials(self.trials, self.leader)}.values()
        rows = 0 if self.settings.hold else self.reserves.planned_test(self.leader).rows
        verdict_seconds = rows * sum(trial.latency for trial in tested) / self.session.gateway.level
        if (seconds := pace.most_seconds_left(self._ended_designs, verdict_seconds)) is not None:
            self._observer.time_left(seconds)

    @property
    def _ended_designs(self) -> int:
        return self._histories.designs - len(self.races.challengers)

    def _propose_in_turn(self) -> bool:
        history = self.history
        self._observer.working("Proposing a design")
        planned = self._proposer.plan(history)
        if planned:
            self.record(self._proposer.carry_out(planned, history))
        return planned is not None

    def _advance_a_race(self) -> bool:
        """Start the next batch of a challenger that waits for one, or end its race. False if none waits."""
        challenger = self._pipeline.waiting_challenger
        if challenger is None:
            return False
        if batch := self.races.next_batch(challenger):
            self._pipeline.start_batch(challenger, batch, self.lookahead)
        else:
            self.races.end([challenger])
            self._save_and_report([challenger])
        return True

    def _take_next(self) -> None:
        self._observer.working(self._pipeline.activity)
        taken = self._pipeline.take_next(lambda: self._is_stalling)
        if isinstance(taken, PendingProposal):
            self._record_pending(taken)
        elif taken:
            self._cut(taken)

    def _record_pending(self, pending: PendingProposal) -> None:
        proposal = pending.result.result()
        history = self.history
        strategy = pending.proposer.strategy
        if pending.is_written and isinstance(strategy, Planner):
            proposal = strategy.caught_up(proposal, pending.history, history)
        self.training_log.take_over(pending.proposer.log)
        self.meta.proposal_usage = pending.proposer.meta.proposal_usage
        self.record(admission.unless_repeated(proposal, history))

    def _record_last_proposals(self) -> None:
        """Those that were under way when a limit was reached have been paid for, so their designs are kept."""
        for pending in self._pipeline.take_proposals():
            with contextlib.suppress(LimitReached):
                self._record_pending(pending)

    def _cut(self, cut_short: CutShort) -> None:
        challenger, reached = cut_short
        if challenger is None:
            raise reached
        self.races.end([challenger], unfinished=True)
        self._save_and_report([challenger])
        # If under a third is spent, only this design is skipped. Two such designs in a row end the search.
        much_left = reached.limit is not Limit.TIME and self._budget.share_of(self._budget.spent) <= 1 / 3
        if not much_left or self.trials[challenger.step - 1].status == "cut":
            raise reached

    def _given_design(self, history: History) -> Proposal | None:
        """The user's own design, and then earlier runs' winners, are tried before the strategy is asked."""
        if start := self.start_proposal():
            return start
        has_room = history.used <= MAX_WARMUP_SHARE or len(self.trials) == 1
        for run, source in self.settings.imported if has_room else ():
            if Design(source).id not in history.seen:
                return Proposal(Design(source), "archive", (str(self.trials[0].design_id),), f"the winner of {run}")
        return None

    def _keep_reserves(self) -> None:
        if self.settings.racing and self.session.state.is_searching:
            self.reserves.keep_for_finals_and_verdict(self.leader)
        else:
            self.reserves.keep_for_verdict(self.leader)
        self._budget.check()

    def _measure_baseline(self) -> None:
        """Score the baseline on a few rows, and size the samples by what that took."""
        if self.session.run.validation_rows is not None:
            return
        if not self.trials:
            self.record(Proposal(self._space.baseline, "baseline", rationale=baseline_name(self.session.run.task)))
        baseline = self.trials[0]
        self._observer.working("Measuring the baseline")
        self.reserves.keep_half()
        baseline.status = "led"
        self.session.archive.save(baseline)
        self._samples.measure_first_rows(baseline)
        if self.goal:
            self._measure_incumbent()
        else:
            self._work_out_solutions()
        self._samples.store_sizes()
        test = self.reserves.planned_test(self.leader)
        self._observer.samples_sized(self.session.run.validation_rows or 0, test.rows, test.usage)
        self.races.rescore()
        self._save_and_report(list(self.trials))

    def _measure_incumbent(self) -> None:
        """Under a goal of cost, every design is compared with it on the whole validation sample."""
        if start := self.start_proposal():
            self.record(start)
        self.races.pair_with_incumbent()
        self._observer.working(f"Measuring {self.leader.rationale}")
        self._samples.measure_first_rows(self.leader)
        episodes = self.session.validation_episodes(self.leader)
        if self.leader.step and all(episode.failed for episode in episodes):
            raise InputError(
                f"The --start design fails on every row, so there is no score to keep: {episodes[0].error}\n"
                "Mend it, and start a new search."
            )
        self._samples.measure_whole_sample(self.leader)

    def _work_out_solutions(self) -> None:
        if solutions.needs_solutions(self.session, self._space) and (self.settings.hold or not self._reason_to_stop()):
            self._observer.working("Working out solutions for training rows")
            usage = self.reserves.episode_usage(self.trials[0])
            if found := solutions.generate_solutions(self.session, self._space, usage):
                self.session.dispatcher.add_solutions(found)
                self._observer.notice(f"The model's own working is kept for {len(found)} rows that it got right.")

    def _save_and_report(self, ended: list[Trial]) -> None:
        """Store the trials whose races have ended, and tell the observer of them."""
        if not ended:
            return
        spent = self._budget.spent
        for trial in ended:
            trial.so_far = {"usd": spent.usd, "tokens": spent.tokens, "best": self.leader.score or 0}
        self._agenda.save(*ended)
        self.session.state.save()
        for trial in ended:
            if trial.rows or trial.status == "rejected":
                self._observer.trial_ended(trial, self.leader, self._score_to_beat(trial))

    def _score_to_beat(self, trial: Trial) -> float | None:
        if trial.step == 0 or not trial.rows:
            return None
        rival = self.races.standings().leader(besides=trial.step)
        return None if rival is None else self.trials[rival].score

    def _reason_to_stop(self) -> StopReason | None:
        if reason := stopping.no_usable_proposals(self.trials, self.lookahead.authors):
            return reason
        limits = self._budget.limits
        if limits.designs:
            designs = self._histories.designs + self._pipeline.proposals
            return StopReason.at(Limit.DESIGNS) if designs >= limits.designs else None
        episodes_are_unlimited = self.session.roles.free and not (limits.seconds or limits.tokens)
        if episodes_are_unlimited and stopping.meta_model_is_idle(self.trials):
            return stopping.IDLE
        if self.goal:
            return stopping.no_saving_expected(self.trials)
        return None if self._pipeline.being_written else self._no_gain_expected()

    @property
    def _is_stalling(self) -> bool:
        """Whether the search will stop unless a design that is being written brings a gain."""
        return not self._budget.limits.designs and bool(self._no_gain_expected(self._pipeline.being_written))

    def _no_gain_expected(self, being_written: int = 0) -> StopReason | None:
        self.races.rescore()
        episodes = self.session.validation_episodes(self.leader)
        return stopping.no_gain_expected(self.trials, episodes, being_written, self.lookahead)


def _cost_goal(session: Session, settings: Settings) -> CostGoal | None:
    if settings.allowed_loss is None:
        return None
    return CostGoal(settings.allowed_loss, test_rows=min(len(session.test.rows), sizing.MAX_COST_TEST_ROWS))
