"""Run a design outside a search, straight against litellm."""

import argparse
import io
import json
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.context import EXECUTOR, Context, Host, run_design
from metasearch.runtime.environment import Environment, Playthrough
from metasearch.runtime.policy import Guard, Rule
from metasearch.runtime.recall import Example, Memory, input_text
from metasearch.runtime.tools import Tool, Toolbox, Tools, as_tools, functions_in, run_file
from metasearch.runtime.vectors import embedding_arguments, packed_vectors, unpacked
from metasearch.runtime.wire import (
    NO_KEY,
    REFUSED,
    Wire,
    bypass_proxy_for_loopback,
    load_litellm,
    missing_keys,
    reply_text,
    served_file,
)


@dataclass(frozen=True)
class Model:
    """A model as it was when the design was scored."""

    wire: Wire
    embedded: str | None  # its name, if metasearch ran it on the machine
    key: str | None = field(default=None, repr=False)  # that of a server which this process started

    def connect(self, model: str | None = None, api_base: str | None = None) -> tuple[Wire, str | None]:
        """Where to send calls, and a key if the provider's usual variable does not hold it."""
        if self.key:
            return replace(self.wire), self.key
        if model not in (None, self.embedded, self.wire.model):
            wire = Wire(str(model), api_base, max(self.wire.max_tokens, Wire.max_tokens))
        else:
            wire = replace(self.wire, api_base=api_base or self.wire.api_base)
            if self.embedded and served_file(self.embedded).exists():
                served = json.loads(served_file(self.embedded).read_bytes())
                if api_base in (None, served["api_base"]):
                    bypass_proxy_for_loopback()
                    return replace(wire, api_base=served["api_base"]), served["api_key"]
            if self.embedded and not api_base:
                raise ConnectionError(
                    f"This agent was scored with an embedded model. Start it: metasearch serve --model {self.embedded}"
                )
        return wire, NO_KEY if wire.api_base and missing_keys(wire.model) else None


@dataclass(frozen=True)
class Embeddings:
    model: Model
    vectors: Sequence[str]  # one for each example

    def similarity(self, query: str) -> list[int]:
        wire, key = self.model.connect()
        wanted = unpacked(*packed_vectors(load_litellm().embedding(**embedding_arguments(wire, [query]), api_key=key)))
        return [sum(map(operator.mul, wanted, unpacked(vector))) for vector in self.vectors]


@dataclass(frozen=True)
class Agent:
    design: str
    instructions: str
    inputs: tuple[str, ...]
    answers: AnswerFormat
    memory: Memory
    embeddings: Embeddings | None
    models: Mapping[str, Model]  # by role, the cheapest first
    tools: tuple[str, ...]  # those that it was scored with, if it can call any
    policy: Sequence[Rule] | None
    max_steps: int | None  # if it acts in an environment
    runs_code: bool
    runner: Callable[[str, str, str, AnswerFormat, Host], str]
    serve_tools: Callable[[str], list[Tool]] | None

    def run(
        self,
        task: str | Mapping[str, object],
        model: str | None,
        api_base: str | None,
        tools: Tools,
        mcp: str | Sequence[str],
        environment: Environment | None,
        allow_code: bool,
    ) -> str:
        if self.runs_code and not allow_code:
            raise PermissionError(
                "This agent executes code that a model wrote, which is limited here but not confined. "
                "Pass allow_code=True (or --allow-code) to accept that."
            )
        if not isinstance(task, str) and (missing := [name for name in self.inputs if name not in task]):
            raise ValueError(f"The input lacks {', '.join(missing)}.")
        if self.max_steps and environment is None:
            raise ValueError("This agent acts in an environment. Pass environment= (or --environment FILE.py).")
        addresses = [mcp] if isinstance(mcp, str) else mcp
        served = [tool for each in addresses for tool in self.serve_tools(each)] if self.serve_tools else []
        toolbox = Toolbox([*as_tools(tools), *served], self.policy)
        if missing := [name for name in self.tools if name not in toolbox.descriptions]:
            raise ValueError(
                f"This agent needs the tools {', '.join(missing)}. Pass tools= or mcp= (--tools FILE.py, --mcp SERVER)."
            )
        text = (task if isinstance(task, str) else input_text(task, self.inputs)).strip()
        host = DirectHost(self, self._connections(model, api_base), text, toolbox)
        if self.max_steps and environment is not None:
            host.play = Playthrough(environment, self.max_steps, None if isinstance(task, str) else task.get("seed"))
            text = host.play.task(text)
        reply = self.runner(self.design, text, self.instructions, self.answers, host)
        return host.play.transcript if host.play else self.answers.extract(reply)

    def _connections(self, model: str | None, api_base: str | None) -> dict[str, tuple[Wire, str | None]]:
        """`model` replaces the executor. `api_base` also moves the hosted roles that shared its address."""
        own = self.models[EXECUTOR]

        def connection(role: str, other: Model) -> tuple[Wire, str | None]:
            moves = not (other.embedded or own.embedded) and other.wire.api_base == own.wire.api_base
            return (
                own.connect(model, api_base) if role == EXECUTOR else other.connect(None, api_base if moves else None)
            )

        return {role: connection(role, other) for role, other in self.models.items()}


