"""ScienceWorld: school science experiments of 30 kinds, in its own simulator.

Each kind gives 4 of its train variations, 2 of dev and 2 of test, with the simulator's "easy" simplifications.
scienceworld:boil,melt keeps only those kinds. Progress is the simulator's highest score. Wang et al. 2022.
"""

import atexit
import queue
import shutil
from collections.abc import Iterator
from typing import Any

from joblib import Memory

from metasearch.errors import InputError
from metasearch.runtime.serving import cache_folder
from metasearch.tasks.published import Published, chosen

PUBLISHED = Published(
    "github.com/allenai/ScienceWorld", "Apache-2.0", extra=("scienceworld", "scienceworld"), needs="Java"
)
INSTRUCTIONS = 'Carry out the experiment. "focus on" the wrong thing fails it, so use that only as the task says.'
METRIC = "progress"
MAX_STEPS = 100

_VARIATIONS = {"train": ("train", 4), "validation": ("dev", 2), "test": ("test", 2)}
_IDLE: queue.SimpleQueue[Any] = queue.SimpleQueue()  # simulators take seconds to start, and end with this process


def examples(part: str) -> Iterator[dict[str, Any]]:
    if not shutil.which("java"):
        raise InputError("scienceworld needs Java on the PATH. On Debian: apt install default-jre-headless")
    from scienceworld import __version__
    from scienceworld.constants import ID2TASK

    described = Memory(cache_folder() / "data" / f"scienceworld-{__version__}", verbose=0).cache(_variations)
    for name in chosen(ID2TASK.values(), part):
        yield from described(name)


def _variations(name: str) -> list[dict[str, Any]]:
    simulator = _simulator()
    found = []
    simulator.load(name, 0, "easy")
    for split, (theirs, most) in _VARIATIONS.items():
        numbers = getattr(simulator, f"get_variations_{theirs}")()
        for number in numbers[:: max(len(numbers) // most, 1)][:most]:
            simulator.load(name, number, "easy")
            found.append({"input": simulator.get_task_description(), "kind": name, "variation": number, "split": split})
    _IDLE.put(simulator)
    return found


def _simulator() -> Any:
    from scienceworld import ScienceWorldEnv

    try:
        return _IDLE.get_nowait()
    except queue.Empty:
        return ScienceWorldEnv(envStepLimit=10**6)  # it counts ticks, of which a wait is ten


@atexit.register
def _end_simulators() -> None:
    """One closes when it is dropped. Left until Python has taken its modules apart, that would print a traceback."""
    while not _IDLE.empty():
        _IDLE.get()


class Laboratory:
    def __init__(self, example: dict[str, Any]) -> None:
        self.simulator = _simulator()
        self.simulator.load(example["kind"], example["variation"], "easy")

    def reset(self) -> str:
        room = self.simulator.reset()[0]
        return f"{room}\nActions: {'; '.join(a for a in self.simulator.get_possible_actions() if a != 'reset task')}"

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if action.lower().startswith("reset"):  # it would undo a failure
            return "That is not allowed here.", 0, False, False, {"progress": 0}
        observation, reward, done, info = self.simulator.step(action)
        failed = "The last action failed the task." if info["score"] < 0 else ""
        outcome = {"success": info["score"] == 100, "progress": info["score"] / 100, "feedback": failed}
        return observation, reward / 100, done, False, outcome

    def close(self) -> None:
        _IDLE.put(self.simulator)


environment = Laboratory
