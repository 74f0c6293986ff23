"""Score a finished episode in the way that its task's metric needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from metasearch.evaluation.code_tests import run_tests
from metasearch.evaluation.judge import Judge
from metasearch.evaluation.maths import equivalent
from metasearch.evaluation.trace import TraceEntry
from metasearch.models.budget import Usage
from metasearch.runtime.environment import Playthrough
from metasearch.runtime.text import clipped, well_formed
from metasearch.sandbox.sandbox import Sandbox
from metasearch.tasks import Row, Task
from metasearch.tasks.scorers import FEEDBACK_CHARACTERS, Grade


@dataclass(frozen=True)
class Grading:
    score: float = 0.0
    feedback: str = ""
    measures: dict[str, float] = field(default_factory=dict)  # reported beside the score
    usage: Usage = field(default_factory=Usage)  # the judge's


@dataclass(frozen=True)
class Grader:
    task: Task
    sandbox: Sandbox  # for the metric `math`, one that holds math-verify
    judge: Judge | None = None
    check: Callable[[], None] = lambda: None

    def grade(self, reply: str, row: Row, trace: Sequence[TraceEntry] = (), play: Playthrough | None = None) -> Grading:
        answer = self.task.answers.extract(reply)
        measures = {}
        usage = Usage()
        if play:
            measures = {"success": float(play.success), "progress": play.progress}
            grade = Grade(measures[self.task.metric], self._how_it_ended(play))
        elif self.judge:
            judgement = self.judge.grade(self.task, row, answer, trace)
            grade = judgement.grade
            usage = judgement.usage
            measures = {"unjudged": judgement.unjudged}
        elif self.task.scorer or self.task.metric not in ("tests", "math"):
            grade = self.task.grade(reply, row)
        elif self.task.metric == "tests":
            grade = run_tests(self.sandbox.launcher, answer, row.target, row.input, self.check)
        else:
            grade = max(equivalent(self.sandbox, answer, target) for target in self.task.targets(row))
        return Grading(grade.score, well_formed(clipped(grade.feedback, FEEDBACK_CHARACTERS)), measures, usage)

    def _how_it_ended(self, play: Playthrough) -> str:
        steps = len(play.steps)
        if play.success:
            return f"It succeeded in {steps} steps."
        if steps == self.task.max_steps:
            ending = "ran out of steps"
        elif play.done:
            ending = "failed"
        else:
            ending = "gave up"
        return f"It {ending} at step {steps}, with a progress of {play.progress:.0%}. {play.feedback}".strip()
