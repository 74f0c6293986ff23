"""Find a space by name or path, and read its module files. Their code is parsed here, never run."""

import hashlib
import math
import tomllib
from functools import lru_cache
from pathlib import Path

from metasearch import content
from metasearch.design import DesignError, check, merge
from metasearch.design.source import Definition, definitions, render
from metasearch.errors import InputError
from metasearch.space.space import SLOTS, Module, Space, constant

Choice = dict[str, dict[str, list[str]]]  # "include" or "exclude", then slot, then module names


def named_spaces() -> dict[str, Path]:
    return {path.stem: path for path in sorted(content.folder("search_spaces").glob("*.toml"))}


def load_space(name: str = "default", metric: str | None = None, *, tools: bool = False, roles: bool = False) -> Space:
    """A named space, or a folder whose modules join the shipped ones. With `metric`, only those that can help."""
    shipped = content.folder("search_spaces")
    frame = (shipped / "frame.py").read_text(encoding="utf-8")
    known, own = _modules(shipped, frame), []
    if not (listing := named_spaces().get(name)):
        listing = Path(name, "default.toml")
        own = _modules(Path(name), frame)
        if not own and not listing.is_file():
            raise InputError(
                f"There is no space {name!r}. Pass {', '.join(named_spaces())} to --space, "
                "or a folder with modules in workflows/, planning/, memory/ or tools/."
            )
    choice = _choice(listing if listing.is_file() else named_spaces()["default"], [*known, *own])
    offered = [m for m in known if _is_chosen(m, choice)]
    offered += [m for m in own if _is_chosen(m, choice) or not listing.is_file()]
    has = {metric, *["tools"] * tools, *["roles"] * roles}
    offered = [m for m in offered if not m.helps or has & set(m.helps) or (not metric and "roles" not in m.helps)]
    if not any(module.slot == "workflow" for module in offered):
        raise InputError(f"The space {name!r} has no workflow for this task. Include one in {listing}.")
    return Space(frame, [*known, *own], offered)


def own_modules_hash(name: str) -> str:
    """Text that changes when a file in the user's own space does. It is empty for a shipped space."""
    if name in named_spaces():
        return ""
    paths = sorted([*Path(name).glob("*/[!._]*.py"), *Path(name).glob("default.toml")])
    return " " + hashlib.sha256(b"\0".join(path.name.encode() + path.read_bytes() for path in paths)).hexdigest()[:16]


def library(name: str) -> str:
    """The definitions in a shipped file of parts, which a strategy builds designs from."""
    text = (content.folder("search_spaces") / "parts" / f"{name}.py").read_text(encoding="utf-8")
    return render(_own(text))


def _own(text: str) -> list[Definition]:
    """A file imports from the frame only to satisfy linters; in a design they share one file."""
    return [part for part in definitions(text) if not part.text.startswith("from search_spaces")]


def _modules(folder: Path, frame: str) -> list[Module]:
    paths = {slot: (folder / ("workflows" if slot == "workflow" else slot)).glob("[!._]*.py") for slot in SLOTS}
    return [_module(slot, path, frame) for slot in SLOTS for path in sorted(paths[slot])]


def _module(slot: str, path: Path, frame: str) -> Module:
    try:
        text = path.read_text(encoding="utf-8-sig")
        source = _framed(slot, text, frame)
        cost, helps = constant(text, "COST", 1.0), constant(text, "HELPS", ())
        if not (isinstance(cost, int | float) and 0 < cost < math.inf and isinstance(helps, tuple | list)):
            raise DesignError("COST must be a number above zero, and HELPS a tuple of names")
    except (DesignError, OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be a module: {error}. Mend it, or move it out of the folder.") from None
    return Module(slot, path.stem, source, cost, tuple(helps))


@lru_cache(maxsize=256)
def _framed(slot: str, text: str, frame: str) -> str:
    own = _own(text)
    if not any(slot in part.binds for part in own):
        raise DesignError(f"it does not define {slot}()")
    source = render([*(part for part in definitions(frame) if slot not in part.binds), *own])
    check(merge("def workflow(ctx):\n    return answer(ctx, opening(ctx))\n", source))
    return source


def _choice(path: Path, modules: list[Module]) -> Choice:
    try:
        choice = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}. Mend or remove it.") from None
    for kind, table in choice.items():
        if kind not in ("include", "exclude") or not isinstance(table, dict):
            raise InputError(f"{path} has {kind!r}, but may hold only the tables [include] and [exclude].")
        for slot, names in table.items():
            valid = [module.name for module in modules if module.slot == slot]
            if not valid or not isinstance(names, list) or any(name not in valid for name in names):
                cure = f"List some of {', '.join(valid)}" if valid else f"The slots are {', '.join(SLOTS)}"
                raise InputError(f"{path}: {slot} = {names!r} names no modules. {cure}.")
    return choice


def _is_chosen(module: Module, choice: Choice) -> bool:
    included = choice.get("include", {}).get(module.slot, [module.name])
    return module.name in included and module.name not in choice.get("exclude", {}).get(module.slot, [])
