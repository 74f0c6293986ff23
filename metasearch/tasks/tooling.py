"""Gather a task's tools from its file, --tools and --mcp, and the policy that guards them."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from metasearch.errors import InputError
from metasearch.runtime.mcp_tools import MCP_TOKEN, mcp_server
from metasearch.runtime.policy import Rule
from metasearch.runtime.tools import Tool, Toolbox, ToolOutage, as_tools, functions_in
from metasearch.tasks.options import TaskOptions
from metasearch.tasks.tables import read_text
from metasearch.tasks.user_code import reporting

_NAME = {"type": "string", "minLength": 1}
_RULES = {
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "allow": _NAME,
            "forbid": _NAME,
            "when": {"type": "object", "additionalProperties": {"type": "object"}},
            "priority": {"type": "number"},
            "message": {"type": "string"},
            "stop": {"type": "boolean"},
            "then": {"$ref": "#"},
        },
        "additionalProperties": False,
    },
}
MAX_POLICY_CHARACTERS = 200_000


@contextlib.contextmanager
def open_toolbox(options: TaskOptions, defined: dict[str, Any]) -> Iterator[Toolbox]:
    with reporting("The task's tools cannot be used"):
        tools = as_tools(defined.get("TOOLS", ()))
    if options.tools is not None:
        tools += _from_file(options.tools)
    with contextlib.ExitStack() as stack:
        for address in options.mcp:
            tools += _served(address, options.folder, stack)
        if twice := [name for name, uses in Counter(tool.name for tool in tools).items() if uses > 1]:
            raise InputError(f"Two tools are named {twice[0]}. Rename one, or leave out its file or server.")
        toolbox = Toolbox(tools, _rules(options, defined, tools))
        if toolbox.withheld and not toolbox.descriptions:
            raise InputError(
                f"None of the tools is allowed: {', '.join(toolbox.withheld)}. A search calls tools many times, so a "
                "server's need your leave unless it marks them read-only. Pass --allow NAME for each, or --policy."
            )
        yield toolbox


def _from_file(path: str) -> list[Tool]:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Pass --tools a Python file of functions.")
    with reporting(f"--tools {path} cannot be loaded"):
        tools = as_tools(functions_in(path))
    if not tools:
        raise InputError(f"--tools {path} defines no function. Each tool is a function with types and a docstring.")
    return tools


def _served(address: str, folder: str | None, stack: contextlib.ExitStack) -> list[Tool]:
    if re.match(r"https?://[^/]*@", address):
        raise InputError(f"--mcp is stored with the run, so it may hold no password. Put a token in {MCP_TOKEN}.")
    try:
        return stack.enter_context(mcp_server(address, folder))
    except ToolOutage as error:
        raise InputError(f"--mcp {address}: {error}. Check the command or the URL.") from None


def _rules(options: TaskOptions, defined: dict[str, Any], tools: list[Tool]) -> list[Rule]:
    """Without a policy, the user's own functions are allowed, and a server's tools that only read."""
    if options.policy is not None:
        rules = _policy_file(Path(options.policy))
    else:
        rules = defined.get("POLICY", Toolbox(tools).rules)
    where = options.policy or "POLICY"
    _check_rules(where, rules, tools)
    allowed: list[Rule] = [{"allow": name} for name in options.allow]
    _check_rules("--allow", allowed, tools)
    return [*rules, *allowed]


def _policy_file(path: Path) -> Any:
    text = read_text(path)
    try:
        if len(text) > MAX_POLICY_CHARACTERS or any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise ValueError(f"it may have {MAX_POLICY_CHARACTERS:,} characters, and no aliases")
        return json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a policy ({' '.join(str(error).split())[:200]}). Mend it.") from None


def _check_rules(where: str, rules: Any, tools: list[Tool]) -> None:
    """A misspelt tool or keyword would otherwise make a rule that guards nothing."""
    if rules == []:
        return
    from jsonschema import Draft202012Validator as Schema
    from jsonschema import SchemaError

    for problem in Schema(_RULES).iter_errors(rules):
        raise InputError(f"{where}: {problem.message[:200]}. A policy is a list of rules such as `- allow: NAME`.")
    for rule in rules:
        if ("allow" in rule) == ("forbid" in rule):
            raise InputError(f"{where}: each rule needs either `allow: NAME` or `forbid: NAME`.")
        pattern = rule.get("allow") or rule["forbid"]
        named = [tool for tool in tools if fnmatchcase(tool.name, pattern)]
        if not named:
            names = ", ".join(tool.name for tool in tools)
            raise InputError(f"{where}: no tool is named {pattern}. The tools are: {names or 'none'}.")
        for argument, schema in rule.get("when", {}).items():
            if not any(argument in tool.parameters for tool in named):
                raise InputError(f"{where}: {pattern} has no argument {argument}. Check its spelling.")
            try:
                Schema.check_schema(schema)
                checked = set(Schema.VALIDATORS) - {"format", "$ref", "$dynamicRef"} | {"then", "else", "description"}
                if unknown := set(_keywords(schema)) - checked:
                    raise SchemaError(f"{min(unknown)!r} is no keyword that is checked")
            except SchemaError as error:
                raise InputError(f"{where}: the condition on {argument} is wrong: {error.message}. Mend it.") from None
        _check_rules(where, rule.get("then", []), tools)


def _keywords(schema: Any) -> Iterator[str]:
    """The keywords that a JSON schema uses, at any depth."""
    from referencing.jsonschema import DRAFT202012

    if isinstance(schema, dict):
        yield from schema
        for part in DRAFT202012.subresources_of(schema):
            yield from _keywords(part)
