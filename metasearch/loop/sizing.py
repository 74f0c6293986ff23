"""How many validation and test rows the limits can pay for, from what episodes were measured to take."""

from typing import NamedTuple

from metasearch.models.budget import Usage

FULL_RACES = 8  # the limits should cover this many full validations at the baseline's cost
FEWEST_VALIDATION_ROWS = 12
MOST_VALIDATION_ROWS = 200
FEWEST_TEST_ROWS = 20  # that could show a gain
WANTED_TEST_ROWS = 30
MOST_TEST_ROWS = 400
TEST_SHARE = 0.35  # of each limit
MOST_TEST_SHARE = 0.5  # that reaching WANTED_TEST_ROWS may take
MARGIN = 1.2
FINALS_SHARE = 0.2  # the most of each limit
FINALS_SAMPLES = 2  # the most, in whole validation samples at the leader's cost
VOTING_SHARE = 0.06


class PlannedTest(NamedTuple):
    rows: int
    usage: Usage  # what to set aside for them


def validation_rows(total: Usage, episode: Usage, available: int) -> int:
    affordable = episode.times_in(total) / FULL_RACES
    return int(min(max(affordable, FEWEST_VALIDATION_ROWS), MOST_VALIDATION_ROWS, available))


def planned_test(total: Usage, row: Usage, available: int) -> PlannedTest:
    """`row` is what one test row takes: an episode of each design that is tested."""
    affordable = (row * MARGIN).times_in(total)
    wanted = max(affordable * TEST_SHARE, min(WANTED_TEST_ROWS, affordable * MOST_TEST_SHARE))
    rows = int(min(wanted, MOST_TEST_ROWS, available))
    return PlannedTest(rows, row * MARGIN * rows)


def capped(total: Usage, share: float, episode: Usage, episodes: int) -> Usage:
    """What the episodes take, or as many of them as fit in a share of the limits."""
    return episode * min(episodes, share * episode.times_in(total))


def final_test_rows(total: Usage, left: Usage, row: Usage, available: int) -> int:
    """A search that ended early leaves room for more than was planned."""
    affordable = min(row.times_in(left), row.times_in(total) * MOST_TEST_SHARE)
    return int(min(max(affordable, 1), MOST_TEST_ROWS, available))
