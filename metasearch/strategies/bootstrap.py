"""DSPy's BootstrapFewShot, then MIPROv2's joint search (arXiv 2406.11695). docs/strategies.md lists the differences."""

import contextlib
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from metasearch.design import Design, DesignError
from metasearch.models.retries import RequestRefused
from metasearch.runtime.text import clipped
from metasearch.space import Space
from metasearch.store import Episode
from metasearch.strategies import tpe, tuning
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.meta_agent import MetaAgent

BOOTSTRAPPED = 4  # the most demonstrations in a set that come from the program's own episodes
SIZES = (4, 16, 8, 4, 16)  # of the candidate sets of demonstrations. The first holds only labelled rows
BATCH = 8
MAX_ROWS = 32
DEMO_CHARACTERS = 3000  # the limit for one demonstration
SET_CHARACTERS = 60_000  # the limit for all that a design holds
RANDOM_DRAWS = 200
TIPS = (
    "Keep it short and plain.",
    "Be thorough, and name the mistakes to avoid.",
    "Give the model a fitting role.",
    "Say how to go about it, step by step.",
    "Try an angle that others would not.",
)

Demos = dict[str, list[list[str]]]  # by function: inputs with their outputs
Candidates = dict[str, list[Any]]  # by parameter, which is "FUNCTION advice" or "FUNCTION demos"
Choice = dict[str, int]  # by parameter: the index of one of its candidates


def demonstrations(episodes: Sequence[Episode]) -> Demos:
    """Each function's last call in each episode that passed, so that inner steps need no labels of their own."""
    demos: Demos = {}
    for episode in _passed(episodes):
        last_calls = {call["site"]: call for call in tuning.calls(episode)}
        for site, call in last_calls.items():
            demos.setdefault(site, []).append([call["messages"][-1]["content"], call["reply"]])
    return demos


class Bootstrap:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space = space
        self._meta = meta
        self._evaluator = meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := tuning.seed(self._space, history, self._evaluator.task.metric):
            return proposal
        root = tuning.program(history)
        program = Design(root.source)
        stored = history.noted("options")
        candidates: Candidates = stored or self._candidates(program, history, rng)
        scored = [(trial.notes["choice"], trial.score or 0) for trial in history.by("bootstrap") if trial.rows]
        scored.append((dict.fromkeys(candidates, 0), root.score or 0))
        for choice in _choices(candidates, scored, rng):
            design = tuning.tuned(program, _changes(candidates, choice))
            if design.id not in history.seen:
                rationale = ", ".join(f"{name} {index}" for name, index in choice.items())
                notes: dict[str, Any] = {"choice": choice}
                if not stored:
                    notes["options"] = candidates
                return Proposal(design, "bootstrap", (str(root.design_id),), rationale, notes=notes)
        raise Exhausted("every choice of instructions and demonstrations has been tried")

    def _candidates(self, program: Design, history: History, rng: Random) -> Candidates:
        """For each function, its candidate advice and sets of demonstrations. The first of each is what it has now."""
        for rows in range(BATCH, MAX_ROWS + 1, BATCH):
            episodes = self._evaluator.on_first_rows(program, rows)
            if len(_passed(episodes)) >= 2 * BOOTSTRAPPED:
                break
        sites = tuning.sites(episodes)
        labelled_only = self._demos([], sites, SIZES[0], rng)
        bootstrapped = [self._demos(episodes, sites, size, rng) for size in SIZES[1:]]
        advice = self._advice(program, sites, bootstrapped[0], history)
        candidates: Candidates = {}
        for site in sites:
            current = tuning.tuning_of(program).get(site, {})
            demo_sets = [demos[site] for demos in (labelled_only, *bootstrapped)]
            candidates[f"{site} advice"] = [current.get("advice", ""), *advice[site]]
            candidates[f"{site} demos"] = [current.get("demos", []), *demo_sets]
        return candidates

    def _demos(self, episodes: Sequence[Episode], sites: list[str], size: int, rng: Random) -> Demos:
        """One set of demonstrations. For the function that calls last, labelled rows fill it up to `size`."""
        passed = _passed(episodes)
        chosen = rng.sample(passed, min(BOOTSTRAPPED, len(passed)))
        demos = demonstrations(chosen)
        used = {episode.input for episode in chosen}
        rows = [row for row in self._evaluator.memory if row.target and row.input not in used]
        labelled = rng.sample(rows, min(size - len(chosen), len(rows)))
        as_reply = self._evaluator.task.answers.as_reply
        demos.setdefault(sites[-1], []).extend([row.input, as_reply(row.target)] for row in labelled)
        longest = min(DEMO_CHARACTERS, SET_CHARACTERS // (len(sites) * size))
        short_enough: Demos = {}
        for site in sites:
            short_enough[site] = [demo for demo in demos.get(site, []) if len(repr(demo)) <= longest]
        return short_enough

    def _advice(self, program: Design, sites: list[str], demos: Demos, history: History) -> dict[str, list[str]]:
        """For each function, the distinct instructions that the meta-model writes, given each tip in turn."""
        task = clipped(self._evaluator.task.instructions, 2000)
        summary = self._data_summary(history)
        code = "" if self._meta.endpoint.embedded else f"```python\n{program.source}```"
        advice: dict[str, list[str]] = {site: [] for site in sites}
        for site in sites:
            shown = [f"Input: {clipped(sent, 400)}\nOutput: {clipped(reply, 400)}" for sent, reply in demos[site][:3]]
            texts = {"Task": task, "Data": summary, "Program": code, "The step at work": "\n\n".join(shown)}
            for tip in TIPS:
                request = f"Write an instruction for the step `{site}`. {tip} Reply with the instruction alone."
                instruction = self._written(texts | {"Your turn": request}, history)
                if instruction and instruction not in advice[site]:
                    advice[site].append(instruction)
        return advice

    def _data_summary(self, history: History) -> str:
        rows = self._evaluator.memory[:8]
        shown = "\n\n".join(f"{clipped(row.input, 300)}\n{clipped(row.target, 100)}" for row in rows)
        return self._written({"Examples": shown, "Your turn": "Sum up this data in two or three sentences."}, history)

    def _written(self, texts: dict[str, str], history: History) -> str:
        with contextlib.suppress(DesignError, RequestRefused):
            return self._meta.write(texts, history)
        return ""


def _passed(episodes: Sequence[Episode]) -> list[Episode]:
    return [episode for episode in episodes if episode.score == 1]


def _choices(candidates: Candidates, scored: Sequence[tuple[Choice, float]], rng: Random) -> Iterator[Choice]:
    """TPE's suggestions, and then random ones."""
    indexes = {name: list(range(len(values))) for name, values in candidates.items()}

    def suggest(trial: Any) -> Choice:
        return {name: trial.suggest_categorical(name, indexes[name]) for name in candidates}

    yield from tpe.draws(suggest, scored, rng)
    for _ in range(RANDOM_DRAWS):
        yield {name: rng.randrange(len(values)) for name, values in candidates.items()}


def _changes(candidates: Candidates, choice: Choice) -> tuning.Tuning:
    changes: tuning.Tuning = {}
    for name, index in choice.items():
        site, _, kind = name.partition(" ")
        changes.setdefault(site, {})[kind] = candidates[name][index]
    return changes
