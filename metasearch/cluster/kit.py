"""What a worker is sent for a run, since it shares no disk: the task's facts, and the user's code. Never a key."""

import contextlib
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from metasearch import __version__, content
from metasearch.cluster import own_code
from metasearch.errors import InputError
from metasearch.evaluation.stage import Stage
from metasearch.models.endpoint import Endpoint
from metasearch.runtime.policy import Rule
from metasearch.runtime.tools import Toolbox, run_file
from metasearch.runtime.wire import Wire
from metasearch.tasks import Task, TaskOptions, read_task
from metasearch.tasks.marking import marking
from metasearch.tasks.task_files import named_tasks
from metasearch.tasks.tooling import open_toolbox
from metasearch.tasks.user_code import reporting

SHORTEST_KEY = 12  # characters; a shorter one is a placeholder
JUDGE = "the judge"  # no role has a space in its name
_PACKAGE = Path(__file__).parents[1]
_CONTENT = ("search_spaces", "evaluators", "archive")  # inside the package in a wheel, and beside it in a checkout


@cache
def version() -> str:
    """Two builds of one release may differ, so the engine's code and the built-in tasks' are part of it."""
    engine = (path for path in sorted(_PACKAGE.rglob("*.py")) if path.relative_to(_PACKAGE).parts[0] not in _CONTENT)
    paths = [*engine, *sorted(content.folder("evaluators").rglob("*.py"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]
    return f"metasearch {__version__} ({digest}) on Python {sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Kit:
    task: Task  # without its rows or any code
    options: TaskOptions
    files: dict[str, bytes]  # the task's, the scorer's and the tools', by their paths in `options`
    modules: dict[str, bytes]  # the user's own that those import, by path within a folder
    objects: bytes  # examples and Python functions, which may need those modules
    tools: dict[str, str]
    rules: list[Rule]
    has_scorer: bool
    endpoints: dict[str, Endpoint]  # stand-ins, whose identity is a role or JUDGE
    embeds: bool
    allow_unconfined: bool


def packed(stage: Stage, options: TaskOptions, allow_unconfined: bool) -> Kit:
    task, scorer = stage.task, (options.metric or "").rpartition(":")[0]
    paths = [path for path in (options.data if _is_code(options.data) else "", scorer, options.tools) if path]
    given = options.objects.get("TOOLS", ())
    functions = [options.objects.get("score"), *(given.values() if isinstance(given, dict) else given)]
    try:
        objects = own_code.pickled((task.examples, options.objects), filter(None, functions))
    except Exception as error:
        raise InputError(
            f"The task's examples, scorer or tools cannot be sent to workers: {error}. "
            "Make what cannot be pickled inside a function, or put the code in a task file."
        ) from None
    bare = replace(task, rows=[], given={}, examples={}, tools=Toolbox(), scorer=None, environment=None)
    vars(bare)["instructions"] = task.instructions  # they may rest on the rows
    named = {**stage.cast.roles, **({JUDGE: stage.cast.judge} if stage.cast.judge else {})}
    kit = Kit(
        task=bare,
        options=replace(options, objects={}, files={}, rubric=[], policy=None, allow=[]),
        files={path: Path(path).read_bytes() for path in paths},
        modules=own_code.imported_by(paths),
        objects=objects,
        tools=task.tools.descriptions,
        rules=list(task.tools.rules),
        has_scorer=task.scorer is not None,
        endpoints={name: Endpoint(each.name, Wire(""), name, each.price) for name, each in named.items()},
        embeds=stage.cast.similarity is not None,
        allow_unconfined=allow_unconfined,
    )
    keys = {name: key for name, key in os.environ.items() if name.endswith("_API_KEY") and len(key) >= SHORTEST_KEY}
    for name, key in keys.items():
        if any(os.fsencode(key) in code for code in [objects, *kit.files.values(), *kit.modules.values()]):
            raise InputError(f"The task's code holds the value of {name}, and would be sent to workers. Take it out.")
    return kit


@contextlib.contextmanager
def unpacked(kit: Kit) -> Iterator[Task]:
    """The task with its code loaded and its tools' servers running."""
    with tempfile.TemporaryDirectory(prefix="metasearch-") as folder, own_code.importable(kit.modules, Path(folder)):
        options, task = _moved(kit, Path(folder)), kit.task
        with reporting("The task's code cannot be loaded"):
            defined = {}
            if kit.options.data in kit.files:
                defined = vars(run_file(options.data, neighbours=False))
            elif built_in := named_tasks().get(options.data.partition(":")[0]):
                defined = vars(run_file(built_in, neighbours=False))
            examples, objects = pickle.loads(kit.objects)
        if kit.options.data not in kit.files and "environment" in defined:
            examples |= read_task(options).examples  # a built-in one's name the files of its games
        defined = defined | objects | {"POLICY": kit.rules}
        scorer = marking(options, defined).scorer if kit.has_scorer else None
        with open_toolbox(options, defined) as tools:
            if tools.descriptions.keys() != kit.tools.keys():
                raise InputError(f"It has the tools {', '.join(tools.descriptions)}, and not {', '.join(kit.tools)}.")
            tools.descriptions = kit.tools  # a description may show an address in memory, and goes into prompts
            whole = replace(task, examples=examples, scorer=scorer, environment=defined.get("environment"), tools=tools)
            vars(whole)["instructions"] = task.instructions
            yield whole


def _is_code(path: str) -> bool:
    return path.lower().endswith(".py") and Path(path).is_file()


def _moved(kit: Kit, folder: Path) -> TaskOptions:
    """The options with their files in `folder`. Folders that this machine lacks are left out."""
    options, places = kit.options, {}
    for number, (path, source) in enumerate(kit.files.items()):
        places[path] = str(place := folder / f".{number}" / Path(path).name)
        place.parent.mkdir()
        place.write_bytes(source)
    scorer, _, function = (options.metric or "").rpartition(":")
    data_dir, cwd = (path if path and Path(path).is_dir() else None for path in (options.data_dir, options.folder))
    return replace(
        options,
        data=places.get(options.data, options.data),
        metric=f"{places[scorer]}:{function}" if scorer else options.metric,
        tools=options.tools and places[options.tools],
        data_dir=data_dir,
        folder=cwd,
    )
