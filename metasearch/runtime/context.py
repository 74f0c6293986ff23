"""`ctx`: everything that a design can see and do."""

import ast
import builtins
import contextvars
import io
import json
import random
import sys
import traceback
import types
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.environment import ACT, WINDOW, Step, recent_turns
from metasearch.runtime.recall import Example, Memory
from metasearch.runtime.wire import REFUSED

T = TypeVar("T")
R = TypeVar("R")

MAP_THREADS = 16
SAMPLING_TEMPERATURE = 0.7
PYTHON_STEPS = 2_000_000
PYTHON_OUTPUT = 2_000
SMALLEST_WINDOW = 500
EXECUTOR = "default"  # the role of the run's own model


class Host(Protocol):
    """What stands behind `ctx`: the trusted process during a search, or litellm in an export."""

    tools: Mapping[str, str]
    models: Sequence[str]  # by role, the cheapest first

    def llm(self, request: dict[str, Any], position: str, order: Sequence[int]) -> str: ...

    def recall(self, query: str, k: int, worked: bool) -> list[Example]: ...

    def call(self, name: str, args: dict[str, Any], order: Sequence[int]) -> str: ...

    def act(self, action: str, order: Sequence[int]) -> tuple[str, bool]:
        """The observation, and whether the episode is over."""


@dataclass
class _Branch:
    """One line of execution. A call's position in it does not depend on which thread runs first."""

    path: str = ""
    order: tuple[int, ...] = ()  # sorts calls as if each branch of a map had run in turn
    site: str = ""  # the design's function that started it
    steps: int = 0
    maps: int = 0
    requests: Counter[str] = field(default_factory=Counter)

    def next_place(self) -> tuple[int, ...]:
        self.steps += 1
        return (*self.order, self.steps)


class Context:
    def __init__(self, task: str, instructions: str, answers: AnswerFormat, host: Host) -> None:
        self.task = task
        self.instructions = instructions
        self.interactive = answers.kind == "action"
        self.tools = {**host.tools, **ACT} if self.interactive else host.tools
        self.done = False
        self.steps: list[Step] = []
        self.window = WINDOW
        self.state: dict[str, Any] = {}
        self.models = tuple(host.models)
        self.tuning: Mapping[str, Mapping[str, Any]] = {}
        self._answers = answers
        self._host = host
        self._root = _Branch()
        self._once: dict[str, Future[Any]] = {}
        self._branch: contextvars.ContextVar[_Branch] = contextvars.ContextVar("branch")

    def llm(
        self,
        prompt: str | Sequence[Mapping[str, str]],
        *,
        system: str | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        model: str | None = None,
    ) -> str:
        """Make one model call and return the reply's text."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if system:
            messages = [{"role": "system", "content": system}, *messages]
        site = self._site()
        sent = _tuned(messages, self.tuning.get(site, {}))
        request = {
            "messages": [{"role": message["role"], "content": message["content"]} for message in sent],
            "temperature": None if temperature is None else float(temperature),
            "max_tokens": max_tokens,
            "model": None if model == EXECUTOR else model,
        }
        branch, text = self._branch.get(self._root), json.dumps(request)
        branch.requests[text] += 1
        return self._host.llm(request | {"site": site}, f"{branch.path}#{branch.requests[text]}", branch.next_place())

    def sample(self, prompt: str | Sequence[Mapping[str, str]], n: int, **options: Any) -> list[str]:
        """`n` independent replies to one prompt. Takes the options of `llm`."""
        options.setdefault("temperature", SAMPLING_TEMPERATURE)
        return self.map(lambda _: self.llm(prompt, **options), range(n))

    def map(self, fn: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """`[fn(item) for item in items]`, concurrently."""
        parent = self._branch.get(self._root)
        parent.maps += 1
        prefix, order, site = f"{parent.path}/{parent.maps}", parent.next_place(), self._site()

        def in_branch(index: int, item: T) -> R:
            self._branch.set(_Branch(f"{prefix}.{index}", (*order, index), site))
            return fn(item)

        with ThreadPoolExecutor(MAP_THREADS) as pool:
            futures = [pool.submit(in_branch, index, item) for index, item in enumerate(items)]
            return [future.result() for future in futures]

    def once(self, name: str, fn: Callable[[], R]) -> R:
        """`fn()`, worked out once for this input, however many calls or branches ask for it by `name`."""
        own: Future[R] = Future()
        shared: Future[R] = self._once.setdefault(name, own)
        if shared is own:
            outer = self._branch.set(_Branch(f"/{name!r}", (0,)))
            try:
                own.set_result(fn())
            except BaseException as error:
                own.set_exception(error)
            self._branch.reset(outer)
        return shared.result()

    def recall(self, query: str, k: int, *, worked: bool = False) -> list[Example]:
        """The `k` training rows most like `query`, best first. With `worked`, rows that have a solution come first."""
        return self._host.recall(query, k, bool(worked))

    def rank(self, query: str, texts: Iterable[str]) -> list[int]:
        """The indexes of `texts`, starting with the one whose words are most like those of `query`."""
        similarity = Memory([Example(text, "") for text in texts]).similarity(query)
        return sorted(range(len(similarity)), key=lambda index: -similarity[index])

    def call(self, name: str, /, **args: Any) -> str:
        """Call one of the task's tools. In an environment, `call("act", action=...)` takes a step."""
        order = self._branch.get(self._root).next_place()
        if not (self.interactive and name in ACT):
            return self._host.call(name, args, order)
        action = str(args.get("action", ""))
        observation, self.done = self._host.act(action, order)
        self.steps.append(Step(action, observation))
        return observation

    @property
    def history(self) -> list[dict[str, str]]:
        """The steps so far as turns of a conversation, within `window` characters."""
        return recent_turns(self.steps, self.window)

    def extract(self, reply: str) -> str:
        """The answer in `reply`, as the scorer will read it."""
        return self._answers.extract(reply)

    def python(self, code: str, variables: dict[str, Any] | None = None) -> str:
        """Run `code` in this process. Returns what it printed, its last value, or its error.

        The code can read `variables`, and what it defines is left there.
        """
        output, tracer = io.StringIO(), sys.gettrace()
        show = partial(print, file=output)
        namespace = {} if variables is None else variables
        namespace.update(__name__="__main__", print=show)
        try:
            body = ast.parse(code).body
            last = body[-1].value if body and isinstance(body[-1], ast.Expr) else None
            sys.settrace(_step_limit(PYTHON_STEPS))
            exec(compile(ast.Module(body[:-1] if last else body, []), "<python>", "exec"), namespace)
            if last and (value := eval(compile(ast.Expression(last), "<python>", "eval"), namespace)) is not None:
                show(value)
        except (Exception, SystemExit) as error:
            show(f"{type(error).__name__}: {error}")
        finally:
            sys.settrace(tracer)
        return output.getvalue()[-PYTHON_OUTPUT:].strip()

    def _site(self) -> str:
        """The design's top-level function that is making a call."""
        own = (
            frame.f_code
            for frame, _ in traceback.walk_stack(sys._getframe())
            if frame.f_code.co_filename == "design.py"
        )
        return next((code.co_qualname.partition(".")[0][:200] for code in own), self._branch.get(self._root).site)


