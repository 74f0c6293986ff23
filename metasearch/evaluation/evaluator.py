"""Run designs on rows, each episode once, and store each as it ends."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum
from operator import attrgetter

from metasearch.design import Design
from metasearch.evaluation.embeddings import Embedder
from metasearch.evaluation.shifts import Crew, Shift
from metasearch.evaluation.stage import Played, Stage
from metasearch.models.budget import Budget, Usage
from metasearch.models.clock import SharedClock
from metasearch.models.endpoint import Endpoint
from metasearch.models.gateway import Gateway
from metasearch.models.roles import Roles
from metasearch.runtime.answers import AnswerFormat
from metasearch.runtime.recall import Memory
from metasearch.sandbox.host import Outcome
from metasearch.store import Archive, Episode, Run, Trial
from metasearch.tasks import Row, Task
from metasearch.tasks.task import fingerprint


@dataclass
class Evaluator:
    task: Task
    rows: Mapping[str, Sequence[Row]]  # by split
    run: Run
    archive: Archive
    stage: Stage
    gateway: Gateway
    roles: Roles
    embedder: Embedder | None
    budget: Budget
    crew: Crew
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
        if self.embedder:
            self.embedder.index(self.rows["train"])
        return self.stage.consult(source, question, instructions, answers, self.memory, meta)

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
        work = [(design.source, self.rows[split][position]) for design, position in missing]
        shift = Shift(work, self._clock, self.budget, lambda index, played: self._store(*missing[index], split, played))
        self.on_progress(len(jobs) - len(missing), len(jobs))
        for _ in self.crew.work(shift, self.memory):
            if not shift.errors:
                self.on_progress(len(jobs) - len(shift.waiting), len(jobs))
        if shift.errors:
            raise shift.errors[0]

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

    def _store(self, design: Design, position: int, split: str, played: Played) -> None:
        place: Played = {"design_id": design.id, "split": split, "position": position}
        episode = Episode(run_id=self.run.id, snapshot_id=self.run.snapshot_id, **place, **played)
        self.archive.save(episode)
        self._keep(episode)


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
