"""AgentSwift (arXiv 2506.06017). docs/method.md lists the differences."""

import ast
import contextlib
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from metasearch.design import Design, DesignError, check
from metasearch.design.source import definitions
from metasearch.space import NONE, SLOTS, Space
from metasearch.space.space import GUIDANCE
from metasearch.store import Trial
from metasearch.strategies import prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent
from metasearch.strategies.options import Options
from metasearch.strategies.replies import read_reply
from metasearch.strategies.warmup import warm_up

ALPHA, LAMBDA, BETA = 3.0, 0.3, 0.4
CANDIDATES = 3  # at each stage
WARM_UP = 12
EXPERIENCE = 40  # records shown

Candidate = tuple[Design, str]
Pools = dict[str, dict[str, str]]  # slot, then a part's name, then a source that holds it


def selection_odds(scores: Sequence[float], uncertainties: Sequence[float]) -> list[float]:
    """Soft mixed selection: a softmax of score and uncertainty, mixed with a uniform draw."""
    merits = [(1 - BETA) * score + BETA * error for score, error in zip(scores, uncertainties, strict=True)]
    weights = [math.exp(ALPHA * (merit - max(merits))) for merit in merits]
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
        self._space, self._meta, self._options = space, meta, options

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := warm_up(self._space, history, rng, self._options.warmup_or(WARM_UP)):
            return proposal
        pool, model = history.scored, self._options.fit(self._space, history, self._meta)
        parent = rng.choices(pool, selection_odds([t.score or 0 for t in pool], list(map(uncertainty, pool))))[0]
        predictions: dict[str, float] = {}

        def expand() -> Candidate:
            child, steps = Design(parent.source), []
            for stage in (self._recombine, self._mutate, self._refine):
                candidates = stage(child, parent, history, rng)
                if stage == self._refine:  # earlier stages may pass through a design that has been scored
                    candidates = [candidate for candidate in candidates if candidate[0].id not in history.seen]
                designs = [design for design, _ in candidates]
                predictions.update((d.id, each.score) for d, each in zip(designs, model.screen(designs), strict=True))
                if candidates:
                    child, step = max(candidates, key=lambda candidate: predictions[candidate[0].id])
                    steps.append(step)
            return child, " ".join(steps)

        proposal = self._meta.attempt(expand, "agentswift", history, parent)
        return replace(proposal, predicted=predictions[proposal.design.id]) if proposal.design else proposal

    def _recombine(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        """The meta-model names parts to swap in. Random ones make up the number."""
        pools = self.pools(history)
        request = (
            f"Name the {CANDIDATES} most promising swaps of one part, a line each, as `slot: name`. Write no code."
        )
        reply = self._ask(child, {"Parts": _catalogue(pools), "Experience": _experience(history)}, request, history)
        options = [(slot, name) for slot in SLOTS for name in pools[slot] if name != parent.factors[slot]]
        lines = re.findall(rf"({'|'.join(SLOTS)})[*` ]*:[*` ]*([\w-]+)", reply, re.I)
        named = [(slot.lower(), name) for slot, name in lines if (slot.lower(), name) in options]
        found: list[Candidate] = []
        for slot, name in dict.fromkeys([*named, *rng.sample(options, len(options))]):
            with contextlib.suppress(DesignError):  # a part need not fit a parent that a model wrote
                design = self._space.graft(child, pools[slot][name], slot)
                check(design.source)
                if design.id != child.id:
                    found.append((design, f"Recombined: {slot} is now {name}."))
            if len(found) == CANDIDATES:
                break
        return found

    def _mutate(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        evidence = {"Parts": _catalogue(self.pools(history)), "Experience": _experience(history)}
        request = "Write a new implementation of one part, unlike the existing ones. Change only {}."
        return self._rewrites(child, evidence, request, "Mutated", history, rng)

    def _refine(self, child: Design, parent: Trial, history: History, rng: Random) -> list[Candidate]:
        failures = prompts.worst_traces(self._meta.traces(Design(parent.source)))
        request = "Make one small change, to a prompt, a temperature or the control flow. Change only {}."
        return self._rewrites(child, {"Its parent on training rows": failures}, request, "Refined", history, rng)

    def _rewrites(
        self, child: Design, evidence: dict[str, str], request: str, verb: str, history: History, rng: Random
    ) -> list[Candidate]:
        found = []
        for sample, slot in enumerate(rng.sample(SLOTS, CANDIDATES)):
            reply = self._ask(child, evidence, request.format(prompts.FOCUS[slot]), history, sample)
            with contextlib.suppress(DesignError):
                rationale, blocks = read_reply(reply)
                design = self._one_change(child, self._space.edit(child, *blocks), slot)
                check(design.source)
                if design.id != child.id:
                    found.append((design, f"{verb}: {rationale}"))
        return found

    def _one_change(self, before: Design, after: Design, asked: str) -> Design:
        """`after`, or if it changes several parts, only one of those: the one asked for if possible."""
        old, new = self._space.factors(before), self._space.factors(after)
        changed = {name.partition(".")[0] for name in old | new if old.get(name) != new.get(name)}
        parts = [part for part in dict.fromkeys([asked, *SLOTS, GUIDANCE]) if part.lower() in changed]
        return after if len(parts) <= 1 else self._space.graft(before, after.source, parts[0])

    def _ask(self, child: Design, evidence: dict[str, str], request: str, history: History, sample: int = 0) -> str:
        agent = f"{self._space.describe(self._space.factors(child))}\n\n```python\n{child.source}```"
        brief = prompts.sections({"Task": self._meta.task_text, "Parent": agent, **evidence, "Your turn": request})
        return self._meta.ask(prompts.conversation(brief), history, sample).text

    def pools(self, history: History) -> Pools:
        """The space's modules, and each part that was invented and has run."""
        pools = {slot: {name: m.source for name, m in modules.items()} for slot, modules in self._space.modules.items()}
        for trial in history.scored:
            for slot in SLOTS:
                if trial.status != "failed" and trial.factors[slot] != NONE:
                    pools[slot].setdefault(trial.factors[slot], trial.source)
        return pools


def _catalogue(pools: Pools) -> str:
    def summary(slot: str, source: str) -> str:
        part = next((part for part in definitions(source) if slot in part.binds), None)
        docstring = part and isinstance(part.node, ast.FunctionDef) and ast.get_docstring(part.node)
        return " ".join((docstring or (part.text if part else "")).split())[:300]

    return "\n".join(f"- {slot}: {name} ({summary(slot, s)})" for slot in SLOTS for name, s in pools[slot].items())


def _experience(history: History) -> str:
    counts = visits(history.scored)
    return "\n".join(f"- {prompts.record(t)}; visits: {counts[t.design_id]}" for t in history.scored[-EXPERIENCE:])
