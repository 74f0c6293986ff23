"""Compare designs that answered different rows, by fitting each design's ability and each row's difficulty together.

This is the Rasch model: a design gets a row right with probability sigmoid(ability - difficulty).
"""

from collections.abc import Mapping, Sequence

import numpy as np

# The standard deviations of the priors, in log-odds.
ABILITY_STD = 1.2
DIFFICULTY_STD = 2.0
REPORTED_ABILITY_STD = 2.5  # behind a reported score, which should rest on the design's own rows
FORECAST_EXTRA_STD = 0.3  # widens a forecast's prior, to correct for the bias of selecting designs by it

MAX_NEWTON_STEPS = 30
TOLERANCE = 0.02
MEAN_ABILITY_SHRINKAGE = 0.5  # imagined designs of ability zero, in the mean of all abilities
OFFSET_DAMPING = 0.3  # a precision that keeps the common offset small while there are few rows
_ABILITIES = np.linspace(-9, 9, 37)

RowScores = Mapping[int, float]  # a design's score on each row that it has answered
Forecast = tuple[float, float]  # a score that was predicted for a design, and its standard deviation


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-values)))


class RaschFit:
    def __init__(self, scores: Sequence[RowScores], sample: int, forecasts: Sequence[Forecast | None]) -> None:
        """`sample` counts the rows. A design with no forecast is expected to be like the others."""
        self.row_counts = np.array(list(map(len, scores)))  # how many each design has answered
        self.ability = np.zeros(len(scores))
        self.difficulty = np.zeros(sample)
        # These three have an element for each episode.
        self._design = np.repeat(np.arange(len(scores)), self.row_counts)
        self._row = np.array([row for own in scores for row in own], dtype=int)
        self._score = np.array([score for own in scores for score in own.values()], dtype=float)
        self._fit(priors=np.full((len(scores), 2), np.nan))
        if any(forecasts):
            self._fit(self._as_priors(forecasts))

    def information(self, ability: float) -> np.ndarray:
        """What each row would tell of a design of this ability. A row of unknown difficulty tells less."""
        chance = sigmoid((ability - self.difficulty) * self._probit_scale)
        return np.asarray(chance * (1 - chance) * self._probit_scale)

    def scores(self) -> np.ndarray:
        """Each design's mean over the whole sample: its real scores, and expected ones on the other rows."""
        ability = self.ability.copy()
        precision = REPORTED_ABILITY_STD**-2
        for _ in range(4):
            gradient, curvature = self._derivatives(ability, self._design, len(ability))
            step = (gradient - precision * (ability - self._mean_ability)) / (curvature + precision)
            ability += step.clip(-1, 1)
        table = sigmoid((ability[:, None] - self.difficulty) * self._probit_scale)
        table[self._design, self._row] = self._score
        return np.asarray(table.mean(axis=1))

    def _fit(self, priors: np.ndarray) -> None:
        """Find the most probable values, by Newton steps on abilities and difficulties in turn.

        `priors` has each ability's mean and standard deviation, or NaN where there is no forecast.
        """
        has_forecast = ~np.isnan(priors[:, 0])
        precision = np.where(has_forecast, priors[:, 1], ABILITY_STD) ** -2
        row_precision = DIFFICULTY_STD**-2
        for _ in range(MAX_NEWTON_STEPS):
            scored = self.ability[self.row_counts > 0]
            self._mean_ability = scored.sum() / (len(scored) + MEAN_ABILITY_SHRINKAGE)
            expected = np.where(has_forecast, priors[:, 0], self._mean_ability)
            gradient, curvature = self._derivatives(self.ability, self._design, len(self.ability))
            self.variance = 1 / (curvature + precision)
            step = ((gradient - precision * (self.ability - expected)) * self.variance).clip(-1, 1)
            self.ability += step
            gradient, curvature = self._derivatives(self.ability, self._row, len(self.difficulty))
            row_step = (gradient + row_precision * self.difficulty) / (curvature + row_precision)
            self.difficulty -= row_step.clip(-1, 1)
            # The rows cannot tell a rise in every ability from one in every difficulty, so the priors settle that.
            answered = curvature > 0
            ability_error = (precision * (self.ability - expected))[has_forecast].sum()
            difficulty_error = row_precision * self.difficulty.sum()
            total_precision = precision[has_forecast].sum() + row_precision * np.count_nonzero(answered)
            offset = (ability_error + difficulty_error) / (total_precision + OFFSET_DAMPING)
            self.ability -= offset
            self.difficulty[answered] -= offset
            if abs(step).max() < TOLERANCE:
                break
        # The probit approximation: averaging a sigmoid over a normal of variance v scales it by (1 + v pi / 8)^-0.5.
        self._probit_scale = (1 + np.pi / 8 / (curvature + row_precision)) ** -0.5

    def _derivatives(self, ability: np.ndarray, groups: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature of the log-likelihood, summed by design or by row."""
        chance = sigmoid(ability[self._design] - self.difficulty[self._row])
        gradient = np.bincount(groups, self._score - chance, size)
        curvature = np.bincount(groups, chance * (1 - chance), size)
        return gradient, curvature

    def _as_priors(self, forecasts: Sequence[Forecast | None]) -> np.ndarray:
        """Forecasts of scores, as the means and standard deviations of abilities."""
        score, std = np.array([forecast or (np.nan, np.nan) for forecast in forecasts]).T
        curve = sigmoid((_ABILITIES[:, None] - self.difficulty) * self._probit_scale).mean(axis=1)

        def ability_for(scores: np.ndarray) -> np.ndarray:
            return np.asarray(np.interp(scores.clip(0.02, 0.98), curve, _ABILITIES))

        ability_std = (ability_for(score + std) - ability_for(score - std)) / 2
        return np.column_stack([ability_for(score), np.hypot(ability_std, FORECAST_EXTRA_STD)])
