"""The user's own modules: which of them a task needs, and making them importable on a worker."""

import ast
import contextlib
import importlib
import inspect
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import cloudpickle

from metasearch.errors import InputError

_LOADING = threading.Lock()
_IN_USE: dict[Path, dict[str, bytes]] = {}  # the modules of each run on this worker, by its folder


def imported_by(paths: Iterable[str]) -> dict[str, bytes]:
    """The files beside `paths` that they import, however indirectly, by their paths within that folder."""
    found: dict[str, bytes] = {}
    waiting = [(Path(path).absolute().parent, Path(path).absolute()) for path in paths]
    while waiting:
        folder, path = waiting.pop()
        for parts in _imports(path, path.relative_to(folder).parts[:-1]):
            stems = [folder.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)]
            for file in (each for stem in stems for each in (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))):
                if (
                    (name := file.relative_to(folder).as_posix()) not in found
                    and parts[0] != "metasearch"
                    and file.is_file()
                ):
                    found[name] = file.read_bytes()
                    waiting.append((folder, file))
    return found


def _imports(path: Path, package: tuple[str, ...]) -> Iterator[list[str]]:
    with contextlib.suppress(SyntaxError, ValueError):  # a module that is imported only in a branch may be broken
        for node in ast.walk(ast.parse(path.read_bytes())):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
                above = package[: len(package) + 1 - level] if level else ()
                yield [*above, *filter(None, f"{module}.{alias.name}".split("."))]


def pickled(value: object, functions: Iterable[object]) -> bytes:
    """What is defined beside `functions` travels by value, so only the names that they use go with them."""
    files = filter(None, (getattr(inspect.getmodule(function), "__file__", None) for function in functions))
    folders, installed = (
        {Path(file).parent for file in files},
        [sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])],
    )
    with _LOADING, contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            beside = any(map(path.is_relative_to, folders)) and not any(map(path.is_relative_to, installed))
            if beside and "site-packages" not in path.parts and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(value))


@contextlib.contextmanager
def importable(modules: dict[str, bytes], folder: Path) -> Iterator[None]:
    """A worker outlives runs, so an earlier run's modules of the same names are forgotten."""
    with _LOADING:
        for name, source in modules.items():
            if any(other.get(name, source) != source for other in _IN_USE.values()):
                raise InputError(
                    f"Another run there has a different {name}. Rename yours, or wait until that one ends."
                )
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(source)
        for name in modules:
            sys.modules.pop(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
        _IN_USE[folder] = modules
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
    try:
        yield
    finally:
        with _LOADING:
            del _IN_USE[folder]
            sys.path[:] = [path for path in sys.path if not path.startswith(str(folder))]
