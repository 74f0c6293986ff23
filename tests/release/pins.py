"""What the script that pins a release and the tests of that release both do."""

import hashlib
import inspect
import json
from pathlib import Path

# Stands for the user's folder wherever a release stored an absolute path.
FOLDER = "@FOLDER@"
# A cache key holds --api-base, and a test's server has a port of its own. So the address is given in these.
ADDRESS_VARIABLES = ("OPENAI_API_BASE", "OPENAI_BASE_URL")
# The keys of these objects are data, and not fields.
MAPPINGS = ("factors", "errors")


def fields(value, prefix=""):
    """Give the dotted path of every field in a JSON value."""
    found = set()
    if isinstance(value, list):
        for item in value:
            found |= fields(item, prefix)
    if isinstance(value, dict):
        for name, item in value.items():
            found.add(prefix + name)
            if name not in MAPPINGS:
                found |= fields(item, f"{prefix}{name}.")
    return found


def model_fields(model):
    """Give the dotted path of every field of a pydantic model, those of its optional parts included."""
    schema = model.model_json_schema()

    def paths(part, prefix):
        if "$ref" in part:
            part = schema["$defs"][part["$ref"].rpartition("/")[2]]
        for option in part.get("anyOf", []):
            yield from paths(option, prefix)
        if "items" in part:
            yield from paths(part["items"], prefix)
        for name, child in part.get("properties", {}).items():
            yield prefix + name
            yield from paths(child, f"{prefix}{name}.")

    return set(paths(schema, ""))


def parameters(function):
    """Give a function's positional parameters in their order, and the default of every parameter."""
    positional = []
    defaults = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            positional.append(name)
        if parameter.kind is not parameter.VAR_KEYWORD:
            defaults[name] = "required" if parameter.default is parameter.empty else repr(parameter.default)
    return {"positional": positional, "defaults": defaults}


def behaviour(search, server, modules):
    """Give each module's design id, its answer and a digest of its requests.

    `search` runs a search in the current folder with the strategy in each_module.py.
    """
    Path("wanted.json").write_text(json.dumps(modules))
    Path("found.jsonl").write_text("")
    server.requests.clear()
    search()
    last_messages = [request["messages"][-1]["content"] for request in server.requests]
    found = {}
    for line in Path("found.jsonl").read_text().splitlines():
        entry = json.loads(line)
        name = entry.pop("name")
        begin = last_messages.index(f"Begin {name}")
        end = last_messages.index(f"End {name}")
        bodies = sorted(json.dumps(request, sort_keys=True) for request in server.requests[begin + 1 : end])
        entry["requests"] = len(bodies)
        entry["digest"] = hashlib.sha256("\n".join(bodies).encode()).hexdigest()[:16]
        found[name] = entry
    return found
