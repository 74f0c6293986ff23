"""Scores as the value model sees them: in log-odds, standardised, and with the outliers drawn in."""

import math
from collections.abc import Sequence

import numpy as np

from metasearch.evaluation.difficulty import sigmoid
from metasearch.store import Trial

SPREAD = 0.8  # the standard deviation of scores in log-odds that is assumed before any data
SPREAD_LABELS = 2  # how many labels that assumption is worth
EDGE = 0.03  # scores are kept this far from 0 and 1
ROW_NOISE = 0.45  # a row's noise, as a share of a coin's variance. Its difficulty accounts for the rest
RANKED = 0.7  # the share of a value that comes from its rank, so that a few very low scores do not dominate a fit
_GRID = np.linspace(-6, 6, 241)


class Scale:
    def __init__(self, labels: Sequence[Trial]) -> None:
        """Tabulate the value of each log-odds in `_GRID`, as a blend of its smoothed rank and its z-score."""
        odds, noise = _log_odds(labels)
        signal_variance = max(odds.var() - noise.mean(), odds.var() / 2)
        variance = (len(odds) * signal_variance + SPREAD_LABELS * SPREAD**2) / (len(odds) + SPREAD_LABELS)
        smoothing = np.sqrt(noise + (SPREAD / len(odds)) ** 2)
        ranks = np.tanh((_GRID[:, None] - odds) / smoothing).mean(axis=1)
        from_rank = RANKED * math.sqrt(3) * ranks
        from_z_score = (1 - RANKED) * (_GRID - odds.mean()) / math.sqrt(variance)
        self._values = from_rank + from_z_score
        if odds.std() > 1e-6:
            self._values *= math.sqrt(odds.var() / variance) / self._value(odds).std()

    def measured(self, trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
        """Each trial's value on this scale, and the variance of that value."""
        odds, noise = _log_odds(trials)
        low = self._value(odds - np.sqrt(noise))
        high = self._value(odds + np.sqrt(noise))
        return self._value(odds), ((high - low) / 2) ** 2

    def scores(self, means: np.ndarray, variances: np.ndarray) -> tuple[list[float], list[float]]:
        """Turn values back into scores, and their variances into standard deviations of those scores."""
        low = self._score(means - np.sqrt(variances))
        high = self._score(means + np.sqrt(variances))
        scores = self._score(means).clip(0, 1)
        deviations = ((high - low) / 2).clip(1e-4)
        return scores.tolist(), deviations.tolist()

    def _value(self, odds: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(odds, _GRID, self._values))

    def _score(self, values: np.ndarray) -> np.ndarray:
        odds = np.interp(values, self._values, _GRID)
        return np.asarray((sigmoid(odds) - EDGE) / (1 - 2 * EDGE))


def _log_odds(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's score in log-odds, and its sampling variance."""
    probability = EDGE + (1 - 2 * EDGE) * np.array([trial.score for trial in trials], dtype=float)
    rows = np.array([trial.rows for trial in trials])
    coin_variance = (probability * (1 - probability)).clip(0.1)
    return np.log(probability / (1 - probability)), ROW_NOISE / (rows * coin_variance)
