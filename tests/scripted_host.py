"""A host for running a design in this process, whose model follows a script."""

from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.execution import in_process
from metasearch.runtime.host import Host
from metasearch.runtime.messages import Response
from metasearch.runtime.protocol import Job
from metasearch.runtime.recall import Memory
from metasearch.runtime.tools import Toolbox


class ScriptedHost(Host):
    """`script(prompt, position)` returns text or a `Response`. The requests pass the product's own validator."""

    models = ("default",)
    native_tools = False

    def __init__(self, script, examples=(), toolbox=None, asked=""):
        super().__init__(asked, self.models, Memory(examples), toolbox or Toolbox())
        self.tools = dict(self.toolbox.descriptions)
        self.script = script
        self.requests = []
        self.prompts = []
        self.positions = []
        self.called = []

    def run(self, source, task, instructions="", kind="text"):
        job = Job(
            source,
            task,
            instructions,
            AnswerFormat(kind),
            self.tools,
            self.toolbox.specs,
            self.models,
            self.native_tools,
        )
        return in_process(job, self.handle)

    def complete(self, call):
        prompt = "\n".join(message.text for message in call.request.messages)
        self.requests.append(call.request)
        self.prompts.append(prompt)
        self.positions.append((repr([call.request, call.role]), call.sample_key))
        reply = self.script(prompt, call.sample_key)
        return reply if isinstance(reply, Response) else Response(reply)

    def use_tool(self, use):
        self.called.append((use.name, use.args))
        return self.toolbox.call(use.name, use.args)

    def act(self, action):
        raise AssertionError("this host has no environment")
