"""What one design changes in another's prompts, in a few words.

A list may name thousands of designs, so only the constants that hold texts are parsed, and never a whole design.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from metasearch.design import DesignError
from metasearch.design.constants import constant
from metasearch.design.edit import PROGRAM_FILES, PROGRAM_STEPS, REWRITTEN_PROMPT, TUNING
from metasearch.evaluation.prompt_change import sentences
from metasearch.space.space import GUIDANCE
from metasearch.tasks.program import is_prose
from metasearch.wording import count, percent

QUOTED_CHARACTERS = 48
SHORTENED = 0.8  # of its length, that a text may keep and be called shortened
REWRITTEN = 0.5  # of a text's characters, that must go for it to be called rewritten
PROMPT = "the prompt"
ADDS = "adds "  # starts the words for an edit that removes nothing

_STATEMENT_START = re.compile(r"\n(?=[^\s)\]}])")
_WORD = re.compile(r"\w+")
_SHORTEST_WORD = 4  # shorter ones are mostly articles and prepositions


class _Texts(NamedTuple):
    by_place: dict[str, str]
    examples: dict[str, list[Any]]  # by step
    code_files: frozenset[str]  # the places that hold code


def text_edit(old_source: str, new_source: str, instructions: str | None, parent_source: str = "") -> str | None:
    """Such as `adds "Refunds abroad go to customs"`. None if that takes `instructions` and there are none.

    If the new design is several edits from the old one, an added sentence that its parent lacks is quoted.
    """
    old = _texts_of(old_source, instructions or "")
    new = _texts_of(new_source, instructions or "")
    parent = _texts_of(parent_source or old_source, instructions or "")
    changed = [place for place in new.by_place | old.by_place if old.by_place.get(place) != new.by_place.get(place)]
    if instructions is None and PROMPT in changed and not all(map(_own_prompt, (old_source, new_source))):
        return None
    if changed:
        place = next((each for each in changed if parent.by_place.get(each) != new.by_place.get(each)), changed[0])
        before, after, latest = (texts.by_place.get(place, texts.by_place[PROMPT]) for texts in (old, new, parent))
        others = f", and edits {count(len(changed) - 1, 'other text')}" if changed[1:] else ""
        if place in new.code_files:
            return _code_edit_in_words(old.by_place.get(place, ""), after, place) + others
        return _edit_in_words(before, after, place, latest) + others
    for step in new.examples | old.examples:
        if (examples := new.examples.get(step, [])) != old.examples.get(step, []):
            return f"shows {count(len(examples), 'example')} in {step}"
    return ""


def excerpt(sentence: str, known_words: frozenset[str] = frozenset(), most: int = QUOTED_CHARACTERS) -> str:
    """The stretch of a sentence that holds most of its new words."""
    sentence = sentence.lstrip("-*•# ").rstrip(".:;。")
    if len(sentence) <= most:
        return sentence
    words = sentence.split()[:200]
    is_new = [bool(_words_of(word) - known_words) for word in words]

    def end_from(start: int) -> int:
        end = start + 1
        length = len(words[start])
        while end < len(words) and (length := length + 1 + len(words[end])) <= most:
            end += 1
        return end

    start = max(range(len(words)), key=lambda start: sum(is_new[start : end_from(start)])) if known_words else 0
    stretch = " ".join(words[start : end_from(start)])
    is_cut = len(stretch) > most or end_from(start) < len(words)
    return f"{'…' if start else ''}{stretch[:most].rstrip(',;:')}{'…' if is_cut else ''}"


def _edit_in_words(before: str, after: str, place: str, in_parent: str) -> str:
    if before and len(after) <= SHORTENED * len(before):
        return f"shortens {place} by {percent(1 - len(after) / len(before))}"
    added, removed = _changed_sentences(before, after)
    is_prompt = place == PROMPT
    if not added:
        if not removed:
            return f"rearranges {place}"
        return f"removes {_quoted(removed, after)}" + ("" if is_prompt else f" from {place}")
    if sum(map(len, removed)) > REWRITTEN * len(before):
        return f"rewrites {place} to say {_quoted(added, before)}"
    if removed:
        return f"edits {place} to say {_quoted(added, before)}"
    return f"{ADDS}{_quoted(added, in_parent)}" + ("" if is_prompt else f" to {place}")


def _code_edit_in_words(before: str, after: str, file: str) -> str:
    """Code has no sentence to quote, so its lines are counted."""
    old = Counter(before.splitlines())
    new = Counter(after.splitlines())
    return f"edits the code of {file}: {count((new - old).total(), 'line')} added, {(old - new).total():,} removed"


def _changed_sentences(before: str, after: str) -> tuple[list[str], list[str]]:
    """Those that were added, and those that were removed. Only the lines that differ are split into sentences."""
    old_lines = dict.fromkeys(before.splitlines())
    new_lines = dict.fromkeys(after.splitlines())
    old = dict.fromkeys(sentences("\n".join(line for line in old_lines if line not in new_lines)))
    new = dict.fromkeys(sentences("\n".join(line for line in new_lines if line not in old_lines)))
    return [each for each in new if each not in old], [each for each in old if each not in new]


def _quoted(changed: Sequence[str], other_text: str) -> str:
    """The sentence that has most words which the other text lacks."""
    known = _words_of(other_text)
    telling = max(changed, key=lambda sentence: (sentence not in other_text, len(_words_of(sentence) - known)))
    others = f" and {count(len(changed) - 1, 'more sentence')}" if changed[1:] else ""
    return f'"{excerpt(telling, known)}"{others}'


@lru_cache(maxsize=256)
def _words_of(text: str) -> frozenset[str]:
    return frozenset(word for word in _WORD.findall(text.casefold()) if len(word) >= _SHORTEST_WORD)


@lru_cache(maxsize=256)
def _texts_of(source: str, instructions: str) -> _Texts:
    """A model may have written the constants, so they can have any shape."""
    prompt = _own_prompt(source) or instructions
    by_place = {PROMPT: _joined(prompt, _literal(source, GUIDANCE))}
    examples = {}
    found_steps = _mapping(_literal(source, PROGRAM_STEPS))
    tuned_steps = _mapping(_literal(source, TUNING))
    for step in {**found_steps, **tuned_steps}:
        found = _mapping(found_steps.get(step))
        tuned = _mapping(tuned_steps.get(step))
        usual = (found.get("system") or found.get("user")) if found else by_place[PROMPT]
        if found or tuned.get("instruction") or tuned.get("advice"):
            by_place[f"{step}'s prompt"] = _joined(tuned.get("instruction") or usual, tuned.get("advice"))
        if found.get("system"):
            by_place[f"{step}'s user message"] = _joined(tuned.get("user") or found.get("user"))
        for tool, description in {**_mapping(found.get("tools")), **_mapping(tuned.get("tools"))}.items():
            by_place[f"the tool {tool}"] = str(description)
        examples[str(step)] = tuned["demos"] if isinstance(tuned.get("demos"), list) else []
    files = _mapping(_literal(source, PROGRAM_FILES))
    for name, lines in files.items():
        by_place[str(name)] = "".join(map(str, lines)) if isinstance(lines, list) else ""
    return _Texts(by_place, examples, frozenset(name for name in map(str, files) if not is_prose(name)))


def _own_prompt(source: str) -> str:
    return str(_literal(source, REWRITTEN_PROMPT) or "")


def _joined(*texts: object) -> str:
    return "\n".join(str(text) for text in texts if text)


def _mapping(value: object) -> Mapping[Any, Any]:
    return value if isinstance(value, dict) else {}


def _literal(source: str, name: str) -> Any:
    start = re.search(rf"\n{name}\b", f"\n{source}")
    if not start:
        return None
    end = _STATEMENT_START.search(source, start.start())
    with contextlib.suppress(DesignError):
        return _assigned_in(source[start.start() : end.start() if end else None], name)
    with contextlib.suppress(DesignError):  # a line of a triple-quoted text was taken for the next statement
        return constant(source, name, None)
    return None


@lru_cache(maxsize=256)
def _assigned_in(statement: str, name: str) -> Any:
    return constant(statement, name, None)
