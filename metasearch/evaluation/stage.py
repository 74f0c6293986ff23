"""One episode, from a design and a row to a score. It runs alike in a search's process and on a cluster's worker."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from metasearch.evaluation.examiner import Examiner, Mark
from metasearch.evaluation.interaction import interaction
from metasearch.evaluation.judge import Judge
from metasearch.evaluation.maths import maths_sandbox
from metasearch.evaluation.services import Services, Similarity
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Line
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.guest import design_job
from metasearch.runtime.recall import Memory
from metasearch.runtime.tools import Toolbox
from metasearch.sandbox.checks import open_sandbox
from metasearch.sandbox.host import Outcome, Sandbox
from metasearch.tasks import Row, Task

Played = dict[str, Any]  # an episode's fields, but for its place in a run. Its seconds are only its cached calls'


class Sandboxes(NamedTuple):
    designs: Sandbox
    marking: Sandbox


class Cast(NamedTuple):
    """The models that an episode may call on."""

    roles: Mapping[str, Endpoint]  # the cheapest first
    judge: Endpoint | None
    similarity: Similarity | None


@contextlib.contextmanager
def open_sandboxes(task: Task, allow_unconfined: bool, notify: Callable[[str], None]) -> Iterator[Sandboxes]:
    with open_sandbox(allow_unconfined, notify) as sandbox, contextlib.ExitStack() as stack:
        sandbox.limits = sandbox.limits.for_steps(task.max_steps or 0)
        marking = stack.enter_context(maths_sandbox(sandbox.launcher)) if task.metric == "math" else sandbox
        yield Sandboxes(sandbox, marking)


class Stage:
    def __init__(self, task: Task, sandboxes: Sandboxes, line: Line, cast: Cast) -> None:
        self.task, self.sandbox, self.line, self.cast = task, sandboxes.designs, line, cast
        self._examiner = Examiner(task, sandboxes.marking, Judge(cast.judge, line) if cast.judge else None, line.check)

    def perform(self, source: str, row: Row, memory: Memory) -> Played:
        task, roles = self.task, self.cast.roles
        with interaction(task, row) as world:
            services = Services(self.line, roles, memory, self.cast.similarity, task.tools, row.input, world)
            asked, play = (world.task, world.play) if world else (row.input, None)
            job = design_job(source, asked, task.instructions, task.answers, task.tools.descriptions, list(roles))
            outcome = self.sandbox.run(job, services, self.line.check)
            latency, trace = services.latency, services.trace
            mark = self._examiner.mark(outcome.answer, row, trace, play) if outcome.status == "ok" else Mark()
        replies = [*services.lookups, *(reply for _, reply in services.calls)]
        cut_off = outcome.status == "ok" and mark.score < 1 and not play and any(r.truncated for r in replies[-1:])
        return {
            "input": row.input,
            "target": row.target,
            "reply": play.transcript if play else outcome.answer,
            "answer": "\n".join(step.action for step in play.steps) if play else task.answers.extract(outcome.answer),
            "score": mark.score,
            "status": "truncated" if cut_off else outcome.status,
            "error": outcome.error,
            "usd": sum(reply.usage.usd for reply in replies),
            "tokens": int(sum(reply.usage.tokens for reply in replies)),
            "seconds": sum(reply.usage.seconds for reply in replies if reply.cached),
            "latency": latency,
            "trace": trace,
            "feedback": mark.feedback,
            "measures": mark.measures,
            "judge_usd": mark.usage.usd,
            "judge_tokens": int(mark.usage.tokens),
        }

    def consult(
        self,
        source: str,
        question: str,
        instructions: str,
        answers: AnswerFormat,
        memory: Memory,
        meta: Endpoint | None,
    ) -> tuple[Outcome, list[str]]:
        roles = {role: meta or endpoint for role, endpoint in self.cast.roles.items()}
        purpose = "meta" if meta else "learning"
        services = Services(self.line, roles, memory, self.cast.similarity, Toolbox(), question, purpose=purpose)
        job = design_job(source, question, instructions, answers, {}, list(roles))
        return self.sandbox.run(job, services, self.line.check), [reply.text for _, reply in services.calls]
