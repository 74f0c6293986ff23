"""When a challenger has met the leader on enough rows. Pure decisions: the loop runs the episodes."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal

FIRST_ROWS = 4
CLEAR_LEAD = 0.95
COST_HANDICAP = 0.01  # the score that doubling the cost must buy
MAX_HANDICAP = 0.03

Decision = Literal["led", "dropped", "racing"]


def rungs(sample: int) -> list[int]:
    """The numbers of rows at which a race is judged: doubling, up to the whole validation sample."""
    sizes = [max(FIRST_ROWS, sample // 12)]
    while sizes[-1] * 1.4 < sample:
        sizes.append(sizes[-1] * 2)
    return [*sizes[:-1], sample]


def judge(
    challenger: Sequence[float], leader: Sequence[float], *, sample: int, cost_ratio: float, tried: int
) -> Decision:
    """Decide on scores in row order. The leader has at least the challenger's rows.

    `sample` is the validation sample's size and `tried` counts the designs so far.
    """
    rows = len(challenger)
    handicap = _handicap(cost_ratio)
    lead = sum(challenger) - sum(leader[:rows])
    if not any(challenger) and not any(leader) and rows >= min(tried, sample):
        return "dropped"  # nothing works yet; the longer that lasts, the more rows each design gets
    if rows >= sample:
        return "led" if lead > handicap * sample else "dropped"
    if sum(challenger) + sample - rows <= sum(leader) + handicap * sample:
        return "dropped"
    if sum(challenger) == sum(leader[:rows]) == rows:
        return "racing"  # only rows that the leader misses can show a better design
    chance = chance_of_winning(challenger, leader, sample, cost_ratio)
    if chance > CLEAR_LEAD and rows >= len(leader):
        return "led"
    # The further a race has gone, the better the odds that justify the rest of it.
    return "dropped" if chance < 0.1 + 0.6 * rows / sample else "racing"


def chance_of_winning(challenger: Sequence[float], leader: Sequence[float], sample: int, cost_ratio: float) -> float:
    """The probability that the challenger would be ahead by a useful margin after all `sample` rows."""
    differences = [a - b for a, b in zip(challenger, leader, strict=False)]
    rows, remaining = len(differences), max(sample - len(differences), 1)
    # Two imagined rows of no advantage keep a short streak from looking certain.
    drift = sum(differences) / (rows + 2)
    variance = (sum((value - drift) ** 2 for value in differences) + 1) / (rows + 2)
    spread = math.sqrt(remaining * variance * (1 + remaining / (rows + 2)))
    final_lead = NormalDist(sum(differences) + remaining * drift, spread)
    return 1 - final_lead.cdf((_handicap(cost_ratio) + 0.02) * sample)


def _handicap(cost_ratio: float) -> float:
    return max(-MAX_HANDICAP, min(MAX_HANDICAP, COST_HANDICAP * math.log2(max(cost_ratio, 1e-9))))
