"""Make one design from two pieces of source."""

import ast
import copy
from collections.abc import Sequence
from functools import lru_cache, reduce

from metasearch.design.source import Definition, definitions, reachable, render

TUNING = "TUNING"  # advice and demonstrations by function, which `ctx` reads


def merge(*sources: str) -> str:
    """One file in which each source's top-level definitions replace earlier ones of the same name."""
    return _file(reduce(_replace, [list(definitions(source)) for source in sources]))


@lru_cache(maxsize=2**12)
def graft(parent: str, donor: str, name: str, shared: frozenset[str]) -> str:
    """`parent` with the donor's function `name` and that function's helpers.

    The parent keeps its own version of the names in `shared`. A helper whose name the parent
    already uses for something else is renamed.
    """
    pool, own = definitions(donor), definitions(parent)
    names = {bound for part in own for bound in part.binds}
    incoming = reachable(pool, [part for part in pool if name in part.binds], stop=names & shared)
    others = [part for part in own if name not in part.binds]
    kept = reachable(others, [part for part in others if not part.binds or part.binds & shared])
    same = {part.text for part in kept}
    taken = {bound for part in kept if not part.is_import for bound in part.binds}
    clashes = {bound for part in incoming if not part.is_import and part.text not in same for bound in part.binds}
    renames = {bound: f"{name}_{bound}" for bound in clashes & taken}
    return _file(_replace(own, [_renamed(part, renames) for part in incoming]))


def _replace(old: Sequence[Definition], new: Sequence[Definition]) -> list[Definition]:
    replaced = {name for part in new for name in part.binds}
    restated = {part.text for part in new}
    return [*(part for part in old if _survives(part, replaced, new) and part.text not in restated), *new]


def _file(pool: Sequence[Definition]) -> str:
    """Whatever `workflow` does not need is left out, and the order depends on the content alone."""
    roots = [part for part in pool if not part.binds or TUNING in part.binds or _registers_itself(part, pool)]
    return render(reachable(pool, [*roots, *(part for part in pool if "workflow" in part.binds)]))


def _survives(part: Definition, replaced: set[str], new: Sequence[Definition]) -> bool:
    if part.is_import:  # "import os" and "import os.path" bind one name and are both needed
        rebound = {name for other in new if not isinstance(other.node, type(part.node)) for name in other.binds}
        return not part.binds & (rebound if isinstance(part.node, ast.Import) else replaced)
    if not part.binds:  # a statement that fills in a table goes when the table does
        return not replaced & set(part.uses)
    return not part.binds <= replaced


def _registers_itself(part: Definition, pool: Sequence[Definition]) -> bool:
    """A function under one of the design's own decorators may be in use though nothing names it."""
    decorators = getattr(part.node, "decorator_list", [])
    names = {node.id for decorator in decorators for node in ast.walk(decorator) if isinstance(node, ast.Name)}
    return any(names & other.binds for other in pool if not other.is_import)


def _renamed(part: Definition, renames: dict[str, str]) -> Definition:
    if not renames.keys() & {*part.binds, *part.uses}:
        return part
    tree = copy.deepcopy(part.node)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = renames.get(node.id, node.id)
    if isinstance(tree, ast.FunctionDef | ast.ClassDef):
        tree.name = renames.get(tree.name, tree.name)
    return definitions(ast.unparse(tree))[0]
