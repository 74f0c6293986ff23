"""A design as the value model sees it: one hashed vector for each group of features."""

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
from metasearch.space import RETRIEVAL, SLOTS, Factors
from metasearch.space.prompt import all_prompts
from metasearch.space.space import MODELS, NEW_CODE, guidance

TEXT_CHARACTERS = 4000  # only the end of a longer prompt is read
_AMOUNTS = {str(count): 1.5 * math.log2(1 + count) for count in range(21)}
_TOKEN = r"\{\w+\}|\w+|[^\w ]"

Features = Mapping[str, np.ndarray]  # by group. A group in which the design has no features is left out


class FeatureGroup(NamedTuple):
    size: int
    weight: float  # its share of the differences between designs, before any data


FEATURE_GROUPS = {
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
    invented = any(factors[slot].startswith(NEW_CODE) for slot in (*SLOTS, RETRIEVAL) if slot in factors)
    has_own_text = invented or "guidance" in factors or "prompt" in factors
    return _features(tuple(sorted(factors.items())), source if has_own_text else "", invented)


@lru_cache(maxsize=2**13)
def _features(factors: tuple[tuple[str, str], ...], source: str, invented: bool) -> Features:
    modules = {name: f"{name}={value}" for name, value in factors if name in (*SLOTS, RETRIEVAL)}
    pairs = [" ".join(pair) for pair in combinations(modules.values(), 2)]
    knobs = [f"{modules.get(name.partition('.')[0])} {name}={value}" for name, value in factors if "." in name]
    models = [f"{name}={value}" for name, value in factors if name == MODELS]
    vectors = {
        "modules": _hashed("modules", dict.fromkeys([*modules.values(), *models], 1)),
        "pairs": _hashed("pairs", dict.fromkeys(pairs, 1)),
        "knobs": _hashed("knobs", dict.fromkeys(knobs, 1) | _amounts(knobs)),
    }
    text = ""
    if invented:
        code_words = re.findall(r"[^\W\d]{3,}", source)
        vectors["code"] = _unit(_hashed("code", dict.fromkeys(code_words, 1)))
        text = _prompts(source)
    elif source:
        text = "\n".join(filter(None, [all_prompts(Design(source), ""), guidance(Design(source))]))
    if text:
        for group, extract in _TEXT_GROUPS.items():
            vectors[group] = _unit(_hashed(group, extract(text[-TEXT_CHARACTERS:])))
    return vectors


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
    """How a prompt opens and closes. The close weighs most, since a model's reply follows on from it."""
    without_field_names = re.sub(r"\{\w+\}", "{x}", text)
    exact = re.findall(_TOKEN, without_field_names.lower())
    trimmed = re.findall(_TOKEN, text.strip().lower())
    values: dict[str, float] = {f"close {exact[-size:]}": 1 for size in (1, 2, 3)}
    for size in (1, 2):
        values[f"open {trimmed[:size]}"] = 0.7
        values[f"last {trimmed[-size:]}"] = 0.7
    return values


def _ending(text: str) -> dict[str, float]:
    tokens = re.findall(_TOKEN, text.lower())
    return {token: 0.88 ** (len(tokens) - place) for place, token in enumerate(tokens)}


def _layout(text: str) -> dict[str, float]:
    marks = ["^", *re.findall(r"\{\w+\}|[^\w ]", text), "$"]
    return {" ".join(marks[start : start + size]): 1 for size in (1, 2, 3) for start in range(len(marks) - size + 1)}


def _size(text: str) -> dict[str, float]:
    """Overlapping bins on a log scale, so that similar counts give similar vectors."""
    counts = {"length": len(text), "lines": text.count("\n"), "fields": text.count("{")}
    bin_widths = {"length": 0.4, "lines": 0.5, "fields": 0.3}
    values = {}
    for name, count in counts.items():
        centre = math.log(1 + count) / bin_widths[name]
        for index in range(int(centre) - 2, int(centre) + 4):
            values[f"{name} {index}"] = math.exp(-((index - centre) ** 2) / 2)
    return values


_TEXT_GROUPS: dict[str, Callable[[str], dict[str, float]]] = {
    "letters": _letters,
    "words": _words,
    "edges": _edges,
    "ending": _ending,
    "layout": _layout,
    "size": _size,
}


def _hashed(group: str, values: Mapping[str, float]) -> np.ndarray:
    """The hashing trick: each feature's name gives its position in the vector, and its sign."""
    size = FEATURE_GROUPS[group].size
    hashes = np.array([crc32(name.encode(errors="replace")) for name in values], dtype=np.int64)
    signs = np.where(hashes >> 31, 1, -1)
    return np.bincount(hashes % size, signs * np.array(list(values.values())), size).astype(np.float32)


def _unit(vector: np.ndarray) -> np.ndarray:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))
