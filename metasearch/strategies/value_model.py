"""Predict a design's score and cost from the designs scored so far.

A Gaussian process over modules, pairs of modules, knobs and the words of the source. A score from
few rows counts as a noisy one, so designs that were dropped early still teach it something. The
task enters through the prior: what those features did in earlier runs, weighted by likeness of task.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
PRIOR_FEATURES = 400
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
    def __init__(self, space: Space, scored: Sequence[Trial], prior: Mapping[str, float] | None = None) -> None:
        """Fit to `scored`, which starts with the baseline. `prior` is from `transferred`."""
        self._space, self._prior = space, prior or {}
        self._named = [_named_features(trial.factors, trial.source) for trial in scored]
        self._features = np.array(list(map(_hashed, self._named)))
        scores = np.array([trial.score for trial in scored], dtype=float)
        unexpected = scores - list(map(self._expected, self._named))
        noise = np.array([ROW_VARIANCE / trial.rows for trial in scored])
        kernel = self._features @ self._features.T + UNEXPLAINED**2 * np.eye(len(scored))
        self._mean = float(unexpected.mean())
        self._inverse = np.linalg.inv(kernel + np.diag(noise))
        self._weights = self._inverse @ (unexpected - self._mean)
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
        named = _named_features(factors, source)
        features = _hashed(named)
        similarity = self._features @ features
        variance = features @ features + UNEXPLAINED**2 - similarity @ self._inverse @ similarity
        score = min(1.0, max(0.0, self._mean + self._expected(named) + float(similarity @ self._weights)))
        cost = self._space.cost_guess(factors) * math.exp(similarity @ self._cost_weights)
        return Prediction(score, math.sqrt(variance), cost)

    def effects(self) -> dict[str, float]:
        """What this run's scores say of each feature."""
        found: dict[str, float] = defaultdict(float)
        for named, weight in zip(self._named, self._weights, strict=True):
            for name, size in named.items():
                found[name] += float(weight) * size
        return found

    def _expected(self, named: Mapping[str, float]) -> float:
        return sum(size * self._prior.get(name, 0) for name, size in named.items())


def transferred(space: Space, runs: Sequence[tuple[Sequence[Trial], float]]) -> dict[str, float]:
    """A prior from earlier runs' scored trials, each with its task's likeness to this one, from 0 to 1."""
    prior: dict[str, float] = defaultdict(float)
    total = max(1, sum(likeness for _, likeness in runs))
    for scored, likeness in runs:
        for name, effect in ValueModel(space, scored).effects().items():
            prior[name] += effect * likeness / total
    return {name: round(prior[name], 4) for name in sorted(prior, key=lambda name: -abs(prior[name]))[:PRIOR_FEATURES]}


def _named_features(factors: Factors, source: str) -> dict[str, float]:
    modules = [f"{slot}={factors[slot]}" for slot in SLOTS]
    words = sorted(set(re.findall(r"[^\W\d]{3,}", source)))
    weights = dict.fromkeys(words, WORDS / math.sqrt(len(words) or 1))
    weights |= {f"{name}={value}": KNOB for name, value in factors.items()}
    weights |= dict.fromkeys(modules, MODULE)
    return weights | dict.fromkeys(map(" ".join, combinations(modules, 2)), PAIR)


def _hashed(weights: Mapping[str, float]) -> np.ndarray:
    vector = np.zeros(DIMENSIONS)
    for name, weight in weights.items():
        vector[crc32(name.encode()) % DIMENSIONS] += weight
    return vector
