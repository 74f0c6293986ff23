"""Score designs on the rows of one split. Each episode is run once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

from metasearch.design import Design
from metasearch.evaluation.dispatcher import Dispatcher, WantedEpisode
from metasearch.store import Episode
from metasearch.tasks import Row


class Evaluator:
    def __init__(
        self,
        split: str,
        rows: Sequence[Row],
        dispatcher: Dispatcher,
        stored: Iterable[Episode],
        is_trusted: Callable[[Design], bool],
    ) -> None:
        """`stored` are the episodes that the run already has, on any split. See `tool_monitor.Caller` for trust."""
        self._is_trusted = is_trusted
        self.rows = rows
        self._split = split
        self._dispatcher = dispatcher
        self._episodes = {(each.design_id, each.position): each for each in stored if each.split == split}

    @property
    def all_episodes(self) -> Collection[Episode]:
        return self._episodes.values()

    def run(self, wanted: Sequence[tuple[Design, int]]) -> list[Episode]:
        """Each design's episode on the row at its position. Those that are missing are run first."""
        designs = {(design.id, position): design for design, position in wanted}
        is_trusted = cache(self._is_trusted)
        missing = [
            WantedEpisode(design, self._split, position, self.rows[position], is_trusted(design))
            for (design_id, position), design in designs.items()
            if not self.has(design_id, position)
        ]
        if missing:
            self._dispatcher.run(missing, len(designs) - len(missing), self._keep)
        return [self._episodes[design.id, position] for design, position in wanted]

    def run_first_rows(self, designs: Sequence[Design], rows: int) -> list[Episode]:
        """The designs go row by row together, so that a limit which cuts in leaves whole rows."""
        positions = range(min(rows, len(self.rows)))
        return self.run([(design, position) for position in positions for design in designs])

    def has(self, design_id: str | None, position: int) -> bool:
        return (design_id, position) in self._episodes

    def stored(self, design_id: str | None, positions: Iterable[int]) -> list[Episode]:
        """Episodes that are known to have been run."""
        return [self._episodes[str(design_id), position] for position in positions]

    def in_common(self, designs: Sequence[Design], rows: int) -> list[list[Episode]]:
        """Each design's episodes on those of the first rows that all have finished."""
        shared = [position for position in range(rows) if all(self.has(design.id, position) for design in designs)]
        return [self.stored(design.id, shared) for design in designs]

    def _keep(self, episode: Episode) -> None:
        self._episodes[episode.design_id, episode.position] = episode
