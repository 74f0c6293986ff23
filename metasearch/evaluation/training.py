"""All that a strategy may know of a task, and do with it: `meta.evaluator`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from metasearch.design import Design
from metasearch.evaluation.dispatcher import Dispatcher
from metasearch.evaluation.evaluator import Evaluator
from metasearch.evaluation.trace import model_calls
from metasearch.models.endpoint import Endpoint
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.pipe import Outcome
from metasearch.runtime.protocol import Job
from metasearch.store import Episode, Trial
from metasearch.tasks import Row, Task


@dataclass(frozen=True)
class TaskInfo:
    """A task without its rows, its scorer, or anything else that belongs to a single row."""

    description: str
    instructions: str
    metric: str
    answers: AnswerFormat
    has_answers: bool
    interactive: bool  # the agent acts in an environment
    max_steps: int | None
    tools: Mapping[str, str]  # each one's description, by name
    rubric: tuple[str, ...]  # the requirements that a judge checks on every row
    kept: tuple[str, ...] = ()  # passages of the instructions that every rewrite must retain
    own_prompt: bool = False  # the instructions are the user's system prompt, word for word

    @staticmethod
    def of(task: Task) -> "TaskInfo":
        return TaskInfo(
            description=task.description,
            instructions=task.instructions,
            metric=task.metric,
            answers=task.answers,
            has_answers=task.has_answers,
            interactive=task.environment is not None,
            max_steps=task.max_steps,
            tools=dict(task.tools.descriptions),
            rubric=tuple(task.rubrics.get("", ())),
            kept=task.kept,
            own_prompt=task.own_prompt,
        )


@dataclass(frozen=True)
class ValidationRecord:
    """How a design did on the validation rows, with none of their text."""

    scores: dict[int, float]  # by the row's position
    timed_out: bool
    sites: list[str]  # the design's functions that called a model, in the order in which they first did


class TrainingEvaluator:
    """It gives whole episodes on training rows, only scores on validation rows, and nothing of the test rows."""

    def __init__(self, task: TaskInfo, train: Evaluator, validation: Evaluator, dispatcher: Dispatcher) -> None:
        self.task = task
        self._train = train
        self._validation = validation
        self._dispatcher = dispatcher

    @property
    def training_rows(self) -> Sequence[Row]:
        return self._train.rows

    @property
    def memory(self) -> Sequence[Row]:
        """The training rows as `ctx.recall` gives them, with any solutions that the run has worked out."""
        return self._dispatcher.memory.examples

    def on_training(self, wanted: Sequence[tuple[Design, int]]) -> list[Episode]:
        """Each design on the training row at its position. Positions past the last row start again at the first."""
        return self._train.run([(design, position % len(self._train.rows)) for design, position in wanted])

    def on_first_rows(self, design: Design, rows: int) -> list[Episode]:
        return self._train.run_first_rows([design], rows)

    def validation_scores(self, design: Design, positions: Sequence[int]) -> list[float]:
        return [episode.score for episode in self._validation.run([(design, position) for position in positions])]

    def validation_record(self, trial: Trial) -> ValidationRecord:
        """The record covers the rows that the trial's score rests on."""
        episodes = self._validation.stored(trial.design_id, trial.positions)
        sites = (call["site"] for episode in episodes for call in model_calls(episode.trace))
        return ValidationRecord(
            scores={episode.position: episode.score for episode in episodes},
            timed_out=any(episode.status == "timeout" for episode in episodes),
            sites=list(dict.fromkeys(sites)),
        )

    def run_unscored(self, job: Job, meta: Endpoint | None = None) -> tuple[Outcome, list[str]]:
        """Run a design on a question of our own. Returns its outcome and its model's replies."""
        return self._dispatcher.run_unscored(job, meta)
