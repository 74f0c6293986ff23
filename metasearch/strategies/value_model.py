"""Predict a design's score and cost from the designs scored so far, and from what earlier runs learnt.

A Gaussian process over the views in `features`, whose weights are refitted to each run. A score from few rows counts
as a noisy one, so designs that were dropped early still teach it something.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metasearch.design import Design
from metasearch.evaluation.statistics import expected_improvement
from metasearch.space import Factors, Space
from metasearch.store import Trial
from metasearch.strategies.features import VIEWS, Features, features
from metasearch.strategies.scale import SPREAD_LABELS, Scale

MOST_LABELS = 300  # the best-measured half and the latest half, so that a fit's time is bounded
UNEXPLAINED = 0.15  # the share of the variance that no view accounts for
REFITS, FIRMNESS = 3, 2  # of the views' weights; and how many labels their starting values are worth
PRIOR_STD = 0.6
COST_NOISE = 0.01


@dataclass(frozen=True)
class Prediction:
    score: float
    uncertainty: float  # one standard deviation
    cost: float  # as a multiple of the baseline's

    def expected_gain(self, best: float) -> float:
        return expected_improvement(self.score - best, self.uncertainty)


class Prior(NamedTuple):
    """What other runs say of any design: a linear score, in standard deviations of their own designs' scores."""

    effects: Mapping[str, np.ndarray]  # by view
    trust: float  # its starting weight, which this run's labels then correct


