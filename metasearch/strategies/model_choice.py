"""The operator that chooses a design's models: survey them, screen plans from their replies, and propose the best."""

import math
from dataclasses import asdict
from functools import partial
from itertools import islice, takewhile

from metasearch.design import Design
from metasearch.evaluation.goal import CostGoal
from metasearch.evaluation.pareto import Ceilings
from metasearch.runtime.model_plan import Choice
from metasearch.space.model_plans import alone, in_words, with_plan
from metasearch.space.space import MODELS
from metasearch.store import Trial
from metasearch.strategies.history import SCREENED, SURVEY, UNTRAINED, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.screening import Merit, Replies, Screen, Screened
from metasearch.strategies.survey import Extent, Survey, SurveyReplies

OPERATOR = MODELS
# The share of what the search has left, that a survey may spend.
FIRST_COST_SHARE = 0.9
SURVEY_SHARE = 0.5
PLANS_PER_SURVEY = 3
FEWEST_ROWS = 20
MARGIN = 0.02  # the share by which a plan for cost must be worth more than the leader
# A plan for quality must promise this gain, after it has given up so much for each doubling of cost and each further
# stage. There are far more cascades than votes, so the best of them owes more to luck.
MIN_GAIN = 0.005
QUALITY_PRIOR_ROWS = 12  # a plan that costs more is less surely worse than its reference
DOUBLING_PRICE = 0.002
STAGE_PRICE = 0.03
OPTIMISM = 1.5  # a survey goes on while some plan would do with so many standard deviations in its favour


def has_choices(meta: MetaAgent, trial: Trial) -> bool:
    """Whether the run offers another model, or one whose effort may matter."""
    executor = meta.roles.executor
    if meta.roles.others or executor.usually_thinks or executor.config.thinking_tokens:
        return True
    episodes = meta.evaluator.figures([(Design(trial.source), row) for row in trial.positions[:3]], validation=True)
    return any(call.reasoning_tokens for episode in episodes for call in episode.calls)


def surveyed(history: History) -> list[Trial]:
    """The operator's steps under the present limits. Once those are raised, a larger survey can be made."""
    return [trial for trial in history.by(OPERATOR) if tuple(trial.notes[SURVEY]["limits"]) == history.limits]


