"""A prompt as a list of sentences, so that its edits can be told apart and carried over to another prompt."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

_BOUNDARY = re.compile(r"(?<=\n)(?=[^\n])|(?<=[^\d\s][.!?] )(?=\S)|(?<=[。！？])(?=\S)")


class Change(NamedTuple):
    """Sentences keep the white space that follows them."""

    after: str  # the sentence before the change, or empty at the start
    at_end: bool
    removed: tuple[str, ...]
    added: tuple[str, ...]


@lru_cache(maxsize=1024)
def sentences(text: str) -> tuple[str, ...]:
    """Joined, they give the text back. A line's end always ends a sentence."""
    return tuple(filter(None, _BOUNDARY.split(text)))


def stripped(text: str) -> list[str]:
    return [sentence.strip() for sentence in sentences(text) if sentence.strip()]


@lru_cache(maxsize=1024)
def changes(old: str, new: str) -> tuple[Change, ...]:
    """Each added or removed sentence is a change of its own. A rewording stays whole."""
    before = sentences(old)
    after = sentences(new)
    matcher = SequenceMatcher(None, [each.strip() for each in before], [each.strip() for each in after], autojunk=False)
    found = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        anchor = before[start - 1] if start else ""
        at_end = end == len(before)
        if kind == "replace":
            found.append(Change(anchor, at_end, before[start:end], after[new_start:new_end]))
        elif kind == "delete":
            found += [Change(anchor, at_end, (sentence,), ()) for sentence in before[start:end]]
        elif kind == "insert":
            for place in range(new_start, new_end):
                found.append(Change(after[place - 1] if place else "", at_end, (), (after[place],)))
    return tuple(found)


def applied(text: str, edits: tuple[Change, ...]) -> str:
    """`text` with changes that were made to a relative of it. Where both reworded a passage, `text` keeps its own."""
    result = list(sentences(text))
    for change in edits:
        present = [sentence.strip() for sentence in result]
        removed = [sentence.strip() for sentence in change.removed]
        if not all(sentence in present for sentence in removed):
            continue
        if removed:
            place = present.index(removed[0])
        elif change.after.strip() in present:
            place = present.index(change.after.strip()) + 1
        else:
            place = len(result) if change.after or change.at_end else 0
        added = [sentence for sentence in change.added if sentence.strip() not in set(present) - set(removed)]
        rest = [sentence for sentence in result[place:] if sentence.strip() not in removed]
        result = [*result[:place], *added, *rest]
    return "".join(sentence if sentence[-1].isspace() else f"{sentence}\n" for sentence in result).strip()
