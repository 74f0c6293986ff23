"""Name a run's designs by what they do."""

import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from metasearch.evaluation.prompt_change import sentences
from metasearch.explain.modules import PHRASES, module_in_words
from metasearch.explain.texts import ADDS, excerpt, text_edit
from metasearch.space.program_space import AROUND
from metasearch.space.space import MODELS, NEW_CODE, NONE
from metasearch.store import Trial
from metasearch.wording import count

NOT_IN_THE_SEARCH = ("evaluate", "table")  # the operators of trials that stand for a design which never raced
SHOWN_CHANGES = 3
LONGEST = 90  # characters, after which further changes are only counted
GIST_CHARACTERS = 56

_TEXT_FACTORS = ("prompt", "guidance", "tuning")
_STEP_MODEL = ".choice"
_BASELINES = {
    "your prompt": "your prompt, unchanged",
    "your program": "your program, unchanged",
    "plain retrieval": "plain retrieval: one search, one call",
}
_PROPOSALS = {
    "meta": "a proposal of new code",
    "rewrite": "a proposal of a new prompt",
    "shorten": "a proposal of a shorter prompt",
    "models": "a look at other choices of model",
    "swap": "a proposal of another module",
    "knob": "a proposal of another setting",
    "examples": "a proposal of examples for a step",
}
_DIRECT_PROMPT = "the direct prompt: one plain call"
_ANNOUNCED = re.compile(
    r"\b(?:(?:the|this|my) (?:new )?(?:child|change|design|version|edit|workflow|agent)|I|we) "
    r"(?:now |also |therefore |instead )?(?!(?:have|has|had|am|is|are|was|did|do|does|can\w*|could|see|think)\b)(\w.*)",
    re.I,
)
_CONCLUDED = re.compile(r", so (\w.*)")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class _Line(NamedTuple):
    """A design, and what it has from its ancestors."""

    trial: Trial
    root: Trial  # the baseline or the user's own design
    text_edits: int


