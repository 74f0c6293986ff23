"""A run's progress, on standard error: an entry for each design, over a live status line on a terminal."""

from collections.abc import Sequence
from typing import Any, Self

from rich.console import Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner

from metasearch.display.countdown import Countdown
from metasearch.display.opening import show_agreement, show_settings
from metasearch.display.reading import show_task
from metasearch.display.steps import show_steps
from metasearch.display.terminal import console, one_line, show_fields, show_under, text
from metasearch.evaluation.agreement import Agreement
from metasearch.explain.designs import RunDesigns
from metasearch.explain.fates import Fate
from metasearch.loop.observer import Observer
from metasearch.loop.plan import power_of_test
from metasearch.loop.run_models import Models
from metasearch.loop.settings import Settings
from metasearch.models.budget import Budget, Usage
from metasearch.models.roles import Roles
from metasearch.store import Trial
from metasearch.tasks import Row, Splits, Task
from metasearch.wording import cost_in_use, count, dollars, duration, estimate, sensitivity, spend_against

_STYLES = {"leads": "bold green", "failed": "red", "invalid": "yellow", "over": "yellow"}
SHOWN_FINALISTS = 5
REASON_CHARACTERS = 300
CHANGED_TEST = 0.2  # the share by which the test's rows may differ from the plan's and show about as much
LEGEND = (
    "Each design answers only the validation rows that it takes to judge it, "
    "so compare two designs on the rows that they share. "
    '"Hard rows" are mostly those that the leader missed, so a good design may get few of them right.'
)


