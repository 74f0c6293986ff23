"""AgentSquare (arXiv 2410.06153). docs/strategies.md lists the differences."""

from dataclasses import replace
from functools import partial
from random import Random

from metasearch.design import Design, DesignError
from metasearch.space import SLOTS, Space
from metasearch.store import Trial
from metasearch.strategies import parts, prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.in_context import EXAMPLES, InContextModel
from metasearch.strategies.meta_agent import MetaAgent

EVOLVE = "Write a new module that is unlike those in the archive and likely to beat them. Change only {}."
RECOMBINE = "Name the most promising module for each slot, a line each, as `slot: name`. Write no code."


class AgentSquare:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta

    def ask(self, history: History, rng: Random) -> Proposal:
        """An iteration evolves each slot of one agent, then recombines. A slot that yields nothing is skipped."""
        next_slot, agent_id = history.noted("next", [0, None])
        best = history.eligible[0]
        agent = next((trial for trial in history.scored if trial.design_id == agent_id), best)
        for index in range(next_slot, len(SLOTS)):
            evolve = partial(self._evolved, agent, SLOTS[index], history)
            proposal = self._meta.attempt(evolve, "evolve", history, agent)
            if proposal.design:
                return replace(proposal, notes={"next": [index + 1, agent.design_id]})
        return replace(self._recombined(best, history, rng), notes={"next": [0, None]})

    def _evolved(self, agent: Trial, slot: str, history: History) -> tuple[Design, str]:
        parent = Design(agent.source)
        archive = parts.code_listing(self._pools(history), slot)
        texts = {"Agent": f"```python\n{agent.source}```", f"Archive of {slot} modules": archive}

        def build(blocks: list[str]) -> Design:
            child = parts.one_change(self._space, parent, self._space.edit(parent, *blocks), slot)
            return self._meta.tried(child, history)

        request = self._request(texts, f"{EVOLVE.format(prompts.FOCUS[slot])} {prompts.ASK_FOR_CODE}", history)
        return self._meta.repaired(request, history, build, repairs=0)

    def _recombined(self, agent: Trial, history: History, rng: Random) -> Proposal:
        predicted: dict[str, float] = {}

        def best_variant() -> tuple[Design, str]:
            variants = self._variants(agent, history, rng)
            designs = [design for design, _ in variants]
            predictions = InContextModel(self._space, history, self._meta, shows_all_code=True).screen(designs)
            for design, prediction in zip(designs, predictions, strict=True):
                predicted[design.id] = prediction.score
            return max(variants, key=lambda variant: predicted[variant[0].id])

        proposal = self._meta.attempt(best_variant, "recombine", history, agent)
        return replace(proposal, predicted=predicted[proposal.design.id]) if proposal.design else proposal

    def _variants(self, agent: Trial, history: History, rng: Random) -> list[tuple[Design, str]]:
        """At most one untried swap for each slot. Random swaps stand in if the meta-model names no usable one."""
        pools = self._pools(history)
        texts = {"Agent": agent.description, "Modules": parts.catalogue(pools)}
        reply = self._meta.ask(self._request(texts, RECOMBINE, history), history)
        possible = parts.possible_swaps(pools, agent)
        named = parts.named_swaps(reply.text, possible)
        shuffled = rng.sample(possible, len(possible))
        for swaps in (named, shuffled):
            by_slot: dict[str, tuple[Design, str]] = {}
            for (slot, name), design in parts.swapped(self._space, Design(agent.source), pools, swaps):
                if design.id not in history.seen:
                    by_slot.setdefault(slot, (design, f"{slot} is now {name}"))
            if by_slot:
                return list(by_slot.values())
        raise DesignError("every swap of one module has been tried")

    def _request(self, texts: dict[str, str], request: str, history: History) -> list[dict[str, str]]:
        tested = "\n".join(f"- {prompts.record(trial)}" for trial in history.scored[-EXAMPLES:])
        sections = {"Task": self._meta.task_text, **texts, "Tested agents": tested, "Your turn": request}
        return prompts.conversation(prompts.sections(sections))

    def _pools(self, history: History) -> parts.Pools:
        """A new module joins the pools once an agent that holds it has got something right."""
        record = self._meta.evaluator.validation_record
        return parts.pools(self._space, (trial for trial in history.scored if any(record(trial).scores.values())))
