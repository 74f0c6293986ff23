"""Call an archived design from Python. It runs in the sandbox, as it did when it was scored."""

import atexit
import contextlib
import threading
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from metasearch.errors import InputError
from metasearch.export import agent_for
from metasearch.home import Home
from metasearch.loop.opening import stored_settings
from metasearch.models.embedded import embedded_endpoint
from metasearch.models.endpoint import Endpoint, ModelOptions
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.child import answer_request
from metasearch.runtime.context import Host
from metasearch.runtime.environment import Environment
from metasearch.runtime.guest import design_job
from metasearch.runtime.standalone import Model
from metasearch.runtime.tools import Tools
from metasearch.sandbox.checks import open_sandbox
from metasearch.sandbox.host import Refusal, Sandbox
from metasearch.store import Archive
from metasearch.tasks.task_files import open_source
from metasearch.tasks.tooling import open_toolbox

_STARTING = threading.RLock()
_RUNNING = contextlib.ExitStack()  # servers that later calls use again
atexit.register(_RUNNING.close)


class Caller:
    def __init__(self, home: Home, run_id: str, design_id: str, objects: Mapping[str, Any]) -> None:
        """`objects` are the Python scorer and tools that the run was given, if they are at hand."""
        with Archive(home, create=False) as archive:
            run, trial = archive.find_design(design_id, run_id)
            agent = agent_for(archive, run, trial)
        self._settings, self._objects = stored_settings(run), objects
        self._tools: Tools | None = None if agent.tools else ()
        with _STARTING:
            shared = _sandbox(self._settings.allow_unconfined)
            self._sandbox = Sandbox(shared.launcher, shared.limits.for_steps(agent.max_steps or 0))
            embeddings = agent.embeddings and replace(agent.embeddings, model=_served(agent.embeddings.model))
            models = {role: _served(model) for role, model in agent.models.items()}
            self._agent = replace(agent, models=models, embeddings=embeddings, runner=self._confined)

    def __call__(self, task: str | Mapping[str, object], tools: Tools | None, environment: Environment | None) -> str:
        return self._agent.run(task, None, None, self._own_tools() if tools is None else tools, (), environment, True)

    def _own_tools(self) -> Tools:
        with _STARTING:
            if self._tools is None:
                if "TOOLS" in self._settings.task.objects.keys() - self._objects.keys():
                    raise InputError("This design's tools were Python functions. Pass them again, as tools=.")
                options = replace(self._settings.task, objects=dict(self._objects))
                toolbox = _RUNNING.enter_context(open_toolbox(options, open_source(options, lambda _: None).defined))
                self._tools = list(toolbox.offered.values())
            return self._tools

    def _confined(self, source: str, task: str, instructions: str, answers: AnswerFormat, host: Host) -> str:
        def handler(kind: str, body: Any) -> Any:
            try:
                return answer_request(host, kind, body)
            except RuntimeError as refusal:
                raise Refusal(str(refusal)) from None

        outcome = self._sandbox.run(design_job(source, task, instructions, answers, host.tools, host.models), handler)
        if outcome.status != "ok":
            raise RuntimeError(f"The design failed: {outcome.error}")
        return outcome.answer


@cache
def _sandbox(allow_unconfined: bool) -> Sandbox:
    return _RUNNING.enter_context(open_sandbox(allow_unconfined, warnings.warn))


@cache
def _endpoint(name: str) -> Endpoint:
    return _RUNNING.enter_context(embedded_endpoint(ModelOptions(name), lambda _: None))


def _served(model: Model) -> Model:
    if not model.embedded:
        return model
    endpoint = _endpoint(model.embedded)
    return Model(replace(model.wire, api_base=endpoint.wire.api_base), model.embedded, endpoint.api_key)