def in_process(source: str, task: str, instructions: str, answers: AnswerFormat, host: Host) -> str:
    return run_design(source, Context(task, instructions, answers, host))


class DirectHost:
    def __init__(self, agent: Agent, wires: dict[str, tuple[Wire, str | None]], task: str, toolbox: Toolbox) -> None:
        self.tools: Mapping[str, str] = toolbox.descriptions
        self.models: Sequence[str] = list(wires)
        self.play: Playthrough | None = None
        self._guard = Guard(toolbox.rules)
        self._agent, self._wires, self._task, self._toolbox = agent, wires, task, toolbox

    def llm(self, request: dict[str, Any], position: str, order: Sequence[int]) -> str:
        if (role := request["model"] or EXECUTOR) not in self._wires:
            raise RuntimeError(f"there is no model role {role!r}")
        litellm, (wire, key) = load_litellm(), self._wires[role]
        while True:
            arguments = wire.arguments(request)
            try:
                return reply_text(litellm.completion(**arguments, api_key=key))
            except litellm.BadRequestError as refusal:
                if not wire.adapt(arguments, str(refusal)):
                    raise RuntimeError(f"{REFUSED}: {refusal}") from refusal

    def recall(self, query: str, k: int, worked: bool) -> list[Example]:
        measure = self._agent.embeddings.similarity if self._agent.embeddings else None
        return self._agent.memory.recall(query, k, asked=self._task, worked=worked, measure=measure)

    def call(self, name: str, args: dict[str, Any], order: Sequence[int]) -> str:
        return self._toolbox.call(name, json.loads(json.dumps(args)), self._guard)  # as they crossed the sandbox's pipe

    def act(self, action: str, order: Sequence[int]) -> tuple[str, bool]:
        assert self.play
        return self.play.act(action), self.play.done


def command_line(run: Callable[..., str], inputs: tuple[str, ...]) -> None:
    parser = argparse.ArgumentParser(description="Answer one input with this agent.")
    form = "the input" if len(inputs) == 1 else f"a JSON object with the keys {', '.join(inputs)}"
    parser.add_argument("input", help=f"{form}, or - to read it from standard input".replace("%", "%%"))
    parser.add_argument("--model", help="a litellm model to use in place of the one it was scored on")
    parser.add_argument("--api-base", help="that model's address")
    parser.add_argument("--tools", metavar="FILE.py", help="the functions that it may call")
    parser.add_argument("--mcp", metavar="COMMAND|URL", action="append", help="an MCP server whose tools it may call")
    parser.add_argument("--environment", metavar="FILE.py", help="a task file, whose environment(example) it acts in")
    parser.add_argument("--allow-code", action="store_true", help="let the agent execute code that a model wrote")
    options = vars(parser.parse_args())
    text = options.pop("input")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks some character
    try:
        text = sys.stdin.read() if text == "-" else text
        options["tools"] = options["tools"] and functions_in(options["tools"])
        is_row = (len(inputs) > 1 or options["environment"]) and text.lstrip().startswith("{")
        task = json.loads(text) if is_row else text
        if path := options["environment"]:
            options["environment"] = run_file(path).environment(task if is_row else {inputs[0]: text})
        print(run(task, **options))
    except Exception as error:
        sys.exit(f"error: {error}")
