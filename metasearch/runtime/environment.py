"""One episode in a text environment that has Gymnasium's reset and step."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from metasearch.runtime.text import clipped, well_formed

_ACT_PURPOSE = "Take one step in the environment, and see what follows."
_ACT_PARAMETERS = {"type": "object", "properties": {"action": {"type": "string"}}, "required": ["action"]}
ACT = {"act": f"act(action: str): {_ACT_PURPOSE}"}
ACT_SPEC = {"act": {"name": "act", "description": _ACT_PURPOSE, "parameters": _ACT_PARAMETERS}}
WINDOW = 24_000  # the characters of past steps that a prompt starts out with room for
OBSERVATION_CHARACTERS = 20_000
ACTION_CHARACTERS = 20_000


class Environment(Protocol):
    def reset(self, **options: Any) -> Any:
        """The first observation, alone or with an info dict."""

    def step(self, action: str) -> tuple[Any, ...]:
        """The observation, the reward, terminated, truncated, and an info dict that may hold success and progress."""


class Step(NamedTuple):
    action: str
    observation: str


class Playthrough:
    def __init__(self, environment: Environment, max_steps: int, seed: object = None) -> None:
        opened = environment.reset() if seed is None else environment.reset(seed=seed)
        self.opening = _observed(opened[0] if isinstance(opened, tuple) else opened)
        self.steps: list[Step] = []
        self.done = False
        self.success = False
        self.progress = 0.0
        self.feedback = ""
        self._environment = environment
        self._max_steps = max_steps
        self._reward = 0.0
        self._lock = threading.Lock()

    def task(self, goal: str) -> str:
        return f"{goal}\n\n{self.opening}".strip()

    def act(self, action: str) -> str:
        with self._lock:
            if self.done:
                return "The episode is over."
            action = well_formed(action[:ACTION_CHARACTERS])
            match outcome := self._environment.step(action):
                case (observation, reward, _, *_, Mapping() as info) if hasattr(reward, "__float__"):
                    ends = outcome[2:-1]
                case _:
                    raise TypeError(
                        f"step returned {repr(outcome)[:200]}, not (observation, reward, terminated, truncated, info)"
                    )
            self.steps.append(Step(action, _observed(observation)))
            self._reward += reward
            self.success = bool(info.get("success", info.get("is_success", ends[0] and reward > 0)))
            reached = float(info.get("progress", self._reward))
            if not math.isfinite(reached):
                raise ValueError(f"a step's reward and progress must be finite, not {reached}")
            self.progress = 1.0 if self.success else max(self.progress, min(reached, 1))
            self.feedback = str(info.get("feedback", ""))
            self.done = any(ends) or self.success or len(self.steps) >= self._max_steps
            return self.steps[-1].observation

    @property
    def transcript(self) -> str:
        return transcript(self.opening, self.steps)


def transcript(opening: str, steps: Sequence[Step], most: int = OBSERVATION_CHARACTERS) -> str:
    """`most` bounds each observation."""
    lines = [clipped(opening, most), *(f"> {step.action}\n{clipped(step.observation, most)}" for step in steps)]
    return "\n".join(filter(None, lines))


def recent_turns(steps: Sequence[Step], room: int) -> list[dict[str, str]]:
    """The latest steps in full. Of earlier ones only the actions are kept, in a quarter of the room.

    The cut moves seldom, and then far, so that prompts go on sharing the start that a provider has cached.
    """
    shown = [Step(clipped(step.action, room // 4), clipped(step.observation, room // 2)) for step in steps]
    start = size = 0
    for index, step in enumerate(shown):
        if (size := size + len("".join(step))) > room * 3 // 4:
            while size > room * 3 // 8 and start < index:
                size -= len("".join(shown[start]))
                start += 1
    if start:
        earlier = "; ".join(step.action for step in shown[:start])[-(room // 4) :]
        shown[start] = shown[start]._replace(observation=f"(Earlier actions: {earlier})\n{shown[start].observation}")
    turns: list[dict[str, str]] = []
    for action, observation in shown[start:]:
        turns += [
            {"role": "assistant", "content": f"Answer: {action}"},
            {"role": "user", "content": observation or "."},
        ]
    return turns


def _observed(observation: object) -> str:
    if isinstance(observation, Mapping):
        observation = "\n".join(f"{name}: {value}" for name, value in observation.items())
    return well_formed(clipped(str(observation).strip(), OBSERVATION_CHARACTERS))
