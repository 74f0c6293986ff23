"""Find the examples in a JSON, JSONL or YAML text. Every scalar keeps its spelling."""

import json
from typing import Any

import yaml

from metasearch.errors import InputError
from metasearch.tasks.table import choose

MAX_YAML_CHARACTERS = 5_000_000
_SPEAKERS = {name: name for name in ("system", "user", "assistant", "tool", "function")}
_SPEAKERS |= {"developer": "system", "human": "user", "gpt": "assistant", "model": "assistant", "ai": "assistant"}

Placed = list[tuple[str, Any]]  # each value with its place, such as "line 7"


class Spelled(float):
    """A JSON number that remembers its spelling, so that 1.10 stays 1.10."""

    def __init__(self, text: str) -> None:
        self.text = text


def json_values(name: str, text: str) -> Placed:
    decoder = json.JSONDecoder(parse_float=Spelled, parse_constant=lambda _: None, strict=False)
    values = []
    position = 0
    line = 1
    while True:
        start = position
        while position < len(text) and text[position].isspace():
            position += 1
        if position == len(text):
            break
        line += text.count("\n", start, position)
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "lineno", line)
            why = getattr(error, "msg", "too deeply nested or too long")
            raise InputError(f"{name}, line {where}: not valid JSON ({why}). Mend or remove it.") from None
        values.append((f"line {line}", value))
        line += text.count("\n", position, end)
        position = end
    return values


def yaml_values(name: str, text: str) -> Placed:
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"{name} has over {MAX_YAML_CHARACTERS:,} characters, too many for YAML. Save it as JSONL.")
    try:
        return [(f"document {n}", value) for n, value in enumerate(yaml.load_all(text, yaml.BaseLoader), 1)]
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{name} is not valid YAML ({' '.join(str(error).split())[:200]}). Mend it.") from None


def records(name: str, values: Placed, chosen: str | None) -> Placed:
    """The examples are one list, a list inside one object, or one object after another."""
    if len(values) != 1:
        return values
    whole = values[0][1]
    lists = _lists(whole, set()) if isinstance(whole, dict) else {}
    if lists:
        if "providers" in whole and "tests" in lists:  # promptfoo's configuration
            chosen = chosen or "tests"
        whole = lists[choose(name, "list of objects", list(lists), chosen)]
    if not isinstance(whole, list):
        return values
    return [(f"item {index}", item) for index, item in enumerate(whole, 1)]


def is_chat(value: object) -> bool:
    turns = value if isinstance(value, list) else []
    return bool(turns) and all(isinstance(turn, dict) and speaker(turn) for turn in turns)


def speaker(turn: dict[str, Any]) -> str | None:
    role = turn.get("role") or ("value" in turn and turn.get("from"))
    return _SPEAKERS.get(role.lower()) if isinstance(role, str) else None


def _lists(value: dict[str, Any], seen: set[int], depth: int = 3) -> dict[str, list[Any]]:
    """The lists of objects in `value`, by dotted path. The turns of a chat are one example, not a list of them."""
    found = {}
    seen.add(id(value))  # YAML can name one object many times
    for key, part in value.items():
        if isinstance(part, list) and part and isinstance(part[0], dict) and not is_chat(part[:1]):
            found[key] = part
        elif isinstance(part, dict) and depth and id(part) not in seen:
            found |= {f"{key}.{path}": inner for path, inner in _lists(part, seen, depth - 1).items()}
    return found
