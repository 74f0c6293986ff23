"""A knob is a parameter of a top-level function with a `Literal` type and a default."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from metasearch.design.source import definitions, parse

Value = str | int | float | bool | None


@dataclass(frozen=True)
class Knob:
    name: str  # function.parameter
    value: Value
    choices: tuple[Value, ...]


def knobs(source: str) -> list[Knob]:
    return [knob for part in definitions(source) for knob in _knobs_of(part.text)]


@lru_cache(maxsize=1024)
def _knobs_of(definition: str) -> tuple[Knob, ...]:
    if "Literal" not in definition:
        return ()
    return tuple(knob for knob, _ in knob_defaults(parse(definition).body))


@lru_cache(maxsize=2**12, typed=True)
def set_knob(source: str, name: str, value: Value) -> str:
    """`source` with one default changed and nothing else."""
    default = next(node for knob, node in knob_defaults(parse(source).body) if knob.name == name)
    lines = source.encode().splitlines(keepends=True)  # the parser counts columns in bytes
    before = b"".join(lines[: default.lineno - 1]) + lines[default.lineno - 1][: default.col_offset]
    end = default.end_lineno or default.lineno
    after = lines[end - 1][default.end_col_offset :] + b"".join(lines[end:])
    return f"{before.decode()}{value!r}{after.decode()}"


def knob_defaults(statements: Iterable[ast.stmt]) -> Iterator[tuple[Knob, ast.expr]]:
    """Each knob, with the node that holds its value."""
    for function in statements:
        if not isinstance(function, ast.FunctionDef):
            continue
        for arg, default in _parameters_with_defaults(function.args):
            hint = arg.annotation
            if not (isinstance(hint, ast.Subscript) and ast.unparse(hint.value).endswith("Literal")):
                continue
            choices = hint.slice.elts if isinstance(hint.slice, ast.Tuple) else [hint.slice]
            if values := _plain_values([default, *choices]):
                yield Knob(f"{function.name}.{arg.arg}", value=values[0], choices=values[1:]), default


def _parameters_with_defaults(args: ast.arguments) -> list[tuple[ast.arg, ast.expr]]:
    first_with_default = len(args.args) - len(args.defaults)
    positional = zip(args.args[first_with_default:], args.defaults, strict=False)
    keyword_only = zip(args.kwonlyargs, args.kw_defaults, strict=True)
    return [(arg, default) for arg, default in [*positional, *keyword_only] if default]


def _plain_values(nodes: list[ast.expr]) -> tuple[Value, ...]:
    try:
        values = tuple(ast.literal_eval(node) for node in nodes)
    except (ValueError, TypeError):
        return ()
    return values if all(isinstance(value, Value) for value in values) else ()