class Progress(Observer):
    def __init__(self, *, introduce: bool = True, began: float | None = None) -> None:
        """`introduce` shows the task, the models and the limits first."""
        self.began = began
        self._out = console(stderr=True)
        self._introduce = introduce
        self._budget: Budget | None = None
        self._designs: RunDesigns | None = None
        self._best = ""  # the leader's figures, as the last race left them
        self._plan: dict[str, Any] = {}
        self._test_rows: Sequence[Row] = ()
        self._tolerance: float | None = None  # in points, if the goal is cost
        self._shows_cost = False
        self._priced = False
        self._activity = "Starting"
        self._batch = ""
        self._countdown = Countdown()
        self._is_last_step = False  # whether the command ends with the episodes that are under way
        self._spinner = Spinner("dots", style="cyan")
        self._live = Live(get_renderable=self._status, console=self._out, transient=True, redirect_stdout=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def follow(self, designs: RunDesigns) -> None:
        """The run whose trials will be reported. Call it before the first of them ends."""
        self._designs = designs

    def notice(self, message: str) -> None:
        show_fields(self._out, {"Note": text(message, "yellow")})

    def task_read(self, task: Task, splits: Splits | None) -> None:
        self._test_rows = splits.test if splits else ()
        self._is_last_step = splits is None
        if self._introduce:
            show_task(self._out, task, splits)

    def started(self, settings: Settings, models: Models, budget: Budget) -> None:
        self._budget = budget
        self._tolerance = settings.tolerance_in_points
        self._shows_cost = self._tolerance is not None or bool(models.roles)
        self._priced = not Roles(models.executor, models.roles).free
        if self._introduce:
            show_settings(self._out, settings, models, budget.limits)
        if self._out.is_terminal:
            self._live.start()

    def judge_checked(self, agreement: Agreement) -> None:
        show_agreement(self._out, agreement)

    def planned(self, estimate: dict[str, Any]) -> None:
        self._plan = estimate
        timed = self._budget and self._budget.limits.seconds
        show_fields(self._out, {"Test": sensitivity(estimate) + (" --time may allow fewer rows." if timed else "")})

    def steps_found(self, steps: list[dict[str, Any]], rows: int) -> None:
        if self._introduce:
            show_fields(
                self._out, {"Steps": f"{len(steps)}, found on {count(rows, 'row')}. Calls are counted per input."}
            )
            show_steps(self._out, steps)

    def samples_sized(self, validation_rows: int, test_rows: int, set_aside: Usage) -> None:
        assert self._budget
        limits = self._budget.limits
        reserved = []
        if set_aside.usd:
            reserved.append(dollars(set_aside.usd))
        if limits.seconds:
            reserved.append(duration(set_aside.seconds))
        if limits.tokens:
            reserved.append(count(round(set_aside.tokens), "token"))
        samples = f"up to {validation_rows} validation rows; about {test_rows} test rows"
        if reserved:
            samples += f", with {' and '.join(reserved)} set aside for them"
        show_fields(self._out, {"Revised": self._revision(test_rows), "Samples": samples})

    def working(self, activity: str) -> None:
        """The loop calls a design by its description, and the status line by its name."""
        if self._designs:
            racing = [trial for trial in self._designs.trials() if trial.status == "racing"]
            if len(racing) == 1 and racing[0].description:
                activity = activity.replace(
                    f"Racing {racing[0].description}", f"Racing: {self._designs.name(racing[0])}"
                )
        self._activity = activity
        self._batch = ""

    def progress(self, done: int, total: int) -> None:
        self._batch = f"  {done}/{total}"
        if self._is_last_step:
            self._countdown.follow_last_batch(done, total)

    def time_left(self, seconds: float) -> None:
        self._countdown.expect_at_most(seconds)

    def trial_ended(self, trial: Trial, leader: Trial, to_beat: float | None) -> None:
        assert self._designs
        if not self._best:
            self._out.print(f"\n{LEGEND}", style="dim")
        self._note_leader(leader)
        self._show(trial, self._designs.fates().of(trial))
        if trial.copied_rows and (trial is leader or trial.operator in ("meta", "outside", "start")):
            self.notice(f"Its code holds {count(trial.copied_rows, 'training row')}.")

    def confirmed(self, finalists: list[Trial], winner: Trial) -> None:
        assert self._designs
        self._note_leader(winner)
        self._out.print("\nThe finals, on more validation rows:", style="dim")
        by_step = {trial.step: trial for trial in [winner, *finalists]}
        ranked = sorted(by_step.values(), key=lambda trial: (trial is not winner, -trial.rows))
        fates = self._designs.fates()
        for trial in ranked[:SHOWN_FINALISTS]:
            self._show(trial, fates.in_finals(trial))

    def stopped(self, reason: str, testing: bool) -> None:
        self._is_last_step = True
        next_step = " Opening the test rows." if testing else ""
        self._out.print(text(f"\nThe search is over: {reason}.{next_step}"))

    def _revision(self, test_rows: int) -> str:
        """Empty unless the test's size differs from the plan's. A resumed run has shown no plan."""
        planned = self._plan.get("test_rows")
        if planned is None or planned == test_rows:
            return ""
        allowed = f"the limits allow {count(test_rows, 'test row')}, and not the {planned:,} that were planned"
        said = f"Going by the baseline's first rows, {allowed}."
        if abs(test_rows - planned) <= CHANGED_TEST * planned:
            return said
        power = power_of_test(test_rows, self._tolerance)
        if rarest := self._plan.get("rarest_class"):
            of_class = sum(row.target == rarest["label"] for row in self._test_rows[:test_rows])
            power |= {"metric": self._plan["metric"], "rarest_class": rarest | {"test_rows": of_class}}
        return f"{said} {sensitivity(power)}"

    def _show(self, trial: Trial, fate: Fate) -> None:
        """A line that names the design, and under it the evidence. A log also gets the totals so far."""
        assert self._designs
        style = "" if fate.outcome == "leads" else "dim"
        title = text(self._designs.name(trial), style)
        if not self._out.is_terminal:
            title += text(f"  [{self._totals()}]")
        figures = [self._designs.measured(trial)] if trial.rows else []
        if trial.rows and self._shows_cost:
            figures.append(cost_in_use(trial.cost, self._priced))
        evidence = "; ".join(filter(None, [", at ".join(figures), fate.reason]))
        lines = [title, one_line(evidence, REASON_CHARACTERS, "dim")]
        heading = text(f"{(trial.design_id or '')[:8]:<8}  ") + text(
            f"{fate.outcome:<7}", _STYLES.get(fate.outcome, "dim")
        )
        show_under(self._out, heading, lines)

    def _status(self) -> RenderableType:
        self._spinner.update(text=one_line(self._activity, self._out.width - 14) + text(self._batch, "dim"))
        return Group(text(""), self._spinner, text(f"  {self._totals()}", "bold"))

    def _totals(self) -> str:
        if not self._budget:
            return ""
        parts = [self._best, _spend(self._budget), _time(self._budget, self._countdown)]
        return " · ".join(filter(None, parts))

    def _note_leader(self, leader: Trial) -> None:
        """During a race its score is a plain mean of the rows so far, so only this moment's estimate is kept."""
        self._best = f"best {estimate(leader.score)}"
        if self._tolerance is not None:
            self._best += f" at {cost_in_use(leader.cost, self._priced)}"


class Tally(Progress):
    """The progress of a comparison. It shows the task once, and then a line for each search."""

    _search = ""
    _judge_was_shown = False

    def comparison_step(self, strategy: str, seed: int, place: int, searches: int) -> None:
        self._search = f"{place}/{searches}  {strategy}, seed {seed}"
        self._best = ""

    def task_read(self, task: Task, splits: Splits | None) -> None:
        if not self._search:
            super().task_read(task, splits)

    def started(self, settings: Settings, models: Models, budget: Budget) -> None:
        super().started(settings, models, budget)
        self._introduce = False

    def working(self, activity: str) -> None:
        super().working(f"{self._search}: {activity}")

    def judge_checked(self, agreement: Agreement) -> None:
        if not self._judge_was_shown:
            super().judge_checked(agreement)
        self._judge_was_shown = True

    def planned(self, estimate: dict[str, Any]) -> None:
        if not self._plan:
            super().planned(estimate)

    def samples_sized(self, validation_rows: int, test_rows: int, set_aside: Usage) -> None:
        pass

    def time_left(self, seconds: float) -> None:
        """One search's time would be taken for the whole comparison's."""

    def trial_ended(self, trial: Trial, leader: Trial, to_beat: float | None) -> None:
        self._note_leader(leader)

    def confirmed(self, finalists: list[Trial], winner: Trial) -> None:
        self._note_leader(winner)

    def stopped(self, reason: str, testing: bool) -> None:
        self._out.print(
            text(f"{self._search}: ", "bold") + one_line(reason, 100) + text(f"  [{self._totals()}]", "dim")
        )


def _spend(budget: Budget) -> str:
    if budget.limits.usd is None:
        return count(int(budget.spent.tokens), "token")
    return spend_against(budget.spent.usd, budget.limits.usd)


def _time(budget: Budget, countdown: Countdown) -> str:
    if countdown.text:
        return countdown.text
    if budget.limits.seconds:
        return f"{duration(budget.limits.seconds - budget.spent.seconds)} left"
    return f"{duration(budget.spent.seconds)} so far"
