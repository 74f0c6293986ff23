"""One design's gain over another, from the rows that it fixed and the rows that it broke.

Two related designs agree on most rows, so only their disagreements carry information. The fixes are counted among the
base's misses, and the breaks among its successes. The rows can therefore be taken in any mix of the two.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from metasearch.evaluation.candidates import Batch, Candidate

GAIN_SCALE = 0.03  # of the prior for a gain: Student's t with three degrees of freedom, so large ones stay possible
LEAST_CHURN = 0.004  # the share of rows that flip both ways has a log-uniform prior, which flattens out below this
# A row that the author was shown is weak evidence, and a fix on it may not carry over to other rows.
AIMED_WEIGHT = 0.4
AIMED_CREDIT = 0.7
MIN_BATCH_ROWS = 8

_STEPS = (np.arange(56) + 0.5) / 56
_RATES = np.sin(_STEPS * np.pi / 2) ** 2  # closer together near 0 and 1
_WIDTHS = np.sin(_STEPS * np.pi)
_LOG_RATES = np.log(_RATES)
_LOG_COMPLEMENTS = np.log(1 - _RATES)


class Evidence(NamedTuple):
    """Sums of scores on the rows that both designs have answered."""

    missed: float  # what the base lost
    fixed: float  # how much of that the other won
    held: float  # what the base won
    broken: float  # how much of that the other lost
    unit: float  # the usual size of a difference on one row: 1, unless scores give partial credit


class Gain(NamedTuple):
    """A posterior."""

    mean: float
    deviation: float
    chance: float  # that the gain is above zero
    fix_rate: float
    break_rate: float
    row_variance: float  # of the difference on a row that is drawn at random


@lru_cache(maxsize=2**12)
def evidence(design: Candidate, base: Candidate) -> Evidence:
    """On validation rows."""
    return _summed(
        [(base.scores[row], score, 1, 1) for row, score in design.scores.items() if row in base.scores], base
    )


def with_training(seen: Evidence, design: Candidate, base: Candidate, base_score: float) -> Evidence:
    """The evidence of training rows is added.

    Rows are not mined at random, so the base's misses may be rarer among them than elsewhere. Each miss then stands
    for more rows, and a fix stays as rare as it was found to be.
    """
    more, miss_share = _training_evidence(design, base)
    missed = more.missed * max((1 - base_score) / miss_share, 1)
    return Evidence(
        seen.missed + missed, seen.fixed + more.fixed, seen.held + more.held, seen.broken + more.broken, seen.unit
    )


@lru_cache(maxsize=2**12)
def _training_evidence(design: Candidate, base: Candidate) -> tuple[Evidence, float]:
    rows = [
        (
            base.training[row],
            design.training[row],
            *((AIMED_WEIGHT, AIMED_CREDIT) if row in design.aimed_at else (1, 1)),
        )
        for row in design.training.keys() & base.training.keys()
    ]
    miss_share = (sum(1 - score for score in base.training.values()) + 0.1) / (len(base.training) + 1)
    return _summed(rows, base), miss_share


def _summed(rows: list[tuple[float, float, float, float]], base: Candidate) -> Evidence:
    """Each row is the base's score, the other's, the row's weight, and the credit for a fix on it."""
    before, after, weight, credit = np.array(sorted(rows), dtype=float).reshape(-1, 4).T
    changes = after - before
    losses = [1 - score for score in base.scores.values() if score < 1]
    usual_loss = float(np.dot(losses, losses) / sum(losses)) if losses else 1.0
    return Evidence(
        missed=float(weight @ (1 - before)),
        fixed=float(weight * credit @ changes.clip(min=0)),
        held=float(weight @ before),
        broken=float(weight @ -changes.clip(max=0)),
        unit=float((changes @ changes + usual_loss**2) / (abs(changes).sum() + usual_loss)),
    )


def gain(seen: Evidence, base_score: float, expected: float = 0, scale: float = GAIN_SCALE) -> Gain:
    """The prior is centred on `expected`."""
    return _gain(seen, round(min(max(base_score, 0.02), 0.98), 2), round(expected, 3), scale)


@lru_cache(maxsize=2**12)
def _gain(seen: Evidence, base_score: float, expected: float, scale: float) -> Gain:
    """The posterior on a grid, with the fix rate on its first axis and the break rate on its second."""
    fixed = (1 - base_score) * _RATES[:, None]
    broken = base_score * _RATES[None, :]
    gains = fixed - broken
    prior = (1 + ((gains - expected) / scale) ** 2 / 3) ** -2 / (np.minimum(fixed, broken) + LEAST_CHURN)
    fixes = _likelihood(seen.fixed / seen.unit, seen.missed / seen.unit)
    breaks = _likelihood(seen.broken / seen.unit, seen.held / seen.unit)
    weights = prior * fixes[:, None] * breaks[None, :]
    weights /= weights.sum()
    mean = float((weights * gains).sum())
    fix_rate = float(weights.sum(axis=1) @ _RATES)
    break_rate = float(weights.sum(axis=0) @ _RATES)
    return Gain(
        mean=mean,
        deviation=max(float((weights * (gains - mean) ** 2).sum()) ** 0.5, 1e-4),
        chance=float(weights[gains > 0].sum()),
        fix_rate=fix_rate,
        break_rate=break_rate,
        row_variance=seen.unit * ((1 - base_score) * fix_rate + base_score * break_rate),
    )


def _likelihood(hits: float, tries: float) -> np.ndarray:
    logs = hits * _LOG_RATES + (tries - hits) * _LOG_COMPLEMENTS
    return np.asarray(np.exp(logs - logs.max()) * _WIDTHS)


def open_misses(design: Candidate, base: Candidate) -> list[int]:
    """The validation rows that the base missed, and the design has yet to answer."""
    return [row for row, score in sorted(base.scores.items()) if score < 1 and row not in design.scores]


def open_successes(design: Candidate, base: Candidate) -> list[int]:
    return [row for row, score in sorted(base.scores.items()) if score == 1 and row not in design.scores]


def batch(index: int, candidate: Candidate, rows: list[int], training: bool = False) -> Batch | None:
    """The first of `rows`: a third as many as the candidate has answered. None if there are no rows."""
    size = max(MIN_BATCH_ROWS, len(candidate.scores) // 3)
    return Batch(index, rows[:size], training) if rows else None


def further_rows(index: int, candidate: Candidate, sample: int) -> Batch | None:
    return batch(index, candidate, [row for row in range(sample) if row not in candidate.scores])
