"""GEPA (arXiv 2507.19457). docs/strategies.md lists the differences."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, product
from random import Random
from statistics import fmean

from metasearch.design import Design
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import tuning
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import Declined, MetaAgent

MINIBATCH = 3
MERGES, MERGE_ROWS = 5, 5
REQUEST = """\
Write better advice for this step. Use what the examples and their outcomes teach: rules, facts of the domain, \
mistakes to avoid. It must hold for other inputs too. Reply with the advice alone."""

Scores = Mapping[int, Mapping[int, float]]  # by a candidate's step, then by validation row


def front_weights(scores: Scores) -> dict[int, int]:
    """The rows on which each candidate is among the best, once those that others cover have been removed."""
    fronts = []
    for row in sorted({row for own in scores.values() for row in own}):
        met = {step: own[row] for step, own in scores.items() if row in own}
        fronts.append({step for step, score in met.items() if score == max(met.values())})
    for step in sorted(scores, key=lambda step: fmean(scores[step].values())):
        if all(len(front) > 1 for front in fronts if step in front):
            fronts = [front - {step} for front in fronts]
    return dict(sorted(Counter(step for front in fronts for step in front).items()))


def merged(better: Mapping[str, str], other: Mapping[str, str], ancestor: Mapping[str, str]) -> dict[str, str] | None:
    """Each function's changed advice, the better parent's if both changed it. None unless some changed in one alone."""
    texts = {site: [each.get(site, "") for each in (better, other, ancestor)] for site in {*better, *other}}
    if not any((first == old) != (second == old) for first, second, old in texts.values()):
        return None
    return {site: second if first == old else first for site, (first, second, old) in texts.items()}


class Gepa:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._meta, self._evaluator = space, meta, meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := tuning.seed(self._space, history, self._evaluator.task.metric):
            return proposal
        root = tuning.program(history)
        pool = [root, *(trial for trial in history.by("reflect", "merge") if trial.rows and trial.status != "over")]
        scores = {t.step: self._evaluator.validation_record(t).scores for t in pool if t.rows}
        weights = front_weights(scores) or {root.step: 1}
        if history.trials[-1].operator == "reflect" and len(history.by("merge")) < MERGES:
            for pair, child in self._merges([history.trials[step] for step in weights], history):
                proposal = self._meta.attempt(lambda: self._tested(child, *pair, scores, rng), "merge", history, *pair)  # noqa: B023
                return replace(proposal, notes={"merged": child.id})
        parent = history.trials[rng.choices(list(weights), list(weights.values()))[0]]
        return self._meta.attempt(lambda: self._reflected(parent, history), "reflect", history, parent)

    def _reflected(self, parent: Trial, history: History) -> tuple[Design, str]:
        design, earlier = Design(parent.source), history.by("reflect")
        rows = range(MINIBATCH * len(earlier), MINIBATCH * (len(earlier) + 1))
        before = self._evaluator.on_training([(design, row) for row in rows])
        if all(episode.score == 1 for episode in before):
            raise Declined("the parent was right on the whole minibatch")
        sites = tuning.sites(before, self._evaluator.validation_record(parent).sites)
        turn = len(_lineage(parent, history)) + sum(trial.parents == [parent.design_id] for trial in earlier)
        site = sites[turn % len(sites)]
        shown = [
            "\n".join(
                [*map(tuning.call_text, tuning.calls(e, site)[-1:]), tuning.outcome_text(e, self._evaluator.task)]
            )
            for e in before
        ]
        texts = {
            "Task": clipped(self._evaluator.task.instructions, 2000),
            f"The advice that the step `{site}` has now": tuning.advice_of(design).get(site) or "None.",
            "The step on some examples": "\n\n".join(shown),
            "Your turn": REQUEST,
        }
        child = tuning.advised(design, {site: (advice := self._meta.write(texts, history))})
        old, new = tuning.total(before), tuning.total(self._evaluator.on_training([(child, row) for row in rows]))
        if new <= old:
            raise Declined(f"new advice for {site} scored {new:g} on the minibatch, and the parent {old:g}")
        return child, f"{site}: {advice}"

    def _merges(self, front: list[Trial], history: History) -> Iterator[tuple[tuple[Trial, Trial], Design]]:
        tried = history.seen | {trial.notes.get("merged") for trial in history.by("merge")}
        for better, other in combinations(sorted(front, key=lambda trial: -(trial.score or 0)), 2):
            first, second = _lineage(better, history), _lineage(other, history)
            if better.step in second or other.step in first:
                continue
            for ancestor in (history.trials[step] for step in sorted(first & second, reverse=True)):
                advice = merged(*(tuning.advice_of(Design(trial.source)) for trial in (better, other, ancestor)))
                child = advice and tuning.advised(Design(better.source), advice)
                if child and child.id not in tried and (ancestor.score or 0) <= (other.score or 0):
                    yield (better, other), child

    def _tested(self, child: Design, better: Trial, other: Trial, scores: Scores, rng: Random) -> tuple[Design, str]:
        """On rows taken in turn from each parent's wins and from their ties."""
        first, second = scores[better.step], scores[other.step]
        shared = rng.sample(sorted(first.keys() & second.keys()), len(first.keys() & second.keys()))
        kinds = [[row for row in shared if _sign(first[row] - second[row]) == sign] for sign in (1, -1, 0)]
        rows = [kind[n] for n, kind in product(range(MERGE_ROWS), kinds) if n < len(kind)][:MERGE_ROWS]
        best = max(sum(own[row] for row in rows) for own in (first, second))
        if (score := sum(self._evaluator.validation_scores(child, rows))) < best - 1e-9:
            raise Declined(f"the merge scored {score:g} on {len(rows)} rows, and the better parent {best:g}")
        return child, "each step's changed advice, from two lines"


def _lineage(trial: Trial, history: History) -> set[int]:
    """The steps of its ancestors, back to the program that is tuned."""
    found, wanted, root = set(), set(trial.parents), tuning.program(history).step
    for earlier in reversed(history.trials[root : trial.step]):
        if earlier.design_id in wanted:
            found.add(earlier.step)
            wanted |= set(earlier.parents)
    return found


def _sign(value: float) -> int:
    return (value > 0) - (value < 0)
