"""PostgreSQL's text cannot hold U+0000, which a model or a file may. There it is written as two noncharacters."""

import json
import re
from typing import Any

from sqlalchemy import Dialect, String, TypeDecorator

_ESCAPES = {"\x00": "\ufdd0\ufdd1", "\ufdd0": "\ufdd0\ufdd0"}
_PLAIN = {escape: character for character, escape in _ESCAPES.items()}
_IN_JSON = {json.dumps(character)[1:-1]: json.dumps(escape)[1:-1] for character, escape in _ESCAPES.items()}
_PLAIN_JSON = {escape: character for character, escape in _IN_JSON.items()}


class Text(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _swapped(value, _ESCAPES)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and _swapped(value, _PLAIN)


def dumps(value: object) -> str:
    return _swapped(json.dumps(value), {"\\\\": "\\\\"} | _IN_JSON)


def loads(data: str | bytes) -> Any:
    text = data if isinstance(data, str) else data.decode()
    return json.loads(_swapped(text, {"\\\\": "\\\\"} | _PLAIN_JSON))


def _swapped(text: str, table: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, table)), lambda found: table[found[0]], text)
