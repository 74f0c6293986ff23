"""From JSON objects to a table: nested fields become columns, and a chat becomes an input and a target."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from metasearch.errors import InputError
from metasearch.runtime.wire import well_formed
from metasearch.tasks.documents import Spelled
from metasearch.tasks.table import MAX_ROW_CHARACTERS, Table, check_width, too_long

MAX_DEPTH = 50
_WHOLE = ("target", "ideal", "answer", "output", "expected", "context")  # as an object with several fields, one value
_ASIDE = ("metadata", "meta")
_HOLD_INPUTS = ("vars", "input", "inputs")
_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}

Path = tuple[str, ...]


def from_records(name: str, records: Iterable[tuple[str, Any]]) -> Table:
    """A table of (place, object) pairs."""
    places, rows = [], []
    paths: dict[Path, None] = {}
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{name}, {place}: expected an object such as {{"input": "...", "target": "..."}}.')
        _check_size(name, place, record)
        try:
            rows.append(dict(_fields(record, ())))
        except ValueError as problem:
            raise InputError(f"{name}, {place}: {problem}. Mend or remove that example.") from None
        places.append(place)
        paths |= dict.fromkeys(rows[-1])
        check_width(name, len(paths))
    columns = _column_names(paths)
    return Table(
        name,
        list(dict.fromkeys(columns.values())),
        [{title: row.get(path, "") for path, title in columns.items()} for row in rows],
        places,
        paths={".".join(path): title for path, title in columns.items() if path[1:]},
        inputs=tuple(title for path, title in columns.items() if path[1:] and path[0] in _HOLD_INPUTS),
    )


def _check_size(name: str, place: str, record: dict[str, Any]) -> None:
    """Before anything is spelled out: a few aliases in YAML can stand for billions of values."""
    level: list[Any] = [record]
    size = 0
    for _ in range(MAX_DEPTH):
        inner = []
        for part in level:
            for value in part.values() if isinstance(part, dict) else part:
                size += 1 + (len(value) if isinstance(value, str) else 0)
                inner += [value] if isinstance(value, dict | list) else []
            if size > MAX_ROW_CHARACTERS:
                raise too_long(name, place)
        if not (level := inner):
            return
    raise InputError(f"{name}, {place}: it is nested over {MAX_DEPTH} levels deep. Flatten or remove it.")


def _fields(record: dict[str, Any], above: Path) -> Iterator[tuple[Path, str]]:
    for key, value in record.items():
        path = (*above, _cell(key))
        if isinstance(value, dict) and value and not (key in _WHOLE and len(value) > 1):
            yield from _fields(value, path)
        elif _is_chat(value):
            yield from ((above + part, text) for part, text in _chat_fields(key, value, record))
        else:
            yield path, _cell(value)


def _column_names(paths: Iterable[Path]) -> dict[Path, str]:
    """A nested field goes by its own name, unless another shares that. Metadata is never taken for a usual column."""
    leaves = Counter(path[-1] for path in paths)
    return {path: path[-1] if leaves[path[-1]] == 1 and path[0] not in _ASIDE else ".".join(path) for path in paths}


def _is_chat(value: object) -> bool:
    turns = value if isinstance(value, list) else []
    return bool(turns) and all(isinstance(t, dict) and ("role" in t or {"from", "value"} <= t.keys()) for t in turns)


def _chat_fields(key: str, chat: list[dict[str, Any]], record: dict[str, Any]) -> list[tuple[Path, str]]:
    """The opening system turns; the closing reply, unless the record gives its own target; and the rest."""
    turns = []
    for turn in chat:
        role = _cell(turn.get("role", turn.get("from"))).lower()
        turns.append((_SPEAKERS.get(role, role), _content(turn.get("content", turn.get("value")))))
    if all(role == "assistant" for role, _ in turns):
        return [((key,), turns[-1][1])]
    fields: list[tuple[Path, str]] = []
    opening = next((index for index, (role, _) in enumerate(turns) if role != "system"), len(turns) - 1)
    if opening:
        fields.append((("system",), "\n\n".join(text for _, text in turns[:opening])))
    has_reply = turns[-1][0] == "assistant" and not record.keys() & {"ideal", "target"}
    asked = turns[opening : len(turns) - has_reply]
    question = asked[0][1] if len(asked) == 1 else "\n".join(f"{role}: {text}" for role, text in asked)
    return [*fields, (("input",), question), *([(("target",), turns[-1][1])] if has_reply else [])]


def _content(content: object) -> str:
    if not isinstance(content, list):
        return _cell(content)
    if not all(isinstance(part, str) or (isinstance(part, dict) and "text" in part) for part in content):
        raise ValueError("a message holds something other than text, such as an image")
    return "\n".join(_cell(part if isinstance(part, str) else part["text"]) for part in content)


def _cell(value: object) -> str:
    if isinstance(value, Spelled):
        return value.text
    if value is None or isinstance(value, str):
        return well_formed(value or "").replace("\r\n", "\n").strip()
    return well_formed(json.dumps(value, ensure_ascii=False))