class ModelChoice:
    def __init__(self, meta: MetaAgent, parent: Trial, history: History) -> None:
        """Plans are made for the parent's prompt, modules and code."""
        self._meta = meta
        self._parent = parent
        self._history = history
        self._design = meta.space.on_one_model(Design(parent.source))
        self._trials = [trial for trial in surveyed(history) if trial.notes[SURVEY]["id"] == self._design.id]
        self._reference = history.start if history.goal else parent
        if self._trials:
            self._reference = history.trials[self._trials[0].notes[SURVEY]["reference"]]
        self._survey = Survey(meta, self._design, self._reference)
        self._merit = partial(_merit, goal=history.goal, ceilings=meta.ceilings)
        self._to_beat = max(history.worths.values(), default=0) * (1 + MARGIN) if history.goal else MIN_GAIN
        self._screens: dict[int, Screen] = {}  # by their first row

    @property
    def is_surveyed(self) -> bool:
        return bool(self._trials)

    @property
    def may_have_more(self) -> bool:
        """Whether it has yet to survey, or to run out of plans."""
        return len(self._trials) < PLANS_PER_SURVEY and not any(trial.declined for trial in self._trials)

    def propose(self) -> Proposal:
        """The best untried plan that should take the lead. If there is none, the proposal says so."""
        extent = self._extent()
        plans = self._plans(self._screen(extent, first_row=0), self._merit)
        if extent.rows < min(FEWEST_ROWS, self._history.validation_rows):
            return self._declined("the limits leave too few rows to compare the models on", extent)
        for screened in takewhile(lambda each: self._merit(each) > self._to_beat, plans):
            if self._is_new(screened):
                return self._proposal(screened, extent)
        none = "no untried" if self.is_surveyed else "no"
        source = f"going by the models' replies to {extent.rows:,} rows"
        return self._declined(f"{source}, {none} model or mix of models should take the lead", extent)

    def singles(self) -> list[tuple[Screened, Proposal]]:
        """The untried designs with one model each, from a survey that has been made."""
        extent = self._extent()
        singles = filter(self._is_new, self._screen(extent, first_row=0).singles())
        return [(screened, self._proposal(screened, extent)) for screened in singles]

    def _plans(self, screen: Screen, merit: Merit) -> list[Screened]:
        if self._meta.space.takes_one_model:
            return sorted(screen.singles(), key=merit, reverse=True)
        return screen.plans(merit)

    def _has_hope(self, replies: SurveyReplies) -> bool:
        hope = partial(self._merit, optimism=OPTIMISM)
        others = (each for each in self._plans(self._screen_of(replies, 0), hope) if each.plan != alone(Choice()))
        return any(hope(each) > self._to_beat for each in islice(others, 1))

    def _declined(self, why: str, extent: Extent) -> Proposal:
        return Proposal(None, OPERATOR, (str(self._parent.design_id),), why, notes=self._notes(extent), declined=True)

    def _is_new(self, screened: Screened) -> bool:
        return with_plan(self._design, screened.plan).id not in self._history.seen

    def _extent(self) -> Extent:
        if self._trials:
            stored = self._trials[0].notes[SURVEY]
            choices = tuple(Choice(**choice) for choice in stored["choices"])
            return Extent(choices, stored["validation_rows"], stored["training_rows"])
        is_first = self._history.goal and not surveyed(self._history)
        return self._survey.run(self._history, FIRST_COST_SHARE if is_first else SURVEY_SHARE, self._has_hope)

    def _screen(self, extent: Extent, first_row: int) -> Screen:
        if first_row not in self._screens:
            self._screens[first_row] = self._screen_of(self._survey.read(extent), first_row)
        return self._screens[first_row]

    def _screen_of(self, replies: SurveyReplies, first_row: int) -> Screen:
        models = {choice: Replies.of(episodes[first_row:]) for choice, episodes in replies.choices.items()}
        return Screen(models, Replies.of(replies.reference[first_row:]), self._meta.evaluator.f1)

    def _proposal(self, screened: Screened, extent: Extent) -> Proposal:
        design = with_plan(self._design, screened.plan)
        tally = screened.tally
        rationale = (
            f"{in_words(screened.plan, self._meta.space.models)}. Worked out from the models' replies to {tally.rows} "
            f"rows: {100 * tally.differences / tally.rows:+z.1f} points against {self._reference.description}, "
            f"at {tally.cost_share:.0%} of its cost"
        )
        notes = self._notes(extent)
        forecast = screened.belief if self._history.goal else tally.shrunk(QUALITY_PRIOR_ROWS)
        doubt = None
        has_seen_rows = any(trial.shown or UNTRAINED in trial.notes for trial in self._history.line(self._parent))
        if extent.training_rows and not has_seen_rows:  # a race counts the validation rows itself
            on_training = self._screen(extent, first_row=extent.validation_rows).outcome(screened.plan).tally
            if self._history.goal:
                notes[SCREENED] = list(on_training)
            else:
                forecast = on_training.shrunk(QUALITY_PRIOR_ROWS)
                doubt = forecast.deviation
        predicted = min(max((self._reference.score or 0) + forecast.mean, 0), 1)
        return Proposal(design, OPERATOR, (str(self._parent.design_id),), rationale, predicted, doubt, notes)

    def _notes(self, extent: Extent) -> dict[str, object]:
        about = {"id": self._design.id, "reference": self._reference.step, "limits": self._history.limits}
        return {SURVEY: about | asdict(extent)}


def _merit(screened: Screened, goal: CostGoal | None, ceilings: Ceilings, optimism: float = 0) -> float:
    tally = screened.tally
    if ceilings.excess(tally.cost / tally.rows, screened.latency) > 1:
        return -math.inf
    gain = screened.belief if goal else tally.shrunk(QUALITY_PRIOR_ROWS)
    if optimism:
        gain = tally.hoped_for(optimism)
    if goal:
        return goal.worth(gain, tally.cost_share, screened.models)
    doublings = math.log2(max(tally.cost_share, 1 / 4))
    return gain.mean - DOUBLING_PRICE * doublings - STAGE_PRICE * (len(screened.plan) - 1)
