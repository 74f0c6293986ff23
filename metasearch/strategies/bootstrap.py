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
from metasearch.strategies import briefs, instructions, tpe, tuning
from metasearch.strategies.history import Exhausted, History, Proposal
from metasearch.strategies.instructions import Instruction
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
# By parameter, which is "FUNCTION KIND". The kind is "demos", "instruction", "advice", or "prompt" for an instruction
# that is the design's prompt.
Candidates = dict[str, list[Any]]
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
        if proposal := tuning.seed(self._space, history, self._evaluator.task):
            return proposal
        root = tuning.program(history)
        program = Design(root.source)
        stored = history.noted("options")
        candidates: Candidates = stored or self._candidates(program, history, rng)
        scored = [(trial.notes["choice"], trial.score or 0) for trial in history.by("bootstrap") if trial.rows]
        scored.append((dict.fromkeys(candidates, 0), root.score or 0))
        for choice in _choices(candidates, scored, rng):
            try:
                design = _chosen(program, candidates, choice, self._evaluator.task.instructions)
            except DesignError:  # these instructions and demonstrations are too long for one design
                continue
            if design.id not in history.seen:
                rationale = ", ".join(f"{name} {index}" for name, index in choice.items())
                notes: dict[str, Any] = {"choice": choice}
                if not stored:
                    notes["options"] = candidates
                return Proposal(design, "bootstrap", (str(root.design_id),), rationale, notes=notes)
        raise Exhausted("every choice of instructions and demonstrations has been tried")

    def _candidates(self, program: Design, history: History, rng: Random) -> Candidates:
        """For each function, its candidate instructions and sets of demonstrations. The first of each is its own."""
        for rows in range(BATCH, MAX_ROWS + 1, BATCH):
            episodes = self._evaluator.on_first_rows(program, rows)
            if len(_passed(episodes)) >= 2 * BOOTSTRAPPED:
                break
        sites = tuning.sites(episodes)
        labelled_only = self._demos([], sites, SIZES[0], rng)
        bootstrapped = [self._demos(episodes, sites, size, rng) for size in SIZES[1:]]
        summary = self._data_summary(history)
        candidates: Candidates = {}
        for site in sites:
            current = tuning.tuning_of(program).get(site, {})
            evidence = self._evidence(program, summary, bootstrapped[0][site])
            if self._meta.endpoint.embedded:
                candidates[f"{site} advice"] = [current.get("advice", ""), *self._advice(site, evidence, history)]
            else:
                old = instructions.current(program, site, sites, episodes, self._evaluator.task.instructions)
                kind = "prompt" if old.is_prompt else "instruction"
                candidates[f"{site} {kind}"] = self._instructions(program, old, evidence, history)
            demo_sets = [demos[site] for demos in (labelled_only, *bootstrapped)]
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

    def _evidence(self, program: Design, summary: str, demos: list[list[str]]) -> dict[str, str]:
        code = "" if self._meta.endpoint.embedded else briefs.fenced(program.source, "python")
        shown = [f"Input: {clipped(sent, 400)}\nOutput: {clipped(reply, 400)}" for sent, reply in demos[:3]]
        return {"Data": summary, "Program": code, "The step at work": "\n\n".join(shown)}

    def _instructions(self, program: Design, old: Instruction, evidence: dict[str, str], history: History) -> list[str]:
        """The old instruction, and then the distinct ones that the meta-model writes, given each tip in turn."""
        texts = [old.text]
        task_instructions = self._evaluator.task.instructions
        for tip in TIPS:
            with contextlib.suppress(DesignError, RequestRefused):
                request = f"Write an instruction for the step `{old.site}`. {tip}"
                text = instructions.rewritten(self._meta, old, evidence, request, history).text
                self._meta.checked(instructions.replaced(program, old.site, text, old.is_prompt, task_instructions))
                texts.append(text)
        return list(dict.fromkeys(texts))

    def _advice(self, site: str, evidence: dict[str, str], history: History) -> list[str]:
        """The embedded model cannot write a whole instruction, so its sentence or two follow the one that there is."""
        texts = {"Task": clipped(self._evaluator.task.instructions, 2000), **evidence}
        advice = []
        for tip in TIPS:
            request = f"Write an instruction for the step `{site}`. {tip} Reply with the instruction alone."
            advice.append(self._written(texts | {"Your turn": request}, history))
        return list(dict.fromkeys(filter(None, advice)))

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


def _chosen(program: Design, candidates: Candidates, choice: Choice, task_instructions: str) -> Design:
    design = program
    for name, index in choice.items():
        if index == 0:  # the program has this one already
            continue
        site, _, kind = name.partition(" ")
        value = candidates[name][index]
        if kind in ("prompt", "instruction"):
            design = instructions.replaced(design, site, value, kind == "prompt", task_instructions)
        else:
            design = tuning.tuned(design, {site: {kind: value}})
    return design