class ValueModel:
    shortlist = 1  # designs that `screen` is worth asking about, once `predict` has ranked them

    def __init__(self, space: Space, scored: Sequence[Trial], priors: Sequence[Prior] = ()) -> None:
        """Fit to `scored`, which starts with the baseline."""
        self._space, self._scored, self._priors, self._labels = space, scored, priors, _chosen(scored)
        self._unit_cost = scored[0].cost or 1
        self._views, advice = self._stacked([features(trial.factors, trial.source) for trial in self._labels])
        self._trust = np.array([prior.trust for prior in priors])
        self._scale = Scale(self._labels)
        values, noise = self._scale.measured(self._labels)
        self._weights = self._starting_weights()
        kernels = np.array([self._weights[view] * rows @ rows.T for view, rows in self._views.items()], dtype=float)
        kernels = np.concatenate([kernels, [UNEXPLAINED * np.eye(len(values))]])
        unexpected = values - advice @ self._trust
        self._mean = float(unexpected.mean())
        sizes = np.ones(len(kernels))
        for refit in range(REFITS + 1):
            self._inverse = np.linalg.inv(np.tensordot(sizes, kernels, 1) + 1 + np.diag(noise))
            self._dual = self._inverse @ (unexpected - self._mean)
            if refit < REFITS:  # MacKay's fixed point for the marginal likelihood, held towards the start
                explained, spent = kernels @ self._dual @ self._dual, np.tensordot(kernels, self._inverse, 2)
                sizes = (sizes**2 * explained + FIRMNESS) / (sizes * spent + FIRMNESS)
        self._weights = {
            view: weight * size for (view, weight), size in zip(self._weights.items(), sizes, strict=False)
        }
        self._unexplained = UNEXPLAINED * sizes[-1]
        self._fitted = values - noise * self._dual, noise - noise**2 * np.diag(self._inverse)

    @cached_property
    def estimates(self) -> dict[str | None, Prediction]:
        """For each scored design: its own rows pooled with what similar designs showed."""
        trials, (means, variances) = list(self._labels), self._fitted
        labelled = {trial.step for trial in trials} if len(trials) < len(self._scored) else None
        if others := [trial for trial in self._scored if labelled and trial.step not in labelled]:
            mean, variance, _ = self._latent([(trial.factors, trial.source) for trial in others])
            values, noise = self._scale.measured(others)
            share = variance / (variance + noise)
            means, variances = np.append(means, mean + share * (values - mean)), np.append(variances, share * noise)
        found = zip(trials + others, *self._scale.scores(means, variances), strict=True)
        return {trial.design_id: Prediction(score, doubt, self._cost(trial)) for trial, score, doubt in found}

    def screen(self, designs: Sequence[Design]) -> list[Prediction]:
        return self.predict([(self._space.factors(design), design.source) for design in designs])

    def predict(self, designs: Sequence[tuple[Factors, str]]) -> list[Prediction]:
        """From each design's factors and source."""
        if not designs:
            return []
        means, variances, views = self._latent(designs)
        surprises = np.exp(self._cost_kernel(views) @ self._cost_dual)
        costs = [
            self._space.cost_guess(factors) * float(each) for (factors, _), each in zip(designs, surprises, strict=True)
        ]
        return list(map(Prediction, *self._scale.scores(means, variances), costs))

    def effects(self) -> dict[str, np.ndarray]:
        """What this run's scores say of each feature."""
        return {view: self._weights[view] * self._dual @ rows for view, rows in self._views.items() if view in VIEWS}

    def _latent(self, designs: Sequence[tuple[Factors, str]]) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        views, advice = self._stacked([features(*design) for design in designs])
        similarity = np.ones((len(designs), len(self._labels)))
        own = np.full(len(designs), 1 + self._unexplained)
        for view, rows in views.items():
            weight = self._weights[view] if view in self._weights else VIEWS[view].weight
            own += weight * (rows**2).sum(axis=1)
            if view in self._views:
                similarity += weight * rows @ self._views[view].T
        variances = own - (similarity @ self._inverse * similarity).sum(axis=1)
        return self._mean + advice @ self._trust + similarity @ self._dual, variances.clip(1e-6), views

    def _stacked(self, designs: Sequence[Features]) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """A matrix for each view, and the priors' scores, which are one more view."""
        views = {}
        for view, (size, _) in VIEWS.items():
            if any(view in design for design in designs):
                blank = np.zeros(size, np.float32)
                views[view] = np.array([design.get(view, blank) for design in designs])
        advice = np.zeros((len(designs), len(self._priors)))
        for column, (effects, _) in enumerate(self._priors):
            advice[:, column] = sum(rows @ effects[view] for view, rows in views.items() if view in effects)
        return views | ({"priors": advice} if self._priors else {}), advice

    def _starting_weights(self) -> dict[str, float]:
        """Scaled up if the designs differ in little, as when only their prompts do: that little then explains all."""
        weights = {view: VIEWS[view].weight for view in self._views if view in VIEWS}
        varied = sum(weight * float(self._views[view].var(axis=0).sum()) for view, weight in weights.items())
        labels = len(self._labels)
        scale = (labels + SPREAD_LABELS) * (1 - UNEXPLAINED) / (labels * varied + SPREAD_LABELS * 0.5)
        weights = {view: weight * scale for view, weight in weights.items()}
        return weights | ({"priors": PRIOR_STD**2 / math.sqrt(len(self._priors))} if self._priors else {})

    def _cost(self, trial: Trial) -> float:
        return max(trial.cost / self._unit_cost, 0.1) if self._scored[0].cost else 1

    def _cost_kernel(self, views: Mapping[str, np.ndarray]) -> np.ndarray:
        shared = (view for view in ("modules", "knobs", "code") if view in views and view in self._views)
        return np.asarray(sum(VIEWS[view].weight * views[view] @ self._views[view].T for view in shared))

    @cached_property
    def _cost_dual(self) -> np.ndarray:
        surprise = np.log([self._cost(trial) / self._space.cost_guess(trial.factors) for trial in self._labels])
        return np.linalg.solve(self._cost_kernel(self._views) + COST_NOISE * np.eye(len(surprise)), surprise)


def _chosen(scored: Sequence[Trial]) -> Sequence[Trial]:
    if len(scored) <= MOST_LABELS:
        return scored
    earlier, latest = scored[: -MOST_LABELS // 2], scored[-MOST_LABELS // 2 :]
    return [*sorted(earlier, key=lambda trial: -trial.rows)[: MOST_LABELS // 2], *latest]
