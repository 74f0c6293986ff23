"""ALFWorld: household chores as text games, on its TextWorld engine.

The splits are the publisher's: train, valid_seen to validate, and valid_unseen to test. alfworld:look_at_obj_in_light
keeps only that kind. The games mark no subgoals, so progress equals success. Shridhar et al. 2021.
"""

import json
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from metasearch.tasks.published import Download, Published, chosen, found_in

_GAMES = Download(
    "https://github.com/alfworld/alfworld/releases/download/0.4.0/json_2.1.2_tw-pddl.zip",
    "eea90499df27b9cb3147d1d1927264146d38194b575e25f70a82875545742dcb",
    ["json_2.1.1"],
)
PUBLISHED = Published(
    "github.com/alfworld/alfworld",
    "MIT",
    "alfworld",
    [_GAMES],
    ("alfworld", "alfworld"),
    "a C++ compiler to install it",
)
INSTRUCTIONS = (
    'Do the chore. Name things with their numbers, as in "go to desk 1". "valid actions" lists what you can do.'
)
METRIC = "success"
MAX_STEPS = 50

_SPLITS = {"train": "train", "valid_seen": "validation", "valid_unseen": "test"}
_ENGINE = threading.Lock()  # its parser and planner keep their state in globals
_IDLE: list[Any] = []  # each engine loads a 34 MB copy of the planner, and unloading one crashes the others


def examples(folder: Path, part: str) -> Iterator[dict[str, Any]]:
    paths = [path for path in found_in(folder, "game.tw-pddl") if path.parents[2].name != "valid_train"]
    kinds = {path: path.parents[1].name.partition("-")[0] for path in paths}
    wanted = chosen(kinds.values(), part)
    for path in (path for path in paths if kinds[path] in wanted):
        game = json.loads(path.read_bytes())
        if game.get("solvable", True):
            goal = re.findall(r'Your task is to: ([^"]+)', game["grammar"])[0]
            yield {"input": goal, "game": path, "split": _SPLITS.get(path.parents[2].name, "")}


class Household:
    def __init__(self, example: dict[str, Any]) -> None:
        self._game = json.loads(example["game"].read_bytes())

    def reset(self) -> str:
        with _ENGINE:
            from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
            from textworld.envs import PddlEnv

            self.engine = _IDLE.pop() if _IDLE else AlfredDemangler(PddlEnv())
            self.engine.load(self._game)
            self._state = self.engine.reset()
        forms = sorted({re.sub(r"\[?\{[^}]*\}\]?", "X", form) for form in self._state["command_templates"]})
        room = self._state.feedback.split("\n\n")[1]
        return f"{room}\nActions: {'; '.join(forms)}"

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        if action.lower() == "valid actions":
            return "; ".join(self._state["admissible_commands"]), 0, False, False, {}
        with _ENGINE:
            self._state, reward, done = self.engine.step(action.lower())
        return self._state.feedback, reward, done, False, {"success": self._state["won"]}

    def close(self) -> None:
        if hasattr(self, "engine"):
            _IDLE.append(self.engine)


environment = Household