def _tuned(messages: Sequence[Mapping[str, str]], tuning: Mapping[str, Any]) -> Sequence[Mapping[str, str]]:
    """A conversation with one function's advice after its instructions, and its demonstrations after those."""
    if not tuning:
        return messages
    system = [first["content"] for first in messages[:1] if first["role"] == "system"]
    instructions = "\n\n".join(filter(None, [*system, tuning.get("advice")]))
    shown = [
        {"role": role, "content": text}
        for pair in tuning.get("demos", ())
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]
    return [*[{"role": "system", "content": instructions}] * bool(instructions), *shown, *messages[len(system) :]]


def _step_limit(steps: int) -> Callable[..., Any]:
    """A trace function that ends an endless loop, so that it costs a tool call and not the episode."""

    def count(*_: object) -> Callable[..., Any]:
        nonlocal steps
        steps -= 1
        if steps < 0:
            raise TimeoutError("the code ran for too long")
        return count

    return count


def _builtins_with_own_random(seed: str) -> dict[str, Any]:
    """`import random` gives a private copy, so that a design draws the same values wherever it runs."""
    generator, own = random.Random(seed), types.ModuleType("random")
    for name in random.__all__:
        setattr(own, name, getattr(generator, name, getattr(random, name)))

    def load(name: str, *args: Any, **options: Any) -> types.ModuleType:
        return own if name == "random" else builtins.__import__(name, *args, **options)

    return vars(builtins) | {"__import__": load}


def run_design(source: str, ctx: Context) -> str:
    """Run a design in a namespace of its own, so that nothing carries over between inputs."""
    name = "metasearch_design"
    sys.modules.setdefault(name, types.ModuleType(name))  # dataclasses look their module up
    namespace: dict[str, Any] = {"__name__": name, "__builtins__": _builtins_with_own_random(ctx.task)}
    exec(compile(source, "design.py", "exec", dont_inherit=True), namespace)
    ctx.tuning = namespace.get("TUNING", {})

    def reply() -> str:
        found = namespace["workflow"](ctx)
        if not isinstance(found, str | int | float):
            raise TypeError(f"workflow(ctx) must return text, not {type(found).__name__}")
        return str(found)

    return _play(reply, ctx) if ctx.interactive else reply()


def _play(reply: Callable[[], str], ctx: Context) -> str:
    """Whatever a workflow returns before the episode is over is its next action. Returning nothing gives up."""
    while not ctx.done:
        try:
            action = ctx.extract(reply())
        except RuntimeError as error:
            shown = sum(len(turn["content"]) for turn in ctx.history)
            if not str(error).startswith(REFUSED) or min(shown, ctx.window) < SMALLEST_WINDOW:
                raise
            ctx.window = min(shown, ctx.window) // 2  # most likely the prompt has outgrown the model's context
            continue
        if not action or ctx.done:
            break
        ctx.call("act", action=action)
    return ""
