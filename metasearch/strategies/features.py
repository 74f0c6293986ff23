"""A design as the value model sees it: several hashed vectors, each a different view of the design."""

import ast
import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import combinations, pairwise
from typing import NamedTuple
from zlib import crc32

import numpy as np

from metasearch.design import Design
from metasearch.design.source import parse
from metasearch.space import SLOTS, Factors
from metasearch.space.space import guidance

TEXT_CHARACTERS = 4000  # the last of them are read
_AMOUNTS = {str(count): 1.5 * math.log2(1 + count) for count in range(21)}
_TOKEN = r"\{\w+\}|\w+|[^\w ]"

Features = Mapping[str, np.ndarray]  # by view. A view that the design has nothing for is left out


class FeatureGroup(NamedTuple):
    size: int
    weight: float  # its share of the differences between designs, before any data


VIEWS = {
    "modules": FeatureGroup(256, 0.12),
    "pairs": FeatureGroup(512, 0.025),
    "knobs": FeatureGroup(512, 0.025),
    "code": FeatureGroup(512, 0.15),
    "letters": FeatureGroup(2048, 0.06),
    "words": FeatureGroup(1024, 0.04),
    "edges": FeatureGroup(512, 0.024),
    "ending": FeatureGroup(512, 0.03),
    "layout": FeatureGroup(512, 0.03),
    "size": FeatureGroup(128, 0.02),
}


def features(factors: Factors, source: str) -> Features:
    """Known modules are told apart by name. Code and prompts are read only where a model or a user wrote them."""
    invented = any(factors[slot].startswith("new-") for slot in SLOTS)
    return _features(tuple(sorted(factors.items())), source if invented or "guidance" in factors else "", invented)


@lru_cache(maxsize=2**13)
def _features(factors: tuple[tuple[str, str], ...], source: str, invented: bool) -> Features:
    modules = {name: f"{name}={value}" for name, value in factors if name in SLOTS}
    found = {
        "modules": _hashed("modules", dict.fromkeys(modules.values(), 1)),
        "pairs": _hashed("pairs", dict.fromkeys(map(" ".join, combinations(modules.values(), 2)), 1)),
    }
    knobs = [f"{modules.get(name.partition('.')[0])} {name}={value}" for name, value in factors if "." in name]
    found["knobs"] = _hashed("knobs", dict.fromkeys(knobs, 1) | _amounts(knobs))
    if invented:
        found["code"] = _unit(_hashed("code", dict.fromkeys(re.findall(r"[^\W\d]{3,}", source), 1)))
    if text := (_prompts(source) if invented else source and guidance(Design(source)))[-TEXT_CHARACTERS:]:
        found |= {view: _unit(_hashed(view, read(text))) for view, read in _TEXT_VIEWS.items()}
    return found


def _amounts(knobs: list[str]) -> dict[str, float]:
    """Small counts also enter by their size, so that a trend from 2 to 4 examples says something of 8."""
    settings = (knob.rpartition("=") for knob in knobs)
    return {name: _AMOUNTS[value] for name, _, value in settings if value in _AMOUNTS}


def _prompts(source: str) -> str:
    nodes = list(ast.walk(parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
    return "\n".join(value for value in constants if isinstance(value, str) and " " in value)


def _letters(text: str) -> dict[str, float]:
    text = f"^{text}$"
    return {text[start : start + size]: 1 for size in (3, 4, 5) for start in range(len(text) - size + 1)}


def _words(text: str) -> dict[str, float]:
    tokens = ["^", *re.findall(_TOKEN, text.lower()), "$"]
    return dict.fromkeys([*tokens, *map(" ".join, pairwise(tokens))], 1)


def _edges(text: str) -> dict[str, float]:
    """How a prompt opens and closes. A model's reply follows on from the close."""
    exact, trimmed = (re.findall(_TOKEN, each.lower()) for each in (re.sub(r"\{\w+\}", "{x}", text), text.strip()))
    found: dict[str, float] = {f"close {exact[-size:]}": 1 for size in (1, 2, 3)}
    return found | {name: 0.7 for size in (1, 2) for name in (f"open {trimmed[:size]}", f"last {trimmed[-size:]}")}


def _ending(text: str) -> dict[str, float]:
    tokens = re.findall(_TOKEN, text.lower())
    return {token: 0.88 ** (len(tokens) - place) for place, token in enumerate(tokens)}


def _layout(text: str) -> dict[str, float]:
    marks = ["^", *re.findall(r"\{\w+\}|[^\w ]", text), "$"]
    return {" ".join(marks[start : start + size]): 1 for size in (1, 2, 3) for start in range(len(marks) - size + 1)}


def _size(text: str) -> dict[str, float]:
    """Overlapping bins on a log scale, so that similar counts give similar vectors."""
    counts = {"length": (len(text), 0.4), "lines": (text.count("\n"), 0.5), "fields": (text.count("{"), 0.3)}
    places = {name: math.log(1 + count) / width for name, (count, width) in counts.items()}
    return {
        f"{name} {near}": math.exp(-((near - place) ** 2) / 2)
        for name, place in places.items()
        for near in range(int(place) - 2, int(place) + 4)
    }


_TEXT_VIEWS: dict[str, Callable[[str], dict[str, float]]] = {
    "letters": _letters,
    "words": _words,
    "edges": _edges,
    "ending": _ending,
    "layout": _layout,
    "size": _size,
}


def _hashed(view: str, named: Mapping[str, float]) -> np.ndarray:
    codes = np.array([crc32(name.encode(errors="replace")) for name in named], dtype=np.int64)
    signed = np.where(codes >> 31, 1, -1) * np.array(list(named.values()))
    return np.bincount(codes % VIEWS[view].size, signed, VIEWS[view].size).astype(np.float32)


def _unit(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
