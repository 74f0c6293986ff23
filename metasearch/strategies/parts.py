"""Pools of parts, and edits that change one part: what AgentSwift and AgentSquare have in common."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator

from metasearch.design import Design, DesignError, check
from metasearch.design.source import definitions, reachable, render
from metasearch.runtime.text import clipped
from metasearch.space import NONE, SLOTS, Space
from metasearch.space.frames import frame_source
from metasearch.space.space import GUIDANCE
from metasearch.store import Trial

MODULE_CHARACTERS = 6000

Pools = dict[str, dict[str, str]]  # slot, then a part's name, then a source that holds it
Swap = tuple[str, str]  # a slot and a part's name


def pools(space: Space, proven: Iterable[Trial]) -> Pools:
    """The space's modules, and the invented parts of `proven`."""
    sources: Pools = {}
    for slot, modules in space.modules.items():
        sources[slot] = {name: module.source for name, module in modules.items()}
    for trial in proven:
        for slot in SLOTS:
            if trial.factors[slot] != NONE:
                sources[slot].setdefault(trial.factors[slot], trial.source)
    return sources


def catalogue(parts: Pools) -> str:
    lines = []
    for slot in SLOTS:
        lines += [f"- {slot}: {name} ({summary(slot, source)})" for name, source in parts[slot].items()]
    return "\n".join(lines)


def code_listing(parts: Pools, slot: str) -> str:
    """The code of each part for a slot, under its name."""
    return "\n\n".join(f"## {name}\n```python\n{_code(slot, source)}\n```" for name, source in parts[slot].items())


def _code(slot: str, source: str) -> str:
    """The slot's function and its own helpers, without those that every design has."""
    pool = definitions(source)
    shared = {name for part in definitions(frame_source(False)) if not part.is_import for name in part.binds}
    own = reachable(pool, [part for part in pool if slot in part.binds], stop={*SLOTS, *shared})
    return clipped(render(own).strip(), MODULE_CHARACTERS)


def summary(slot: str, source: str) -> str:
    """The docstring of the slot's function, or else its code, cut to one short line."""
    part = next((part for part in definitions(source) if slot in part.binds), None)
    if part is None:
        return ""
    docstring = ast.get_docstring(part.node) if isinstance(part.node, ast.FunctionDef) else None
    text = docstring or part.text
    return " ".join(text.split())[:300]


def possible_swaps(parts: Pools, parent: Trial) -> list[Swap]:
    return [(slot, name) for slot in SLOTS for name in parts[slot] if name != parent.factors[slot]]


def named_swaps(reply: str, possible: list[Swap]) -> list[Swap]:
    """The possible swaps that the reply names, in lines such as `slot: name`."""
    lines = re.findall(rf"({'|'.join(SLOTS)})[*` ]*:[*` ]*([\w-]+)", reply, re.I)
    return [(slot.lower(), name) for slot, name in lines if (slot.lower(), name) in possible]


def swapped(space: Space, design: Design, parts: Pools, swaps: Iterable[Swap]) -> Iterator[tuple[Swap, Design]]:
    """Each swap applied alone, if that makes another valid design. A part need not fit a parent that a model wrote."""
    for slot, name in dict.fromkeys(swaps):
        with contextlib.suppress(DesignError):
            child = space.graft(design, parts[slot][name], slot)
            check(child.source)
            if child.id != design.id:
                yield (slot, name), child


def one_change(space: Space, before: Design, after: Design, asked: str) -> Design:
    """Keep an edit to one part. If `after` changes several, only one change is kept: the one `asked` for, if made."""
    old = space.factors(before)
    new = space.factors(after)
    changed = {name.partition(".")[0] for name in old | new if old.get(name) != new.get(name)}
    parts = [part for part in dict.fromkeys([asked, *SLOTS, GUIDANCE]) if part.lower() in changed]
    return after if len(parts) <= 1 else space.graft(before, after.source, parts[0])
