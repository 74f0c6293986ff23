"""A prompt as a list of sentences, so that its edits can be told apart and carried over to another prompt."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

_BOUNDARY = re.compile(r"(?<=\n)(?=[^\n])|(?<=[^\d\s][.!?] )(?=\S)|(?<=[。！？])(?=\S)")
_ENDINGS = tuple(".!?。！？")


class Change(NamedTuple):
    """Sentences keep the white space that follows them."""

    place: int  # how many of the old text's sentences come before it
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
    """Each run of sentences that was added, removed or reworded."""
    return tuple(
        Change(start, sentences(old)[start:end], sentences(new)[new_start:new_end])
        for kind, start, end, new_start, new_end in _matcher(old, new).get_opcodes()
        if kind != "equal"
    )


def merged(ancestor: str, ours: str, theirs: str) -> str:
    """`ours`, with the changes that `theirs` made to `ancestor`. Where both reworded a passage, ours stays.

    Sentences are matched by their places, since a line such as a fence may occur many times.
    """
    ancestor, ours, theirs = (f"{text.strip()}\n" for text in (ancestor, ours, theirs))
    blocks = _matcher(ancestor, ours).get_matching_blocks()
    places = {old + offset: new + offset for old, new, size in blocks for offset in range(size)}  # in ours
    our_additions = {sentence.strip() for change in changes(ancestor, ours) for sentence in change.added}
    result = ["", *sentences(ours)]  # each entry is followed by what is added after it
    added_after = [""] * len(result)
    for change in changes(ancestor, theirs):
        removed = [places.get(change.place + offset) for offset in range(len(change.removed))]
        if change.added and None in removed:
            continue
        for place in removed:
            if place is not None:
                result[place + 1] = ""
        earlier = (places[old] + 1 for old in range(change.place + len(removed)) if old in places)
        added_after[max(earlier, default=0)] += _unless_present(change.added, our_additions)
    return "".join(sentence + added for sentence, added in zip(result, added_after, strict=True)).strip()


def _unless_present(added: tuple[str, ...], present: set[str]) -> str:
    """A fence or a heading is repeated if anything new comes with it."""
    if all(sentence.strip() in present for sentence in added):
        return ""
    return "".join(each for each in added if not (each.strip() in present and each.strip().endswith(_ENDINGS)))


def _matcher(old: str, new: str) -> "SequenceMatcher[str]":
    before, after = ([sentence.strip() for sentence in sentences(text)] for text in (old, new))
    return SequenceMatcher(None, before, after, autojunk=False)
