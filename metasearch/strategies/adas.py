"""Meta Agent Search (ADAS, arXiv 2408.08435). docs/strategies.md lists the differences."""

from random import Random

from metasearch.design import Design, DesignError
from metasearch.evaluation.statistics import bootstrap
from metasearch.space import Space
from metasearch.store import Trial
from metasearch.strategies import prompts
from metasearch.strategies.history import History, Proposal
from metasearch.strategies.meta_agent import MetaAgent

SEEDS = (
    "chain_of_thought",
    "self_consistency",
    "self_refine",
    "debate",
    "step_back",
    "quality_diversity",
    "role_assignment",
)
REPAIRS = 3
REQUEST = """\
Invent an agent that is unlike those in the archive and likely to beat them. Learn from what their fitness shows. \
Your block's definitions replace those of the first agent, the direct prompt."""
REFLECTIONS = (
    "Review your agent. Is it really different from each one in the archive? Does its code do what your idea says? "
    "Mend or replace it, and reply in the same form, with the whole block even if nothing changes.",
    "Check it once more, for the usual mistakes: a name that is not defined or imported, a call that ctx does not "
    "offer, a reply parsed with no fallback, a loop with no bound, a return value that is not the answer as text. "
    "Reply in the same form, with the whole block.",
)


class Adas:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta

    def ask(self, history: History, rng: Random) -> Proposal:
        for name in SEEDS:
            seed = self._space.compose({"workflow": name})
            if seed.id not in history.seen:
                return Proposal(seed, "seed")
        return self._meta.attempt(lambda: self._generation(history), "adas", history)

    def _generation(self, history: History) -> tuple[Design, str]:
        archive = "\n\n".join(self._archive_entry(trial) for trial in history.scored if trial.status != "failed")
        brief = prompts.sections({"Task": self._meta.task_text, "Archive": archive, "Your turn": REQUEST})
        messages = prompts.conversation(brief)
        for reflection in REFLECTIONS:
            reply = self._meta.ask(messages, history)
            messages = prompts.continued(messages, reply.text, reflection)
        return self._meta.repaired(messages, history, lambda blocks: self._working_design(blocks, history), REPAIRS)

    def _working_design(self, blocks: list[str], history: History) -> Design:
        design = self._meta.tried(self._space.edit(self._space.baseline, *blocks), history)
        if design.id not in history.seen and not any(episode.score for episode in self._meta.traces(design)):
            shown = prompts.worst_traces(self._meta.traces(design)[:1])
            raise DesignError(f"it scored zero on every training row that it tried, such as:\n{shown}")
        return design

    def _archive_entry(self, trial: Trial) -> str:
        scores = list(self._meta.evaluator.validation_record(trial).scores.values())
        median, low, high = bootstrap(scores)
        fitness = f"Fitness: median {median:.0%}, 95% interval {low:.0%} to {high:.0%}, on {len(scores)} rows."
        return f"## {trial.description}\n{trial.rationale}\n{fitness}\n```python\n{trial.source}```"
