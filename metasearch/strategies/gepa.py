"""GEPA (arXiv 2507.19457). docs/strategies.md lists the differences."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, zip_longest
from random import Random
from statistics import fmean

from metasearch.design import Design, DesignError
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.space.prompt import prompt_of, with_prompt
from metasearch.store import Episode, Trial
from metasearch.strategies import instructions, tuning
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import Declined, MetaAgent

MINIBATCH = 3
MERGES = 5
MERGE_ROWS = 5
PROMPT = "prompt"  # the name of the rewritten prompt among a design's texts
REQUEST = """\
Write a better instruction for this step. Use what the examples and their outcomes teach: rules, facts of the domain, \
mistakes to avoid. It must hold for other inputs too."""
ADVICE_REQUEST = """\
Write better advice for this step. Use what the examples and their outcomes teach: rules, facts of the domain, \
mistakes to avoid. It must hold for other inputs too. Reply with the advice alone."""

Scores = Mapping[int, Mapping[int, float]]  # by a candidate's step, then by validation row


def front_weights(scores: Scores) -> dict[int, int]:
    """For each candidate, the number of rows on which it is among the best. Dominated candidates are removed."""
    rows = sorted({row for row_scores in scores.values() for row in row_scores})
    fronts = []
    for row in rows:
        answered = {step: row_scores[row] for step, row_scores in scores.items() if row in row_scores}
        best = max(answered.values())
        fronts.append({step for step, score in answered.items() if score == best})
    for step in sorted(scores, key=lambda step: fmean(scores[step].values())):
        is_dominated = all(len(front) > 1 for front in fronts if step in front)
        if is_dominated:
            fronts = [front - {step} for front in fronts]
    counts = Counter(step for front in fronts for step in front)
    return dict(sorted(counts.items()))


def merged(better: Mapping[str, str], other: Mapping[str, str], ancestor: Mapping[str, str]) -> dict[str, str] | None:
    """Each text as the parent that changed it has it, or as the better parent does if both changed it.

    Returns None unless some text was changed by one parent alone.
    """
    names = {*better, *other}
    changed_by_better = {name for name in names if better.get(name, "") != ancestor.get(name, "")}
    changed_by_other = {name for name in names if other.get(name, "") != ancestor.get(name, "")}
    if changed_by_better == changed_by_other:
        return None
    return {name: better.get(name, "") if name in changed_by_better else other.get(name, "") for name in names}


class Gepa:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._evaluator = meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := tuning.seed(self._space, history, self._evaluator.task):
            return proposal
        root = tuning.program(history)
        descendants = [trial for trial in history.by("reflect", "merge") if trial.status != "over"]
        pool = [trial for trial in (root, *descendants) if trial.rows]
        scores = {trial.step: self._evaluator.validation_record(trial).scores for trial in pool}
        weights = front_weights(scores) or {root.step: 1}
        front = [history.trials[step] for step in weights]
        if history.trials[-1].operator == "reflect" and len(history.by("merge")) < MERGES:
            merge = next(self._merges(front, history), None)
            if merge:
                child, better, other = merge
                test = partial(self._tested, child, better, other, scores, rng)
                proposal = self._meta.attempt(test, "merge", history, better, other)
                return replace(proposal, notes={"merged": child.id})
        parent = rng.choices(front, list(weights.values()))[0]
        return self._meta.attempt(lambda: self._reflected(parent, history), "reflect", history, parent)

    def _reflected(self, parent: Trial, history: History) -> tuple[Design, str]:
        """Rewrite one function's instruction from a fresh minibatch. The functions take turns."""
        design = Design(parent.source)
        reflections = history.by("reflect")
        first_row = MINIBATCH * len(reflections)
        rows = range(first_row, first_row + MINIBATCH)
        before = self._evaluator.on_training([(design, row) for row in rows])
        if all(episode.score == 1 for episode in before):
            raise Declined("the parent was right on the whole minibatch")
        sites = tuning.sites(before, self._evaluator.validation_record(parent).sites)
        siblings = [trial for trial in reflections if trial.parents == [parent.design_id]]
        turn = len(_lineage(parent, history)) + len(siblings)
        site = sites[turn % len(sites)]
        quoted = [episode for episode in before if episode.status != "refused"]
        evidence = {"The step on some examples": "\n\n".join(self._example_text(episode, site) for episode in quoted)}
        if self._meta.endpoint.embedded:
            child, rationale = self._with_new_advice(design, site, evidence, history)
        else:
            task_instructions = self._evaluator.task.instructions
            episodes = self._evaluator.known_episodes(parent.design_id)
            instruction = instructions.current(design, site, sites, episodes, task_instructions)
            rationale, text = instructions.rewritten(self._meta, instruction, evidence, REQUEST, history)
            child = instructions.replaced(design, site, text, instruction.is_prompt, task_instructions)
        self._meta.checked(child)
        after = self._evaluator.on_training([(child, row) for row in rows])
        old = tuning.total(before)
        new = tuning.total(after)
        if new <= old:
            raise Declined(f"the new text for {site} scored {new:g} on the minibatch, and the parent {old:g}")
        return child, f"{site}: {rationale or 'a new instruction'}"

    def _with_new_advice(
        self, design: Design, site: str, evidence: Mapping[str, str], history: History
    ) -> tuple[Design, str]:
        """The embedded model cannot write a whole instruction, so its sentence or two follow the one that there is."""
        texts = {
            "Task": clipped(self._evaluator.task.instructions, 2000),
            f"The advice that the step `{site}` has now": tuning.advice_of(design).get(site) or "None.",
            **evidence,
            "Your turn": ADVICE_REQUEST,
        }
        advice = self._meta.write(texts, history)
        return tuning.advised(design, {site: advice}), advice

    def _example_text(self, episode: Episode, site: str) -> str:
        outcome = tuning.outcome_text(episode, self._evaluator.task)
        calls = tuning.calls(episode, site)
        return f"{tuning.call_text(calls[-1])}\n{outcome}" if calls else outcome

    def _merges(self, front: list[Trial], history: History) -> Iterator[tuple[Design, Trial, Trial]]:
        """Each untried merge of two designs with a common ancestor, as the child, the better parent and the other."""
        tried = history.seen | {trial.notes.get("merged") for trial in history.by("merge")}
        best_first = sorted(front, key=lambda trial: -(trial.score or 0))
        for better, other in combinations(best_first, 2):
            better_lineage = _lineage(better, history)
            other_lineage = _lineage(other, history)
            if better.step in other_lineage or other.step in better_lineage:
                continue
            for step in sorted(better_lineage & other_lineage, reverse=True):
                ancestor = history.trials[step]
                texts = merged(_texts(better), _texts(other), _texts(ancestor))
                if not texts:
                    continue
                try:
                    child = _with_texts(Design(better.source), texts, self._evaluator.task.instructions)
                except DesignError:  # the two parents' texts are too long for one design
                    continue
                if child.id not in tried and (ancestor.score or 0) <= (other.score or 0):
                    yield child, better, other

    def _tested(self, child: Design, better: Trial, other: Trial, scores: Scores, rng: Random) -> tuple[Design, str]:
        """A merge must do as well as both of its parents on a few validation rows."""
        better_scores = scores[better.step]
        other_scores = scores[other.step]
        rows = _merge_rows(better_scores, other_scores, rng)
        best = max(sum(better_scores[row] for row in rows), sum(other_scores[row] for row in rows))
        score = sum(self._evaluator.validation_scores(child, rows))
        if score < best - 1e-9:
            raise Declined(f"the merge scored {score:g} on {len(rows)} rows, and the better parent {best:g}")
        return child, "each step's changed instruction, from two lines"


