"""From JSON objects to a table: nested fields become columns, and a chat becomes an input and a target."""

import json
import string
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from metasearch.errors import InputError
from metasearch.runtime.answers import plain
from metasearch.runtime.text import well_formed
from metasearch.tasks.documents import Spelled, is_chat, speaker
from metasearch.tasks.names import TARGET_NAMES
from metasearch.tasks.table import MAX_ROW_CHARACTERS, Table, check_width, too_long

MAX_DEPTH = 50
# Under these names, an object with several fields is kept as one value.
_KEPT_WHOLE = ("target", "ideal", "answer", "output", "expected", "context")
_METADATA = ("metadata", "meta")  # their fields are never taken for usual columns
_HOLD_INPUTS = ("vars", "input", "inputs")

Path = tuple[str, ...]


def from_records(name: str, records: Iterable[tuple[str, Any]]) -> Table:
    """A table of (place, object) pairs."""
    places = []
    rows = []
    paths: dict[Path, None] = {}
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{name}, {place}: expected an object such as {{"input": "...", "target": "..."}}.')
        _check_size(name, place, record)
        try:
            rows.append(_row(record))
        except ValueError as problem:
            raise InputError(f"{name}, {place}: {problem}. Mend or remove that example.") from None
        places.append(place)
        paths |= dict.fromkeys(rows[-1])
        check_width(name, len(paths))
    columns = _column_names(paths)
    nested = {path: title for path, title in columns.items() if len(path) > 1}
    return Table(
        name,
        list(dict.fromkeys(columns.values())),
        [{title: row.get(path, "") for path, title in columns.items()} for row in rows],
        places,
        paths={".".join(path): title for path, title in nested.items()},
        inputs=tuple(title for path, title in nested.items() if path[0] in _HOLD_INPUTS),
    )


def _check_size(name: str, place: str, record: dict[str, Any]) -> None:
    """This runs before a record becomes text, since a few aliases in YAML can stand for billions of values."""
    level: list[Any] = [record]
    size = 0
    for _ in range(MAX_DEPTH):
        inner = []
        for part in level:
            values = part.values() if isinstance(part, dict) else part
            for value in values:
                size += 1
                if isinstance(value, str):
                    size += len(value)
                elif isinstance(value, dict | list):
                    inner.append(value)
            if size > MAX_ROW_CHARACTERS:
                raise too_long(name, place)
        if not inner:
            return
        level = inner
    raise InputError(f"{name}, {place}: it is nested over {MAX_DEPTH} levels deep. Flatten or remove it.")


def _fields(record: dict[str, Any], above: Path) -> Iterator[tuple[Path, str]]:
    for key, value in record.items():
        path = (*above, _cell(key))
        if key in ("choices", "options") and isinstance(value, dict):  # {"A": ...}, or {"text": [...], "label": [...]}
            value = list(value.values()) if "".join(value) in string.ascii_uppercase else value.get("text", value)
        if isinstance(value, dict) and value and not (key in _KEPT_WHOLE and len(value) > 1):
            yield from _fields(value, path)
        elif is_chat(value) and key != "rejected":
            yield from ((above + part, text) for part, text in _chat_fields(key, value, record))
        else:
            yield path, _cell(value)


def _row(record: dict[str, Any]) -> dict[Path, str]:
    row: dict[Path, str] = {}
    for path, text in _fields(record, ()):
        if row.setdefault(path, text) != text:
            raise ValueError(f"it gives its {path[-1]} twice, as when it holds two chats")
    return row


def _column_names(paths: Collection[Path]) -> dict[Path, str]:
    """A nested field goes by its own name, unless another shares that."""
    siblings = Counter(path[:-1] for path in paths)

    def short(path: Path) -> str:
        is_part_of_target = len(path) > 1 and plain(path[-2]) in TARGET_NAMES and plain(path[-1]) not in TARGET_NAMES
        if is_part_of_target:  # as in answer.text
            stands_for_parent = siblings[path[:-1]] == 1 or path[-1] in ("text", "value")
            return path[-2] if stands_for_parent else ".".join(path)
        return ".".join(path) if path[0] in _METADATA else path[-1]

    uses = Counter(map(short, paths))
    return {path: short(path) if uses[short(path)] == 1 else ".".join(path) for path in paths}


def _chat_fields(key: str, chat: list[dict[str, Any]], record: dict[str, Any]) -> list[tuple[Path, str]]:
    """Split a chat into a system prompt, an input and a target.

    The opening system turns are the system prompt. The closing reply is the target, unless the record gives its own.
    The other turns are the input.
    """
    turns = [(speaker(turn), _content(turn.get("content", turn.get("value")))) for turn in chat]
    last_role, last_text = turns[-1]
    if all(role == "assistant" for role, _ in turns):
        return [((key,), last_text)]
    ends_with_reply = last_role == "assistant"
    if ends_with_reply:
        turns.pop()
    input_start = next((index for index, (role, _) in enumerate(turns) if role != "system"), len(turns) - 1)
    fields: list[tuple[Path, str]] = []
    if input_start > 0:
        fields.append((("system",), "\n\n".join(text for _, text in turns[:input_start])))
    asked = turns[input_start:]
    question = asked[0][1] if len(asked) == 1 else "\n".join(f"{role}: {text}" for role, text in asked)
    fields.append((("input",), question))
    if ends_with_reply and "ideal" not in record and "target" not in record:
        fields.append((("target",), last_text))
    return fields


def _content(content: object) -> str:
    if not isinstance(content, list):
        return _cell(content)
    if not all(isinstance(part, str) or (isinstance(part, dict) and "text" in part) for part in content):
        raise ValueError("a message holds something other than text, such as an image")
    return "\n".join(_cell(part if isinstance(part, str) else part["text"]) for part in content)


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return well_formed(value or "").replace("\r\n", "\n").strip()
    return well_formed(_json(value))


def _json(value: object) -> str:
    """As json.dumps writes it, but for numbers, which keep their spelling."""
    if isinstance(value, list):
        return f"[{', '.join(map(_json, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(key)}: {_json(part)}" for key, part in value.items()) + "}"
    return value.text if isinstance(value, Spelled) else json.dumps(value, ensure_ascii=False)
