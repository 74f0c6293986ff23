"""Scores as the value model sees them: in log-odds, standardised, and with the outliers drawn in."""

import math
from collections.abc import Sequence

import numpy as np

from metasearch.evaluation.difficulty import sigmoid
from metasearch.store import Trial

SPREAD, SPREAD_LABELS = 0.8, 2  # of scores in log-odds before any data, and how many labels that guess is worth
EDGE = 0.03  # scores are kept this far from 0 and 1
ROW_NOISE = 0.45  # of a coin's variance: a row's difficulty accounts for the rest
RANKED = 0.7  # the part of a value that comes from its rank among the labels, so that a few collapses do not rule a fit
_ODDS = np.linspace(-6, 6, 241)


class Scale:
    def __init__(self, labels: Sequence[Trial]) -> None:
        odds, noise = _log_odds(labels)
        real = max(odds.var() - noise.mean(), odds.var() / 2)
        variance = (len(odds) * real + SPREAD_LABELS * SPREAD**2) / (len(odds) + SPREAD_LABELS)
        ranks = np.tanh((_ODDS[:, None] - odds) / np.sqrt(noise + (SPREAD / len(odds)) ** 2)).mean(axis=1)
        self._values = RANKED * math.sqrt(3) * ranks + (1 - RANKED) * (_ODDS - odds.mean()) / math.sqrt(variance)
        if odds.std() > 1e-6:
            self._values *= math.sqrt(odds.var() / variance) / np.interp(odds, _ODDS, self._values).std()

    def measured(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Each one's value and its variance."""
        odds, noise = _log_odds(trials)
        low, value, high = (np.interp(odds + side * np.sqrt(noise), _ODDS, self._values) for side in (-1, 0, 1))
        return value, ((high - low) / 2) ** 2

    def scores(self, means: np.ndarray, variances: np.ndarray) -> tuple[list[float], list[float]]:
        """Back to scores, and their standard deviations."""
        odds = (np.interp(means + side * np.sqrt(variances), self._values, _ODDS) for side in (-1, 0, 1))
        low, score, high = ((sigmoid(each) - EDGE) / (1 - 2 * EDGE) for each in odds)
        return score.clip(0, 1).tolist(), ((high - low) / 2).clip(1e-4).tolist()


def _log_odds(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    chance = EDGE + (1 - 2 * EDGE) * np.array([trial.score for trial in trials], dtype=float)
    rows = np.array([trial.rows for trial in trials])
    return np.log(chance / (1 - chance)), ROW_NOISE / (rows * (chance * (1 - chance)).clip(0.1))