class Names:
    """A name rests only on earlier steps, so it stays the same as the run grows. It is safe in many threads."""

    def __init__(self, instructions: str | None, baseline: str, quotes: bool) -> None:
        """Without `quotes`, a name holds no words of a prompt or a rationale, which may quote the user's rows."""
        self._instructions = instructions
        self._baseline = baseline
        self._quotes = quotes
        self._lock = threading.Lock()
        self._forget()

    def of(self, trial: Trial, trials: Callable[[], Sequence[Trial]]) -> str:
        """`trials` is called only if the trial has no name yet."""
        if trial.design_id is None:
            return _PROPOSALS.get(trial.operator, f"a proposal by the operator {trial.operator!r}")
        if trial.operator in NOT_IN_THE_SEARCH:
            return _plain_name(trial)
        with self._lock:
            if _key(trial) not in self._names:
                if trial.step in self._steps:  # another run had the same id
                    self._forget()
                for each in sorted([*trials(), trial], key=lambda each: each.step):
                    if each.design_id and _key(each) not in self._names:
                        self._add(each)
            return self._names[_key(trial)]

    def _forget(self) -> None:
        self._names: dict[tuple[object, ...], str] = {}
        self._steps: set[int] = set()
        self._lines: dict[str | None, _Line] = {}  # by design
        self._uses: Counter[str] = Counter()
        self._new_code: dict[str, str | None] = {}  # by factor, the design that first had it

    def _add(self, trial: Trial) -> None:
        parent = self._lines.get(next(iter(trial.parents), None)) or next(iter(self._lines.values()), None)
        if trial.operator in ("baseline", "start") or not parent:
            line = _Line(trial, trial, 0)
            name = _given_name(trial, self._baseline)
        else:
            line = _Line(trial, parent.root, parent.text_edits + _edits_text(parent.trial, trial))
            name = _CONTROLS.sub("\ufffd", " ".join(_listed(self._changes(trial, parent)).split()))
            name += f", from {trial.rationale.split()[-1]}" if _is_earlier_winner(trial) else ""
        self._uses[name] += 1
        self._names[_key(trial)] = name if self._uses[name] == 1 else f"{name} (variant {self._uses[name]})"
        self._steps.add(trial.step)
        self._lines.setdefault(trial.design_id, line)

    def _changes(self, trial: Trial, parent: _Line) -> list[str]:
        """What it does that its root does not. Its own changes come first, and then those that it inherits."""
        before = parent.trial.factors
        now = self._parts(trial, parent.root)
        own = [words for part, words in now.items() if _differs(part, before, trial.factors)]
        if trial.operator == "knob":
            own = _own_knob_changes(before, trial.factors) or own
        inherited = [words for words in now.values() if words not in own]
        if _edits_text(parent.trial, trial):
            own.append(self._text_edit(parent, trial))
        elif parent.text_edits:
            inherited.append(f"keeps {count(parent.text_edits, 'earlier prompt edit')}")
        if trial.factors == before or not (own or inherited):
            own = [self._with_gist("changes the code", trial)]
        return list(dict.fromkeys([*own, *inherited]))

    def _parts(self, trial: Trial, root: Trial) -> dict[str, str]:
        """By factor, each module and choice of model that is not the root's."""
        factors = trial.factors
        found = {}
        for slot in PHRASES:
            if slot in factors and _differs(slot, root.factors, factors):
                found[slot] = self._module(slot, trial)
        if "workflow" in found and (step := re.search(r" around (.+?)(?: \+ | on |$)", trial.description)):
            found["workflow"] += f" in {step[1]}"
        for factor, choice in factors.items():
            if factor.endswith(_STEP_MODEL) and choice != root.factors.get(factor):
                found[factor] = f"runs {factor.removesuffix(_STEP_MODEL)} on {choice}"
        if factors.get(MODELS) != root.factors.get(MODELS):
            found[MODELS] = f"uses {factors.get(MODELS, 'the main model')}"
        return found

    def _module(self, slot: str, trial: Trial) -> str:
        module = trial.factors[slot]
        if module == NONE:
            return f"goes without {slot}"
        if module.startswith(NEW_CODE):
            author = self._new_code.setdefault(module, trial.design_id)
            return (
                self._with_gist("new code", trial)
                if author == trial.design_id
                else f"runs the code of {str(author)[:8]}"
            )
        return module_in_words(slot, trial.factors, trial.description)

    def _text_edit(self, parent: _Line, trial: Trial) -> str:
        """Edits that all add sentences are counted together, so that the name agrees with a result's diff."""
        sources = [getattr(each, "source", "") for each in (parent.root, parent.trial, trial)]  # a list has none
        root_source, parent_source, source = sources
        own = whole = None
        if self._quotes and all(sources):
            own = text_edit(parent_source, source, self._instructions)
            whole = text_edit(root_source, source, self._instructions, parent_source)
        if own and whole and own.startswith(ADDS) and whole.startswith(ADDS):
            return whole
        edit = own or self._with_gist("edits the prompt", trial)
        return f"{edit}, after {count(parent.text_edits, 'earlier edit')}" if parent.text_edits else edit

    def _with_gist(self, words: str, trial: Trial) -> str:
        """With the part of its author's rationale that says what was changed, or else with the rationale's start."""
        said = sentences(trial.rationale) if self._quotes and not _is_earlier_winner(trial) else []
        announced = (found[1] for form in (_ANNOUNCED, _CONCLUDED) for found in map(form.search, said) if found)
        gist = excerpt(next(announced, None) or next(iter(said), ""), most=GIST_CHARACTERS)
        return f"{words}: {gist}" if gist else words


def _key(trial: Trial) -> tuple[object, ...]:
    return trial.step, trial.design_id, trial.description


def _given_name(trial: Trial, baseline: str) -> str:
    if trial.operator == "start":
        return "your own design"
    if trial.operator == "baseline":
        return _BASELINES.get(baseline, _DIRECT_PROMPT)
    return _plain_name(trial)


def _plain_name(trial: Trial) -> str:
    return trial.description or f"design {str(trial.design_id)[:8]}"


def _is_earlier_winner(trial: Trial) -> bool:
    return trial.operator == "archive" and bool(re.fullmatch(r"the winner of [\w-]+", trial.rationale))


def _edits_text(parent: Trial, trial: Trial) -> bool:
    return any(parent.factors.get(factor) != trial.factors.get(factor) for factor in _TEXT_FACTORS)


def _differs(part: str, first: dict[str, str], second: dict[str, str]) -> bool:
    """A slot differs if its module or any of its knobs does."""
    names = [name for name in first | second if name == part or name.startswith(f"{part}.")]
    return any(first.get(name) != second.get(name) for name in [*names, *([AROUND] if part == "workflow" else [])])


def _own_knob_changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    """Those in code that a model or the user wrote, which has no phrase to put them in."""
    changed = (name.partition(".") for name in after if name in before and before[name] != after[name])
    return [
        f"sets {knob} to {after[f'{function}.{knob}']}"
        for function, _, knob in changed
        if knob and after.get(function, NEW_CODE).startswith(NEW_CODE) and f"{function}.{knob}" != AROUND
    ]


def _listed(changes: Sequence[str]) -> str:
    shown = list(changes[:SHOWN_CHANGES])
    while len(shown) > 1 and len("; ".join(shown)) > LONGEST:
        shown.pop()
    others = [count(len(changes) - len(shown), "more change")] if len(shown) < len(changes) else []
    return "; ".join([*shown, *others])
