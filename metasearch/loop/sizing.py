"""How many validation and test rows the limits can pay for, from what episodes were measured to take."""

from metasearch.models.budget import Usage

FULL_RACES = 8  # the limits should cover this many full validations at the baseline's cost
VALIDATION_ROWS = (12, 200)
TEST_ROWS = (30, 400)
FEWEST_TEST_ROWS = 20  # that could show a gain
TEST_SHARE = (0.35, 0.5)  # of each limit: the usual share, and the most that reaching TEST_ROWS[0] may take
MARGIN = 1.2
FINALS_SHARE, FINALS_SAMPLES = 0.2, 2  # the most of each limit, and of whole samples at the leader's cost
VOTING_SHARE = 0.06


def validation_rows(total: Usage, episode: Usage, available: int) -> int:
    fewest, most = VALIDATION_ROWS
    return int(min(max(episode.fit_in(total)[0] / FULL_RACES, fewest), most, available))


def planned_test(total: Usage, pair: Usage, available: int) -> tuple[int, Usage]:
    """The test rows to plan for, and what to set aside for them. `pair` is a baseline and a winner episode."""
    affordable = (pair * MARGIN).fit_in(total)[0]
    wanted = max(affordable * TEST_SHARE[0], min(TEST_ROWS[0], affordable * TEST_SHARE[1]))
    rows = int(min(wanted, TEST_ROWS[1], available))
    return rows, pair * MARGIN * rows


def capped(total: Usage, share: float, episode: Usage, episodes: int) -> Usage:
    """What the episodes take, or as many of them as fit in a share of the limits."""
    return episode * min(episodes, share * episode.fit_in(total)[0])


def final_test_rows(total: Usage, left: Usage, pair: Usage, available: int) -> int:
    """A search that ended early leaves room for more than was planned."""
    affordable = min(pair.fit_in(left)[0], pair.fit_in(total)[0] * TEST_SHARE[1])
    return int(min(max(affordable, 1), TEST_ROWS[1], available))
