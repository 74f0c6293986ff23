"""The user's functions, as tools that a design calls by name."""

import asyncio
import functools
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import SourceFileLoader
from typing import Any

from metasearch.runtime.wire import well_formed

Tools = Mapping[str, Callable[..., object]] | Iterable[Callable[..., object]]

TOOL_OUTPUT = 20_000


class Toolbox:
    def __init__(self, tools: Tools = ()) -> None:
        functions = dict(tools) if isinstance(tools, Mapping) else {tool.__name__: tool for tool in tools}
        self._functions = {name: _checked(function) for name, function in functions.items()}
        self.descriptions = {name: _description(name, function) for name, function in sorted(functions.items())}

    def call(self, name: str, args: Mapping[str, Any]) -> str:
        """A call that does not fit the function's types never reaches it. Errors are text, for a model to read."""
        if name not in self._functions:
            return f"Error: there is no tool {name!r}"
        try:
            result = self._functions[name](**args)
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
        except (Exception, SystemExit) as error:
            text = f"Error: {type(error).__name__}: {error}"
        return well_formed(text[:TOOL_OUTPUT])


def functions_in(path: str) -> list[Callable[..., object]]:
    """Run a Python file, and return the functions that it defines whose names start with a letter."""
    name = "metasearch_tools"
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, path))
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = inspect.getmembers(module, lambda value: inspect.isfunction(inspect.unwrap(value)))
    return [function for key, function in found if key[0] != "_" and function.__module__ == name]


def _checked(function: Callable[..., object]) -> Callable[..., object]:
    import pydantic  # it comes with litellm

    @functools.wraps(function)
    def call(*args: object, **named: object) -> object:
        result = function(*args, **named)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    return pydantic.validate_call(config={"arbitrary_types_allowed": True})(call)


def _description(name: str, function: Callable[..., object]) -> str:
    return " ".join(f"{name}{inspect.signature(function)}: {inspect.getdoc(function) or ''}".split()).rstrip(":")
