"""Stand-ins for the sandbox and the dispatcher, which run a search's episodes in turn and store none."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, cast

from benchmarks.strong.designs import Call, Played, Player, Stopped
from benchmarks.strong.ledger import Ledger
from benchmarks.strong.recalling import RecordedMemory
from benchmarks.strong.world import EXECUTOR, Messages
from metasearch.evaluation.dispatcher import Dispatcher, WantedEpisode
from metasearch.evaluation.grader import Grading
from metasearch.evaluation.trace import TraceEntry
from metasearch.runtime import messages as runtime_messages
from metasearch.runtime.execution import run_design
from metasearch.runtime.guest import describe_error
from metasearch.runtime.pipe import EpisodeLimits, Outcome
from metasearch.runtime.protocol import Denied, Handler, Job
from metasearch.store import Episode
from metasearch.tasks import Row


class OpenSandbox:
    """Runs the jobs that are not episodes, such as a module's learning. It confines nothing."""

    limits = EpisodeLimits()
    launcher = None

    def __init__(self) -> None:
        self.last_job: Job | None = None

    def run(self, job: Job, handler: Handler, check: Callable[[], None] = lambda: None) -> Outcome:
        self.last_job = job
        failures = []

        def ask(kind: str, body: Any) -> Any:
            try:
                return json.loads(json.dumps(handler(kind, body)))
            except Denied:
                raise
            except Exception as failure:
                failures.append(failure)
                raise Stopped from None

        try:
            return Outcome("ok", answer=run_design(job, ask))
        except Stopped:
            raise failures[0] from None
        except Exception as error:
            return Outcome("crashed", error=describe_error(error, job.source))


class LightEpisode:
    """It has the fields of an `Episode`. Its trace is written out only if it is read."""

    seconds = 0.0
    latency = 0.0
    judge_usd = 0.0
    judge_tokens = 0
    request_refused = False
    measures: ClassVar[dict[str, float]] = {}

    def __init__(self, design_id: str, wanted: WantedEpisode, played: Played, answer: str, grading: Grading) -> None:
        self.design_id = design_id
        self.split = wanted.split
        self.position = wanted.position
        self.input = wanted.row.input
        self.target = wanted.row.target
        self.reply = played.outcome.answer
        self.status = played.outcome.status
        self.failed = self.status != "ok"
        self.error = played.outcome.error
        self.answer = answer
        self.score = grading.score
        self.feedback = grading.feedback
        self.usd = 0.0
        self.tokens = 0
        self._calls = played.calls
        for _, messages, reply in played.calls:
            sent, received = EXECUTOR.tokens(messages, reply)
            self.usd += EXECUTOR.usd(sent, received)
            self.tokens += sent + received

    @cached_property
    def trace(self) -> list[TraceEntry]:
        return [
            {
                "temperature": step.call.temperature,
                "max_tokens": step.call.max_tokens,
                "messages": [{"role": role, "content": text} for role, text in messages],
                "model": None,
                "site": step.site,
                "position": step.call.sample_key,
                "order": list(step.order),
                "reply": reply,
                "truncated": False,
                "usd": EXECUTOR.usd(*EXECUTOR.tokens(messages, reply)),
                "tokens": sum(EXECUTOR.tokens(messages, reply)),
                "latency": 0.0,
                **json.loads(step.call.options or "{}"),
            }
            for step, messages, reply in sorted(self._calls, key=lambda each: each[0].order)
        ]


@lru_cache(maxsize=2)
def shared_memory(rows: tuple[Row, ...]) -> RecordedMemory:
    """Searches on the same rows share what designs were seen to do."""
    return RecordedMemory(rows)


class QuickDispatcher(Dispatcher):
    memory: RecordedMemory

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.memory = shared_memory(tuple(self.memory.examples))
        self.episodes = 0
        self._ledger = cast(Ledger, self._runner.gateway)
        self._players: dict[str, Player] = {}
        self._graded: dict[tuple[str, str], tuple[str, Grading]] = {}

    def run(self, wanted: Sequence[WantedEpisode], already_done: int, keep: Callable[[Episode], None]) -> None:
        ids = {design.source: design.id for design in {each.design for each in wanted}}
        with self._ledger.batch(self._runner.models.roles[runtime_messages.EXECUTOR], "episode"):
            for each in wanted:
                source = each.design.source
                played = self.player(source).play(each.row.input, self._ask)
                answer, grading = self._grade(played.outcome, each.row)
                self.episodes += 1
                keep(cast(Episode, LightEpisode(ids[source], each, played, answer, grading)))

    def add_solutions(self, solutions: Mapping[int, str]) -> None:
        super().add_solutions(solutions)
        self.memory = shared_memory(tuple(self.memory.examples))
        self._players.clear()

    def player(self, source: str) -> Player:
        if source not in self._players:
            self._players[source] = Player(replace(self._job, source=source), self.memory)
        return self._players[source]

    @cached_property
    def _job(self) -> Job:
        """What the product tells each design, as seen by a design that makes no call."""
        self._runner.run("def workflow(ctx):\n    return ''\n", self.memory.examples[0], self.memory, False)
        return cast(Job, cast(OpenSandbox, self._runner.sandbox).last_job)

    def _ask(self, messages: Messages, call: Call) -> str:
        return self._ledger.pay(messages, call).reply

    def _grade(self, outcome: Outcome, row: Row) -> tuple[str, Grading]:
        if outcome.status != "ok":
            return "", Grading()
        key = (outcome.answer, row.target)
        if key not in self._graded:
            grading = self._runner._grader.grade(outcome.answer, row)
            self._graded[key] = (self._runner.task.answers.extract(outcome.answer), grading)
        return self._graded[key]
