"""Quicker versions of some of the product's pure functions. Each gives the same values as the original."""

import builtins
import contextlib
import gc
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from typing import Any
from unittest.mock import patch

from metasearch.design import source
from metasearch.runtime import context, execution, recall
from metasearch.strategies import copying

YOUNG_OBJECTS = 200_000  # between collections

_own_builtins = execution._builtins_with_own_random
_input_key = lru_cache(maxsize=2**14)(recall.input_key)
_constants = lru_cache(maxsize=2**10)(copying.constants)
_parse = lru_cache(maxsize=2**9)(source.parse)


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(YOUNG_OBJECTS)
    try:
        with (
            patch.object(context, "as_json", _as_json),
            patch.object(execution, "_builtins_with_own_random", _builtins_with_later_random),
            patch.object(recall, "input_key", _input_key),
            patch.object(copying, "input_key", _input_key),
            patch.object(copying, "constants", _constants),
            patch.object(copying, "parse", _parse),
            patch.object(source, "parse", _parse),
        ):
            yield
    finally:
        gc.set_threshold(*thresholds)


def _as_json(value: Any, *, hints: bool = True) -> Any:
    if type(value) is tuple:
        return [_as_json(item, hints=hints) for item in value]
    defaults = _defaults(value.__class__, hints)
    if defaults is None:
        return value
    return {
        name: item if type(item) is str else _as_json(item, hints=hints)
        for name, default in defaults
        if (item := getattr(value, name)) != default
    }


@cache
def _defaults(kind: Any, hints: bool) -> list[tuple[str, Any]] | None:
    if not is_dataclass(kind):
        return None
    return [(each.name, each.default) for each in fields(kind) if hints or each.compare]


def _builtins_with_later_random(seed: str) -> dict[str, Any]:
    """A design's private `random` is made only if it is imported."""
    made: list[Any] = []

    def load(name: str, *arguments: Any, **options: Any) -> Any:
        if name != "random":
            return builtins.__import__(name, *arguments, **options)
        if not made:
            made.append(_own_builtins(seed)["__import__"](name))
        return made[0]

    return vars(builtins) | {"__import__": load}
