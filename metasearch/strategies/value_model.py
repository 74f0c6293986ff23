"""Predict a design's score and cost from the designs scored so far, and from what earlier runs learnt.

The model is a Gaussian process with a linear kernel for each group in `features`. The groups' weights are refitted to
each run. A score from few rows counts as a noisy one, so designs that were dropped early still teach it something.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from metasearch.design import Design
from metasearch.evaluation.statistics import expected_improvement
from metasearch.space import Factors, Space
from metasearch.store import Trial
from metasearch.strategies.features import FEATURE_GROUPS, Features, features
from metasearch.strategies.scale import SPREAD_LABELS, Scale

MAX_LABELS = 300  # the best-measured half and the latest half, so that a fit's time is bounded
UNEXPLAINED = 0.15  # the share of the variance that no feature group accounts for
REFITS = 3  # of the feature groups' weights
STARTING_WEIGHT_LABELS = 2  # how many labels the starting values of those weights are worth
PRIOR_STD = 0.6
COST_NOISE = 0.01

Matrices = dict[str, np.ndarray]  # by feature group, with a row for each design


@dataclass(frozen=True)
class Prediction:
    score: float
    uncertainty: float  # one standard deviation
    cost: float  # as a multiple of the baseline's

    def expected_gain(self, best: float) -> float:
        return expected_improvement(self.score - best, self.uncertainty)


class Child(NamedTuple):
    """An edit that may not have been written yet."""

    parent: Trial
    factors: Factors
    source: str  # the parent's will do, unless the edit changes a text


class Prior(NamedTuple):
    """What other runs say of any design: a linear score, in standard deviations of their own designs' scores."""

    effects: Mapping[str, np.ndarray]  # by feature group
    trust: float  # its starting weight, which this run's labels then correct


