"""Read and check the user's JSON Schema for the reply."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from metasearch.errors import InputError
from metasearch.tasks.own_prompt import read_flag_file

_CONSTRAINTS = {"type", "properties", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"}
_EXAMPLE = '{"type": "object", "properties": {"answer": {"type": "string"}}}'


def read_schema(given: str | Mapping[str, Any]) -> str:
    """The schema in a file or a dict, as JSON text. Text keeps the order of the properties, which changes replies."""
    name = given if isinstance(given, str) else "schema="
    try:
        text = read_flag_file(given, "--schema") if isinstance(given, str) else json.dumps(dict(given))
        schema = _unwrapped(json.loads(text, parse_constant=_refuse_constant))
        _check(schema, name)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: this is not valid JSON ({error.msg}). Mend it.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} cannot be read as JSON ({error}). Mend it.") from None
    return json.dumps(schema)


def referred_to(reference: str, schema: dict[str, Any]) -> Any:
    """The part of `schema` that a `$ref` names. Nothing is fetched."""
    registry: Registry[Any] = Registry()
    return registry.resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def _unwrapped(schema: Any) -> Any:
    """The schema itself, if it was copied with the rest of a request's `response_format`."""
    for key in ("response_format", "json_schema", "schema"):
        if isinstance(schema, dict) and isinstance(schema.get(key), dict) and "properties" not in schema:
            schema = schema[key]
    return schema


def _check(schema: Any, name: str) -> None:
    if not (isinstance(schema, dict) and schema.keys() & _CONSTRAINTS):
        raise InputError(f"{name} is not a JSON Schema. Describe the reply, as in {_EXAMPLE}.")
    try:
        validator_for({"$schema": str(schema.get("$schema"))}, default=Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise InputError(
            f"{name} is not a valid JSON Schema at {error.json_path}: {error.message[:200]}. Mend it."
        ) from None
    for reference in _references(schema):
        try:
            referred_to(reference, schema)
        except Unresolvable:
            raise InputError(
                f"{name} refers to {reference}, which is not in it. Put that part under $defs, and refer to it there."
            ) from None


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        if isinstance(part.get("$ref"), str):
            yield part["$ref"]
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from _references(child)
