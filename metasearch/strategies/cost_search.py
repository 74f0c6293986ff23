"""The default strategy under `--goal cost`. It chooses models first, and then makes the edit that should save most."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from random import Random
from typing import NamedTuple

from metasearch.design import Design
from metasearch.errors import Limit, LimitReached
from metasearch.space.prompt import all_prompts
from metasearch.store import Trial
from metasearch.store.tables import LIMIT, was_skipped
from metasearch.strategies import authors, model_choice, operators, step_edits
from metasearch.strategies.history import SURVEY, Exhausted, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.model_choice import ModelChoice
from metasearch.strategies.saving_model import SavingModel
from metasearch.strategies.tree import build_tree, frontier

CHEAP_MODEL = "alone"  # the operator that races one cheap model alone, so that later steps can mend it
PARENTS = 3
MAX_SURVEYS = 3
MIN_SAVING = 0.01  # of the incumbent's cost. The search ends once no step is expected to save this much.
# What is left of an operator's expected saving for each of its steps since it last took the lead.
PATIENCE = 0.6
OTHERS_PATIENCE = 0.9  # for another operator's design that did not take the lead either
UNUSABLE_PATIENCE = 0.15  # if the step yielded no design that ran
CODE_SHARE = 0.5  # new code is expected to mend this share of what a new prompt would


class Move(NamedTuple):
    operator: str
    saving: float  # expected, as a share of the incumbent's cost
    make: Callable[[], Proposal | None]


def parents(history: History, model: SavingModel) -> list[Trial]:
    """The designs worth editing: those that the tree leads to, and the leader."""
    found = [*islice(frontier(build_tree(history.scored, model.estimates)), PARENTS), history.leader]
    return list({trial.step: trial for trial in found if trial.rows}.values())


class CostSearch:
    def __init__(self, meta: MetaAgent, history: History, rng: Random) -> None:
        self._meta = meta
        self._history = history
        self._rng = rng
        self._model = SavingModel(meta, history)

    def ask(self) -> Proposal:
        for trial in (self._history.start, self._history.leader):
            choice = ModelChoice(self._meta, trial, self._history)
            if self._is_due(choice) and model_choice.has_choices(self._meta, trial):
                return choice.propose()
        moves = list(self._cheap_models())
        for parent in parents(self._history, self._model):
            moves += [*self._written_edits(parent), *self._code_edits(parent), *self._step_choices(parent)]
        moves = [move._replace(saving=move.saving * self._patience(move.operator)) for move in moves]
        for move in sorted(moves, key=lambda move: -move.saving):
            if move.saving >= MIN_SAVING and (proposal := move.make()):
                return proposal
        if limit := self._history.trials[-1].notes.get(LIMIT):
            raise LimitReached(Limit(limit))
        raise Exhausted("no further design is expected to save more")

    def _is_due(self, choice: ModelChoice) -> bool:
        """A leader with a new prompt or new code has its models chosen again, but only so often."""
        surveys = {each.notes[SURVEY]["id"] for each in model_choice.surveyed(self._history)}
        return choice.may_have_more and (choice.is_surveyed or len(surveys) < MAX_SURVEYS)

    def _cheap_models(self) -> Iterator[Move]:
        """A cheap model that is not good enough races all the same, if mending its failures might make it so."""
        choice = ModelChoice(self._meta, self._history.start, self._history)
        patience = max(map(self._patience, ("rewrite", "swap")))
        for screened, proposal in choice.singles() if choice.is_surveyed else ():
            saving = self._model.of_mending_model(screened.tally)
            yield Move(CHEAP_MODEL, saving * patience, partial(replace, proposal, operator=CHEAP_MODEL))

    def _written_edits(self, parent: Trial) -> Iterator[Move]:
        mending = self._model.of_mending(parent)
        savings = {
            "guidance": CODE_SHARE * mending,
            "rewrite": mending,
            "meta": max(CODE_SHARE * mending, self._model.of_simplifying(parent)),
        }
        allowed = authors.operators(self._meta, parent, self._history)
        prompt = all_prompts(Design(parent.source), self._history.instructions)
        if "rewrite" in allowed and len(prompt) >= authors.SHORTENABLE_CHARACTERS:
            allowed.append(authors.SHORTEN)
            savings[authors.SHORTEN] = self._model.of_shortening(parent)
        for operator in allowed:
            make = partial(authors.propose, operator, self._meta, parent, self._history, self._rng)
            yield Move(operator, savings[operator], make)

    def _code_edits(self, parent: Trial) -> Iterator[Move]:
        space = self._meta.space
        edits = [edit for name in operators.OPERATORS for edit in operators.edits(name, space, parent, self._history)]
        for edit, saving in zip(edits, self._model.of_children([edit.child for edit in edits]), strict=True):
            yield Move(edit.operator, saving, partial(edit.proposal, self._history))

    def _step_choices(self, parent: Trial) -> Iterator[Move]:
        """Only the leader's steps are made cheaper, so each saving adds to those before it."""
        choices = step_edits.step_choices(self._meta, parent, self._history) if parent is self._history.leader else []
        share = parent.cost / (self._history.start.cost or 1)
        for choice in choices:
            yield Move(step_edits.SETTINGS, choice.saving * share, partial(step_edits.proposal_of, choice, parent))

    def _patience(self, operator: str) -> float:
        """The meta-model's operators share the blame for replies that could not be used."""
        is_written = operator in authors.FORMS
        patience = 1.0
        for trial in self._history.trials:
            is_unusable = trial.status in ("rejected", "failed") and not was_skipped(trial.notes)
            if trial.operator == operator and trial.status == "led":
                patience = 1.0
            elif is_written and is_unusable and trial.operator in authors.FORMS:
                patience *= UNUSABLE_PATIENCE if authors.has_only_failed(self._history) else PATIENCE
            elif trial.operator == operator:
                patience *= PATIENCE
            elif trial.rows and trial.step > self._history.leader.step:
                patience *= OTHERS_PATIENCE
        return patience