def _lineage(trial: Trial, history: History) -> set[int]:
    """The steps of the trial's ancestors, back to the program that is tuned."""
    root = tuning.program(history)
    ancestor_ids = set(trial.parents)
    steps = set()
    for earlier in reversed(history.trials[root.step : trial.step]):
        if earlier.design_id in ancestor_ids:
            steps.add(earlier.step)
            ancestor_ids |= set(earlier.parents)
    return steps


def _texts(trial: Trial) -> dict[str, str]:
    """What a merge chooses among: the rewritten prompt, and each "FUNCTION instruction" and "FUNCTION advice"."""
    design = Design(trial.source)
    texts = {PROMPT: prompt_of(design, "")}
    for site, settings in tuning.tuning_of(design).items():
        texts |= {f"{site} {kind}": str(settings[kind]) for kind in ("instruction", "advice") if kind in settings}
    return texts


def _with_texts(design: Design, texts: Mapping[str, str], task_instructions: str) -> Design:
    for name, text in texts.items():
        if name != PROMPT:
            site, _, kind = name.partition(" ")
            design = tuning.tuned(design, {site: {kind: text}})
        elif text != prompt_of(design, ""):
            design = with_prompt(design, text, task_instructions)
    return design


def _merge_rows(first: Mapping[int, float], second: Mapping[int, float], rng: Random) -> list[int]:
    """Rows that both parents have answered, taken in turn from the first's wins, the second's wins and their ties."""
    shared = sorted(first.keys() & second.keys())
    shuffled = rng.sample(shared, len(shared))
    wins = [row for row in shuffled if first[row] > second[row]]
    losses = [row for row in shuffled if first[row] < second[row]]
    ties = [row for row in shuffled if first[row] == second[row]]
    in_turn = chain.from_iterable(zip_longest(wins, losses, ties))
    return [row for row in in_turn if row is not None][:MERGE_ROWS]
