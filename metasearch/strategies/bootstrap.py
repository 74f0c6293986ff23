"""DSPy's BootstrapFewShot, then MIPROv2's joint search (arXiv 2406.11695). docs/strategies.md lists the differences."""

import contextlib
from collections.abc import Sequence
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

BOOTSTRAPPED, SIZES = 4, (4, 16, 8, 4, 16)  # demonstrations from runs, and in all, in each set after the empty one
BATCH, MOST_ROWS = 8, 32
DEMO_CHARACTERS, SET_CHARACTERS = 3000, 60_000  # one demonstration; and all that a design holds
TIPS = (
    "Keep it short and plain.",
    "Be thorough, and name the mistakes to avoid.",
    "Give the model a fitting role.",
    "Say how to go about it, step by step.",
    "Try an angle that others would not.",
)

Demos = dict[str, list[list[str]]]  # by function: inputs with their outputs


def demonstrations(episodes: Sequence[Episode]) -> Demos:
    """From runs that passed. Each function's last call is taken, so inner steps need no labels of their own."""
    found: Demos = {}
    for episode in (episode for episode in episodes if episode.score == 1):
        for site, call in {call["site"]: call for call in tuning.calls(episode)}.items():
            found.setdefault(site, []).append([call["messages"][-1]["content"], call["reply"]])
    return found


class Bootstrap:
    def __init__(self, space: Space, meta: MetaAgent) -> None:
        self._space, self._meta, self._evaluator = space, meta, meta.evaluator

    def ask(self, history: History, rng: Random) -> Proposal:
        if proposal := tuning.seed(self._space, history, self._evaluator.task.metric):
            return proposal
        root = tuning.program(history)
        program, known = Design(root.source), history.noted("options")
        options: dict[str, list[Any]] = known or self._options(program, history, rng)

        def choose(trial: Any) -> dict[str, int]:
            return {name: trial.suggest_categorical(name, list(range(len(each)))) for name, each in options.items()}

        scored = [(trial.notes["choice"], trial.score or 0) for trial in history.by("bootstrap") if trial.rows]
        scored += [(dict.fromkeys(options, 0), root.score or 0)]
        chance = ({name: rng.randrange(len(each)) for name, each in options.items()} for _ in range(200))
        for source in (tpe.draws(choose, scored, rng), chance):
            for choice in source:
                changes: tuning.Tuning = {}
                for name, pick in choice.items():
                    changes.setdefault(name.partition(" ")[0], {})[name.partition(" ")[2]] = options[name][pick]
                if (design := tuning.tuned(program, changes)).id not in history.seen:
                    why = ", ".join(f"{name} {pick}" for name, pick in choice.items())
                    notes = {"choice": choice} | ({} if known else {"options": options})
                    return Proposal(design, "bootstrap", (str(root.design_id),), why, notes=notes)
        raise Exhausted("every choice of instructions and demonstrations has been tried")

    def _options(self, program: Design, history: History, rng: Random) -> dict[str, list[Any]]:
        """For each function, its candidate advice and sets of demonstrations. The first of each is what it has."""
        for rows in range(BATCH, MOST_ROWS + 1, BATCH):
            episodes = self._evaluator.on_first_rows(program, rows)
            if sum(episode.score == 1 for episode in episodes) >= 2 * BOOTSTRAPPED:
                break
        sites, own = tuning.sites(episodes), tuning.tuning_of(program)
        sets = [self._demos(episodes if number else [], sites, size, rng) for number, size in enumerate(SIZES)]
        advice, options = self._advice(program, sites, sets[1], history), dict[str, list[Any]]()
        for site in sites:
            options[f"{site} advice"] = [own.get(site, {}).get("advice", ""), *advice[site]]
            options[f"{site} demos"] = [own.get(site, {}).get("demos", []), *(each[site] for each in sets)]
        return options

    def _demos(self, episodes: Sequence[Episode], sites: list[str], size: int, rng: Random) -> Demos:
        """Plain labelled rows fill up the set of the function that calls last."""
        passed = [episode for episode in episodes if episode.score == 1]
        chosen = rng.sample(passed, min(BOOTSTRAPPED, len(passed)))
        demos, used = demonstrations(chosen), {episode.input for episode in chosen}
        rows = [row for row in self._evaluator.memory if row.target and row.input not in used]
        labelled = rng.sample(rows, min(size - len(chosen), len(rows)))
        demos.setdefault(sites[-1], []).extend([row.input, f"Answer: {row.target}"] for row in labelled)
        most = min(DEMO_CHARACTERS, SET_CHARACTERS // (len(sites) * size))
        return {site: [pair for pair in demos.get(site, []) if len(repr(pair)) <= most] for site in sites}

    def _advice(self, program: Design, sites: list[str], demos: Demos, history: History) -> dict[str, list[str]]:
        task, found = clipped(self._evaluator.task.instructions, 2000), {site: list[str]() for site in sites}
        rows = "\n\n".join(f"{clipped(r.input, 300)}\n{clipped(r.target, 100)}" for r in self._evaluator.memory[:8])
        summary = self._written({"Examples": rows, "Your turn": "Sum up this data in two or three sentences."}, history)
        code = "" if self._meta.endpoint.embedded else f"```python\n{program.source}```"
        for site in sites:
            shown = "\n\n".join(f"Input: {clipped(a, 400)}\nOutput: {clipped(b, 400)}" for a, b in demos[site][:3])
            for tip in TIPS:
                request = f"Write an instruction for the step `{site}`. {tip} Reply with the instruction alone."
                texts = {
                    "Task": task,
                    "Data": summary,
                    "Program": code,
                    "The step at work": shown,
                    "Your turn": request,
                }
                found[site] += filter(None, [self._written(texts, history)])
        return {site: list(dict.fromkeys(each)) for site, each in found.items()}

    def _written(self, texts: dict[str, str], history: History) -> str:
        with contextlib.suppress(DesignError, RequestRefused):
            return self._meta.write(texts, history)
        return ""
