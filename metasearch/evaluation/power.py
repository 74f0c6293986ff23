"""How small a gain `statistics.paired_interval` can show, on rows that are right or wrong."""

import math
from itertools import count
from statistics import NormalDist

from metasearch.evaluation.statistics import student_975

POWER = 0.8  # the share of tests in which the interval must lie above zero
BROKEN_SHARE = 0.02  # of the rows, that the better design breaks. It fixes as many more than its gain.
_STEPS = 1000


def smallest_gain(rows: int) -> float | None:
    """The least true gain that a test of this many rows shows. None if it could show none."""
    gains = (step / _STEPS for step in range(1, round(_STEPS * (1 - 2 * BROKEN_SHARE))))
    return next((gain for gain in gains if _shows(gain, rows)), None)


def rows_to_show(gain: float) -> int:
    """The test rows that show this true gain, rounded up to a multiple of ten."""
    return next(rows for rows in count(10, 10) if _shows(gain, rows))


def _shows(gain: float, rows: int) -> bool:
    """By the normal approximation, with the interval's imagined win and loss."""
    if rows < 3:
        return False
    differing = gain + 2 * BROKEN_SHARE
    padded = rows + 2
    centre = rows * gain / padded
    margin = student_975(rows - 1) * math.sqrt(((rows * differing + 2) / padded - centre**2) / padded)
    spread = math.sqrt(rows * (differing - gain**2)) / padded
    return centre - margin >= NormalDist().inv_cdf(POWER) * spread
