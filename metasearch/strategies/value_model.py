"""Predict a design's score and cost from the designs scored so far.

A Gaussian process over modules, pairs of modules, knobs and the words of the source. A score from
few rows counts as a noisy one, so designs that were dropped early still teach it something.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist
from zlib import crc32

import numpy as np

from metasearch.design import Design
from metasearch.space import SLOTS, Factors, Space
from metasearch.store import Trial

DIMENSIONS = 2048
# The standard deviation of the effect on the score of each kind of feature, before any data.
MODULE, PAIR, KNOB, WORDS, UNEXPLAINED = 0.09, 0.06, 0.035, 0.05, 0.04
ROW_VARIANCE = 0.2
COST_NOISE = 0.002  # low beside the effects above: costs are measured almost exactly


@dataclass(frozen=True)
class Prediction:
    score: float
    uncertainty: float  # one standard deviation
    cost: float  # as a multiple of the baseline's

    def expected_gain(self, best: float) -> float:
        z, normal = (self.score - best) / self.uncertainty, NormalDist()
        return self.uncertainty * (z * normal.cdf(z) + normal.pdf(z))


class ValueModel:
    def __init__(self, space: Space, scored: Sequence[Trial]) -> None:
        """Fit to `scored`, which starts with the baseline."""
        self._space = space
        self._features = np.array([_features(trial.factors, trial.source) for trial in scored])
        scores = np.array([trial.score for trial in scored], dtype=float)
        noise = np.array([ROW_VARIANCE / trial.rows for trial in scored])
        kernel = self._features @ self._features.T + UNEXPLAINED**2 * np.eye(len(scored))
        self._mean = float(scores.mean())
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self._weights = self._inverse @ (scores - self._mean)
        relative = [(trial.cost or scored[0].cost or 1) / (scored[0].cost or 1) for trial in scored]
        surprise = np.log(relative) - np.log([space.cost_guess(trial.factors) for trial in scored])
        self._cost_weights = np.linalg.solve(kernel + COST_NOISE * np.eye(len(scored)), surprise)
        means = scores - noise * self._weights
        variances = noise - noise**2 * np.diag(self._inverse)
        # For each scored design: its own rows pooled with what similar designs showed.
        self.estimates = {
            trial.design_id: Prediction(float(mean), math.sqrt(variance), cost)
            for trial, mean, variance, cost in zip(scored, means, variances, relative, strict=True)
        }

    def screen(self, designs: Sequence[Design]) -> list[Prediction]:
        return [self.predict(self._space.factors(design), design.source) for design in designs]

    def predict(self, factors: Factors, source: str) -> Prediction:
        features = _features(factors, source)
        similarity = self._features @ features
        variance = features @ features + UNEXPLAINED**2 - similarity @ self._inverse @ similarity
        score = min(1.0, max(0.0, self._mean + float(similarity @ self._weights)))
        cost = self._space.cost_guess(factors) * math.exp(similarity @ self._cost_weights)
        return Prediction(score, math.sqrt(variance), cost)


def _features(factors: Factors, source: str) -> np.ndarray:
    modules = [f"{slot}={factors[slot]}" for slot in SLOTS]
    words = sorted(set(re.findall(r"[^\W\d]{3,}", source)))
    weights = dict.fromkeys(words, WORDS / math.sqrt(len(words) or 1))
    weights |= {f"{name}={value}": KNOB for name, value in factors.items()}
    weights |= dict.fromkeys(modules, MODULE)
    weights |= dict.fromkeys(map(" ".join, combinations(modules, 2)), PAIR)
    vector = np.zeros(DIMENSIONS)
    for name, weight in weights.items():
        vector[crc32(name.encode()) % DIMENSIONS] += weight
    return vector
