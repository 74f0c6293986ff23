"""Refuse from Python what the command line's parser would have refused."""

import difflib
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, get_args, get_type_hints

from metasearch.api.durations import Duration
from metasearch.api.flags import File, Pairs, Schema, ScoreFunction, Texts
from metasearch.errors import InputError

# For each declared type: the classes that a value may have, and the same in words.
_ACCEPTED: dict[object, tuple[Any, str]] = {
    int | None: (Integral, "int"),
    float | None: (Real, "float"),
    str | None: (str, "str"),
    bool | None: (bool, "bool"),
    File | None: (str | os.PathLike, "a path"),
    Schema | None: (str | os.PathLike | Mapping, "a path or a dict"),
    Duration | None: (str | Real, 'seconds, or text such as "10m"'),
    Texts: (Iterable, "text or a list of texts"),
    Pairs: (Iterable, "a dict, or a list of texts"),
    str | ScoreFunction | None: ((str, Callable), 'a function, or text such as "exact" or "file.py:function"'),
    File | Iterable[Callable[..., object]] | None: (Iterable | os.PathLike, "a path or a list of functions"),
}


def check_keywords(given: Mapping[str, Any], keywords: type) -> None:
    """`keywords` is one of the classes in `flags`."""
    declared = get_type_hints(keywords)
    for name, value in given.items():
        if name not in declared:
            close = difflib.get_close_matches(name, list(declared), 1)
            suggestion = f" Did you mean {close[0]!r}?" if close else ""
            raise TypeError(f"There is no keyword {name!r}.{suggestion}")
        if value is None and get_args(declared[name]):
            continue
        classes, in_words = _ACCEPTED.get(declared[name] | None, (object, ""))
        if not isinstance(value, classes):
            raise InputError(f"{name}= must be {in_words}, not {value!r}.")
