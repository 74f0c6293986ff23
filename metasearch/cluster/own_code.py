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
        for module in _imports(path, path.relative_to(folder).parts[:-1]):
            if module[0] == "metasearch":
                continue
            for file in _files_of(module, folder):
                name = file.relative_to(folder).as_posix()
                if name not in found:
                    found[name] = file.read_bytes()
                    waiting.append((folder, file))
    return found


def _files_of(module: list[str], folder: Path) -> Iterator[Path]:
    """The files in `folder` of a module and of the packages above it."""
    for end in range(1, len(module) + 1):
        stem = folder.joinpath(*module[:end])
        yield from (file for file in (stem / "__init__.py", stem.with_name(f"{stem.name}.py")) if file.is_file())


def _imports(path: Path, package: tuple[str, ...]) -> Iterator[list[str]]:
    """The parts of each dotted name that a file imports."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # a module that is imported only in a branch may be broken
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from ([*above, *module, alias.name] for alias in node.names)


def pickled(value: object, functions: Iterable[object]) -> bytes:
    """What is defined beside `functions` travels by value, so only the names that they use go with them."""
    files = (getattr(inspect.getmodule(function), "__file__", None) for function in functions)
    folders = {Path(file).parent for file in files if file}
    with _LOADING, contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            attributes = getattr(module, "__dict__", {})  # a lazy module would import itself to answer getattr
            path = Path(attributes.get("__file__") or "")
            is_own = any(map(path.is_relative_to, folders)) and not _is_installed(path)
            if is_own and module.__name__ == name:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps(value))


def _is_installed(path: Path) -> bool:
    roots = [sys.prefix, sys.base_prefix, str(Path(__file__).parents[1])]
    return "site-packages" in path.parts or any(map(path.is_relative_to, roots))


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
