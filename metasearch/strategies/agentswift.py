"""AgentSwift (arXiv 2506.06017). docs/strategies.md lists the differences."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from random import Random

from metasearch.design import Design, DesignError, check
from metasearch.space import SLOTS, Space
from metasearch.store import Trial
from metasearch.strategies import parts, prompts
from metasearch.strategies.failure_draws import quoted_failures
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.options import Options
from metasearch.strategies.replies import read_reply
from metasearch.strategies.warmup import warm_up

ALPHA = 3.0  # the sharpness of the softmax that selects a parent
LAMBDA = 0.3  # the share of the selection that is uniform
BETA = 0.4  # the weight of uncertainty against score
CANDIDATES = 3  # for each of recombination, mutation and refinement
WARM_UP = 12
EXPERIENCE = 40  # scored designs shown to the meta-model

Candidate = tuple[Design, str]  # a design and its rationale


def selection_probabilities(
    scores: Sequence[float], uncertainties: Sequence[float], alpha: float = ALPHA, beta: float = BETA
) -> list[float]:
    """Soft mixed selection: a softmax of score and uncertainty, mixed with a uniform draw."""
    merits = [(1 - beta) * score + beta * error for score, error in zip(scores, uncertainties, strict=True)]
    weights = [math.exp(alpha * (merit - max(merits))) for merit in merits]
    return [LAMBDA / len(weights) + (1 - LAMBDA) * weight / sum(weights) for weight in weights]


def uncertainty(trial: Trial) -> float:
    """The value model's error on a design. Starting designs were not predicted, and have none."""
    return 0.0 if trial.predicted is None else abs((trial.score or 0) - trial.predicted)


def visits(scored: Sequence[Trial]) -> dict[str | None, int]:
    """Backpropagation: each scored design adds a visit to every ancestor."""
    counts = {trial.design_id: 1 for trial in scored}
    for trial in reversed(scored):
        if trial.parents and trial.parents[0] in counts:
            counts[trial.parents[0]] += counts[trial.design_id]
    return counts


class AgentSwift:
    def __init__(self, space: Space, meta: MetaAgent, options: Options) -> None:
        self._space = space
        self._meta = meta
        self._options = options

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := warm_up(self._space, history, rng, self._options.warmup_or(WARM_UP)):
            return proposal
        model = self._options.fit(self._space, history, self._meta)
        scores = [trial.score or 0 for trial in history.scored]
        uncertainties = [uncertainty(trial) for trial in history.scored]
        parent = rng.choices(history.scored, selection_probabilities(scores, uncertainties))[0]
        predicted: dict[str, float] = {}

        def expand() -> Candidate:
            child = Design(parent.source)
            rationales = []
            for operation in (self._recombine, self._mutate, self._refine):
                candidates = operation(child, parent, history, rng)
                designs = [design for design, _ in candidates]
                for design, prediction in zip(designs, model.screen(designs), strict=True):
                    predicted[design.id] = prediction.score
                if candidates:
                    child, rationale = max(candidates, key=lambda candidate: predicted[candidate[0].id])
                    rationales.append(rationale)
            return child, " ".join(rationales)

        proposal = self._meta.attempt(expand, "agentswift", history, parent)
        return replace(proposal, predicted=predicted[proposal.design.id]) if proposal.design else proposal

    def _recombine(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        """The meta-model names parts to swap in. Random ones make up the number."""
        pools = self.pools(history)
        request = (
            f"Name the {CANDIDATES} most promising swaps of one part, a line each, as `slot: name`. Write no code."
        )
        evidence = {"Parts": parts.catalogue(pools), "Experience": _experience(history)}
        reply = self._ask(child, evidence, request, history)
        possible = parts.possible_swaps(pools, parent)
        swaps = parts.named_swaps(reply, possible) + rng.sample(possible, len(possible))
        variants = islice(parts.swapped(self._space, child, pools, swaps), CANDIDATES)
        return [(design, f"Recombined: {slot} is now {name}.") for (slot, name), design in variants]

    def _mutate(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        evidence = {"Parts": parts.catalogue(self.pools(history)), "Experience": _experience(history)}
        request = "Write a new implementation of one part, unlike the existing ones. Change only {}."
        return self._rewrites(child, evidence, request, "Mutated", history, rng)

    def _refine(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        """This comes last, so its designs must be new. The earlier operations may pass through a scored one."""
        failures = quoted_failures(self._meta.evaluator, parent, history, rng)
        request = "Make one small change, to a prompt, a temperature or the control flow. Change only {}."
        candidates = self._rewrites(child, {"Failures of its parent": failures}, request, "Refined", history, rng)
        return [(design, rationale) for design, rationale in candidates if design.id not in history.seen]

    def _rewrites(
        self, child: Design, evidence: dict[str, str], request: str, verb: str, history: History, rng: Random
    ) -> list[Candidate]:
        candidates = []
        for sample, slot in enumerate(rng.sample(SLOTS, CANDIDATES)):
            turn = f"{request.format(prompts.FOCUS[slot])} {prompts.ASK_FOR_CODE}"
            reply = self._ask(child, evidence, turn, history, sample)
            with contextlib.suppress(DesignError):
                rationale, blocks = read_reply(reply)
                design = parts.one_change(self._space, child, self._space.edit(child, *blocks), slot)
                check(design.source)
                if design.id != child.id:
                    candidates.append((design, f"{verb}: {rationale}"))
        return candidates

    def _ask(self, child: Design, evidence: dict[str, str], request: str, history: History, sample: int = 0) -> str:
        agent = f"{self._space.describe(self._space.factors(child))}\n\n```python\n{child.source}```"
        brief = prompts.sections({"Task": self._meta.task_text, "Parent": agent, **evidence, "Your turn": request})
        return self._meta.ask(prompts.conversation(brief), history, sample).text

    def pools(self, history: History) -> parts.Pools:
        return parts.pools(self._space, (trial for trial in history.scored if trial.status != "failed"))


def _experience(history: History) -> str:
    counts = visits(history.scored)
    latest = history.scored[-EXPERIENCE:]
    return "\n".join(f"- {prompts.record(trial)}; visits: {counts[trial.design_id]}" for trial in latest)