class ValueModel:
    shortlist = 1  # how many designs `screen` is worth asking about, once `predict` has ranked them

    def __init__(self, space: Space, scored: Sequence[Trial], priors: Sequence[Prior] = ()) -> None:
        """Fit to `scored`, which starts with the baseline."""
        self._space = space
        self._scored = scored
        self._priors = priors
        self._labels = _labels_to_fit(scored)
        self._unit_cost = scored[0].cost or 1
        self._matrices, prior_scores = self._stacked([features(trial.factors, trial.source) for trial in self._labels])
        self._trust = np.array([prior.trust for prior in priors])
        self._scale = Scale(self._labels)
        values, noise = self._scale.measured(self._labels)
        residuals = values - prior_scores @ self._trust
        self._mean = float(residuals.mean())
        self._fit(residuals - self._mean, noise)
        self._label_means = values - noise * self._dual
        self._label_variances = noise - noise**2 * np.diag(self._inverse)

    def _fit(self, targets: np.ndarray, noise: np.ndarray) -> None:
        """Fit a weight for each feature group, and one for the unexplained variance, and solve for `targets`."""
        weights = self._starting_weights()
        group_kernels = [weights[group] * matrix @ matrix.T for group, matrix in self._matrices.items()]
        kernels = np.array([*group_kernels, UNEXPLAINED * np.eye(len(targets))], dtype=float)
        multipliers = np.ones(len(kernels))
        for refit in range(REFITS + 1):
            covariance = np.tensordot(multipliers, kernels, 1) + 1 + np.diag(noise)
            self._inverse = np.linalg.inv(covariance)
            self._dual = self._inverse @ targets
            if refit < REFITS:  # MacKay's fixed point for the marginal likelihood, shrunk towards the starting weights
                explained = multipliers**2 * (kernels @ self._dual @ self._dual)
                degrees_of_freedom = multipliers * np.tensordot(kernels, self._inverse, 2)
                multipliers = (explained + STARTING_WEIGHT_LABELS) / (degrees_of_freedom + STARTING_WEIGHT_LABELS)
        self._weights = {group: weights[group] * multipliers[index] for index, group in enumerate(weights)}
        self._unexplained = UNEXPLAINED * multipliers[-1]

    @cached_property
    def estimates(self) -> dict[str | None, Prediction]:
        """For each scored design: its own rows pooled with what similar designs showed."""
        trials = list(self._labels)
        means = self._label_means
        variances = self._label_variances
        fitted_steps = {trial.step for trial in self._labels}
        if left_out := [trial for trial in self._scored if trial.step not in fitted_steps]:
            predicted, variance, _ = self._latent([(trial.factors, trial.source) for trial in left_out])
            measured, noise = self._scale.measured(left_out)
            measured_share = variance / (variance + noise)
            trials += left_out
            means = np.append(means, predicted + measured_share * (measured - predicted))
            variances = np.append(variances, measured_share * noise)
        scores, deviations = self._scale.scores(means, variances)
        return {
            trial.design_id: Prediction(score, deviation, self._cost(trial))
            for trial, score, deviation in zip(trials, scores, deviations, strict=True)
        }

    def screen(self, designs: Sequence[Design]) -> list[Prediction]:
        return self.predict([(self._space.factors(design), design.source) for design in designs])

    def predict_children(self, children: Sequence[Child]) -> list[Prediction]:
        return self.predict([(child.factors, child.source) for child in children])

    def forecast(self, design: Design, parent: Trial, author: str | None = None) -> Prediction:
        """`author` is the operator, if a model wrote the edit. Such a child starts from its parent's estimate.

        Its features are mostly new, so by those alone it would be taken for an average design.
        """
        [prediction] = self.screen([design])
        return replace(prediction, score=self.estimates[parent.design_id].score) if author else prediction

    def predict(self, designs: Sequence[tuple[Factors, str]]) -> list[Prediction]:
        """Predict from each design's factors and source."""
        if not designs:
            return []
        means, variances, matrices = self._latent(designs)
        scores, deviations = self._scale.scores(means, variances)
        guesses = [self._space.cost_guess(factors) for factors, _ in designs]
        corrections = np.exp(self._cost_kernel(matrices) @ self._cost_dual)
        costs = [guess * float(correction) for guess, correction in zip(guesses, corrections, strict=True)]
        return list(map(Prediction, scores, deviations, costs))

    def effects(self) -> dict[str, np.ndarray]:
        """What this run's scores say of each feature."""
        groups = [group for group in self._matrices if group in FEATURE_GROUPS]
        return {group: self._weights[group] * self._dual @ self._matrices[group] for group in groups}

    def _latent(self, designs: Sequence[tuple[Factors, str]]) -> tuple[np.ndarray, np.ndarray, Matrices]:
        """The designs' posterior means and variances on the model's `Scale`, and their features."""
        matrices, prior_scores = self._stacked([features(factors, source) for factors, source in designs])
        covariance = np.ones((len(designs), len(self._labels)))
        prior_variances = np.full(len(designs), 1 + self._unexplained)
        for group, matrix in matrices.items():
            weight = self._weights[group] if group in self._weights else FEATURE_GROUPS[group].weight
            prior_variances += weight * (matrix**2).sum(axis=1)
            if group in self._matrices:
                covariance += weight * matrix @ self._matrices[group].T
        means = self._mean + prior_scores @ self._trust + covariance @ self._dual
        variances = prior_variances - (covariance @ self._inverse * covariance).sum(axis=1)
        return means, variances.clip(1e-6), matrices

    def _stacked(self, designs: Sequence[Features]) -> tuple[Matrices, np.ndarray]:
        """A matrix for each feature group, and each prior's score for each design, which is also one more group."""
        matrices = {}
        for group in FEATURE_GROUPS:
            if any(group in design for design in designs):
                blank = np.zeros(FEATURE_GROUPS[group].size, np.float32)
                matrices[group] = np.array([design.get(group, blank) for design in designs])
        prior_scores = np.zeros((len(designs), len(self._priors)))
        for column, prior in enumerate(self._priors):
            shared = [group for group in matrices if group in prior.effects]
            prior_scores[:, column] = sum(matrices[group] @ prior.effects[group] for group in shared)
        if self._priors:
            matrices["priors"] = prior_scores
        return matrices, prior_scores

    def _starting_weights(self) -> dict[str, float]:
        """The groups' default weights, scaled so that the features which vary account for the scores' variance.

        So they are scaled up if the designs differ in little, as when only their prompts do.
        """
        defaults = {group: FEATURE_GROUPS[group].weight for group in self._matrices if group in FEATURE_GROUPS}
        variance = sum(weight * float(self._matrices[group].var(axis=0).sum()) for group, weight in defaults.items())
        labels = len(self._labels)
        scale = (labels + SPREAD_LABELS) * (1 - UNEXPLAINED) / (labels * variance + SPREAD_LABELS * 0.5)
        weights = {group: weight * scale for group, weight in defaults.items()}
        if self._priors:
            weights["priors"] = PRIOR_STD**2 / math.sqrt(len(self._priors))
        return weights

    def _cost(self, trial: Trial) -> float:
        return max(trial.cost / self._unit_cost, 0.1) if self._scored[0].cost else 1

    def _cost_kernel(self, matrices: Matrices) -> np.ndarray:
        shared = [group for group in ("modules", "knobs", "code") if group in matrices and group in self._matrices]
        kernels = [FEATURE_GROUPS[group].weight * matrices[group] @ self._matrices[group].T for group in shared]
        return np.asarray(sum(kernels))

    @cached_property
    def _cost_dual(self) -> np.ndarray:
        """A second Gaussian process, fitted to how far each design's cost is from the space's guess."""
        log_ratios = np.log([self._cost(trial) / self._space.cost_guess(trial.factors) for trial in self._labels])
        covariance = self._cost_kernel(self._matrices) + COST_NOISE * np.eye(len(log_ratios))
        return np.linalg.solve(covariance, log_ratios)


def _labels_to_fit(scored: Sequence[Trial]) -> Sequence[Trial]:
    if len(scored) <= MAX_LABELS:
        return scored
    earlier = scored[: -MAX_LABELS // 2]
    latest = scored[-MAX_LABELS // 2 :]
    best_measured = sorted(earlier, key=lambda trial: -trial.rows)[: MAX_LABELS // 2]
    return [*best_measured, *latest]
