"""Run designs on rows, each episode once, and store each as it ends."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from math import fsum
from operator import attrgetter

from joblib import Parallel, delayed

from metasearch.design import Design
from metasearch.evaluation.embeddings import Embedder
from metasearch.evaluation.examiner import Examiner, Mark
from metasearch.evaluation.interaction import interaction
from metasearch.evaluation.services import Services
from metasearch.models.budget import Budget, Usage
from metasearch.models.clock import SharedClock, on_one_core
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway
from metasearch.models.roles import Roles
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.guest import design_job
from metasearch.runtime.recall import Memory
from metasearch.runtime.tools import Toolbox
from metasearch.sandbox.host import Outcome, Sandbox
from metasearch.sandbox.launch import ForkServer
from metasearch.store import Archive, Episode, Run, Trial
from metasearch.tasks import Row, Task
from metasearch.tasks.task import fingerprint

CROWD = 32  # episodes at once


@dataclass
class Evaluator:
    task: Task
    rows: Mapping[str, Sequence[Row]]  # by split
    run: Run
    archive: Archive
    sandbox: Sandbox
    gateway: Gateway
    roles: Roles
    embedder: Embedder | None
    examiner: Examiner
    budget: Budget
    workers: int
    on_progress: Callable[[int, int], None]
    _episodes: dict[tuple[str, str, int], Episode] = field(default_factory=dict)
    _clock: SharedClock = field(default_factory=SharedClock)

    def __post_init__(self) -> None:
        self.memory = Memory([Row(*row) for row in self.archive.snapshot(self.run.snapshot_id)])
        for episode in self.archive.episodes(self.run.id):
            self._keep(episode)

    @property
    def endpoint(self) -> Endpoint:
        return self.roles.executor

    def remember(self, solutions: Mapping[int, str]) -> None:
        """Give training rows their solutions, in a new snapshot. Do so before any design has read the old one."""
        rows = [row._replace(solution=solutions.get(place, "")) for place, row in enumerate(self.memory.examples)]
        self.memory, self.run.snapshot_id = Memory(rows), fingerprint(rows)
        self.archive.add_snapshot(self.run.snapshot_id, [list(row) for row in rows])

    def episodes(self, design: Design, split: str, rows: int) -> list[Episode]:
        """The design's episodes on the split's first rows, running those that are missing."""
        self.complete([design], split, rows)
        return self.in_common([design], split, rows)[0]

    def on_training(self, wanted: Sequence[tuple[Design, int]]) -> list[Episode]:
        """Each design on the training row at its position. Positions past the last row start again at the first."""
        jobs = [(design, position % len(self.rows["train"])) for design, position in wanted]
        self.score(jobs, "train")
        return [self._episodes[design.id, "train", position] for design, position in jobs]

    def validation_scores(self, design: Design, positions: Sequence[int]) -> list[float]:
        """Only the scores, since no prompt may quote these rows."""
        self.score([(design, position) for position in positions], "validation")
        return [self._episodes[design.id, "validation", position].score for position in positions]

    def consult(
        self, source: str, question: str, instructions: str, answers: AnswerFormat, meta: Endpoint | None = None
    ) -> tuple[Outcome, list[str]]:
        """Run a design on a question of ours, with memory and no tools. Gives its model's replies too.

        With `meta`, that model plays every role. Nothing is scored or stored, but the calls are cached.
        """
        endpoints = {role: meta or endpoint for role, endpoint in self.roles.endpoints.items()}
        if self.embedder:
            self.embedder.index(self.rows["train"])
        purpose = "meta" if meta else "learning"
        services = Services(self.gateway, endpoints, self.memory, self.embedder, Toolbox(), question, purpose=purpose)
        job = design_job(source, question, instructions, answers, {}, list(endpoints))
        return self.sandbox.run(job, services, self.budget.check), [reply.text for _, reply in services.calls]

    def validated(self, trial: Trial) -> list[Episode]:
        """The episodes that its score rests on."""
        design_id = str(trial.design_id)
        return [self._episodes[design_id, "validation", position] for position in trial.positions]

    def has(self, design_id: str, position: int) -> bool:
        return (design_id, "validation", position) in self._episodes

    def in_common(self, designs: Sequence[Design], split: str, rows: int) -> list[list[Episode]]:
        """Each design's episodes on those of the first rows that all have finished."""
        shared = [row for row in range(rows) if all((design.id, split, row) in self._episodes for design in designs)]
        return [[self._episodes[design.id, split, row] for row in shared] for design in designs]

    def complete(self, designs: Sequence[Design], split: str, rows: int) -> None:
        """Run the missing episodes, row by row."""
        positions = range(min(rows, len(self.rows[split])))
        self.score([(design, position) for position in positions for design in designs], split)

    def score(self, wanted: Sequence[tuple[Design, int]], split: str) -> None:
        """Run each design on the row at its position, unless it has been. After a `Stop`, what had ended is kept."""
        jobs = {(design.id, split, position): design for design, position in wanted}
        missing = [(design, key[2]) for key, design in jobs.items() if key not in self._episodes]
        if not missing:
            return
        if self.embedder:
            self.embedder.index(self.rows["train"])
        for design in dict.fromkeys(design for design, _ in missing):
            self.archive.add_design(design)
        errors: list[Exception] = []

        def attempt(design: Design, position: int) -> None:
            try:
                if not errors:
                    self._keep(self._run(design, split, position))
            except Exception as error:  # raised below: joblib would not wait for the other episodes
                errors.append(error)

        self.on_progress(len(jobs) - len(missing), len(jobs))
        pool = Parallel(n_jobs=self.workers, backend="threading", batch_size=1, return_as="generator_unordered")
        # The user's own code, and an unconfined design, would be held to that core too.
        crowded = self.workers >= CROWD and not any(
            [self.task.tools.descriptions, self.task.scorer, self.task.environment]
        )
        with on_one_core() if crowded and isinstance(self.sandbox.launcher, ForkServer) else nullcontext():
            for done, _ in enumerate(pool(delayed(attempt)(*job) for job in missing), len(jobs) - len(missing) + 1):
                if not errors:
                    self.on_progress(done, len(jobs))
        if errors:
            raise errors[0]

    @property
    def usage(self) -> Usage:
        """Of all the run's episodes, as if nothing had been cached."""
        return total_usage(self._episodes.values())

    def cost(self, episodes: Sequence[Episode]) -> float:
        """Dollars per episode in use; or if the models are free, tokens, each weighted by its model's size."""
        usage = mean_usage(episodes, judging=False)
        if not (self.roles.free and self.roles.others):
            return usage.tokens if self.roles.free else usage.usd
        calls = [call for episode in episodes for call in episode.trace if call.get("model")]
        extra = fsum(call["tokens"] * (self.roles.weight(self.roles.others[call["model"]]) - 1) for call in calls)
        return usage.tokens + extra / max(len(episodes), 1)

    def _keep(self, episode: Episode) -> None:
        self._episodes[episode.design_id, episode.split, episode.position] = episode

    def _run(self, design: Design, split: str, position: int) -> Episode:
        self.budget.check()
        row = self.rows[split][position]
        with self._clock.job() as seconds, interaction(self.task, row) as world:
            task, endpoints = self.task, self.roles.endpoints
            services = Services(self.gateway, endpoints, self.memory, self.embedder, task.tools, row.input, world)
            asked, play = (world.task, world.play) if world else (row.input, None)
            job = design_job(
                design.source, asked, task.instructions, task.answers, task.tools.descriptions, [*endpoints]
            )
            outcome = self.sandbox.run(job, services, self.budget.check)
            latency, trace = services.latency, services.trace
            mark = self.examiner.mark(outcome.answer, row, trace, play) if outcome.status == "ok" else Mark()
            own_seconds = seconds()
        replies = [*services.lookups, *(reply for _, reply in services.calls)]
        cut_off = outcome.status == "ok" and mark.score < 1 and not play and any(r.truncated for r in replies[-1:])
        episode = Episode(
            run_id=self.run.id,
            design_id=design.id,
            split=split,
            position=position,
            snapshot_id=self.run.snapshot_id,
            input=row.input,
            target=row.target,
            reply=play.transcript if play else outcome.answer,
            answer="\n".join(step.action for step in play.steps) if play else self.task.answers.extract(outcome.answer),
            score=mark.score,
            status="truncated" if cut_off else outcome.status,
            error=outcome.error,
            usd=sum(reply.usage.usd for reply in replies),
            tokens=int(sum(reply.usage.tokens for reply in replies)),
            seconds=own_seconds + sum(reply.usage.seconds for reply in replies if reply.cached),
            latency=latency,
            trace=trace,
            feedback=mark.feedback,
            measures=mark.measures,
            judge_usd=mark.usage.usd,
            judge_tokens=int(mark.usage.tokens),
        )
        self.archive.save(episode)
        return episode


def total_usage(episodes: Collection[Episode], *, judging: bool = True) -> Usage:
    """Summed exactly, so that the order in which episodes ended changes nothing."""

    def total(*names: str) -> Usage:
        return Usage(*(fsum(map(attrgetter(name), episodes)) for name in names))

    return total("usd", "tokens", "seconds") + total("judge_usd", "judge_tokens") * judging


def mean_usage(episodes: Sequence[Episode], *, judging: bool = True) -> Usage:
    """A search pays for `judging`, and a design in use does not."""
    return total_usage(episodes, judging=judging) * (1 / max(len(episodes), 1))


def mean_measures(episodes: Sequence[Episode]) -> dict[str, float]:
    """An episode that failed has none, and counts as zero."""
    names = dict.fromkeys(name for episode in episodes for name in episode.measures)
    return {name: fsum(episode.measures.get(name, 0) for episode in episodes) / len(episodes) for name in names}
