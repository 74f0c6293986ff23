"""Compare designs that met different rows, by fitting each design's ability and each row's difficulty together.

This is the Rasch model: a design gets a row right with probability sigmoid(ability - difficulty).
"""

from collections.abc import Mapping, Sequence

import numpy as np

ABILITY_SPREAD = 1.2  # standard deviations before any data, in log-odds
DIFFICULTY_SPREAD = 2.0
OPEN_SPREAD = 2.5  # behind a reported score, which should rest on the design's own rows
FORECAST_SLACK = 0.3  # added to a forecast's own doubt: the design was chosen for it, so it errs on the sure side
MOST_STEPS, TOLERANCE = 30, 0.02
_ABILITIES = np.linspace(-9, 9, 37)

Outcomes = Mapping[int, float]  # a design's score on each row that it has met
Forecast = tuple[float, float]  # a score that was predicted for it, and the standard deviation


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-values)))


class Fit:
    def __init__(self, outcomes: Sequence[Outcomes], sample: int, forecasts: Sequence[Forecast | None]) -> None:
        """`sample` counts the rows. A design with no forecast is expected to be like the others."""
        self.rows = np.array(list(map(len, outcomes)))
        self._who = np.repeat(np.arange(len(outcomes)), self.rows)
        self._where = np.array([row for met in outcomes for row in met], dtype=int)
        self._scores = np.array([score for met in outcomes for score in met.values()], dtype=float)
        self.ability, self.difficulty = np.zeros(len(outcomes)), np.zeros(sample)
        self._settle(forecasts=np.full((len(outcomes), 2), np.nan))
        if any(forecasts):
            self._settle(self._as_abilities(forecasts))

    def information(self, ability: float) -> np.ndarray:
        """What each row would tell of a design of this ability. A row of unknown difficulty tells less."""
        chance = sigmoid((ability - self.difficulty) * self._certainty)
        return np.asarray(chance * (1 - chance) * self._certainty)

    def scores(self) -> np.ndarray:
        """Each design's mean over the whole sample: its real scores, and expected ones on the rows it has not met."""
        ability = self.ability.copy()
        for _ in range(4):
            surprise, weight = self._residuals(ability, self._who, len(ability))
            pull = OPEN_SPREAD**-2
            ability += np.clip((surprise - pull * (ability - self._usual)) / (weight + pull), -1, 1)
        table = sigmoid((ability[:, None] - self.difficulty) * self._certainty)
        table[self._who, self._where] = self._scores
        return np.asarray(table.mean(axis=1))

    def _settle(self, forecasts: np.ndarray) -> None:
        """The most probable values, by Newton steps on abilities and difficulties in turn."""
        blank, designs, sample = np.isnan(forecasts[:, 0]), len(self.ability), len(self.difficulty)
        pull, row_pull = np.where(blank, ABILITY_SPREAD, forecasts[:, 1]) ** -2, DIFFICULTY_SPREAD**-2
        for _ in range(MOST_STEPS):
            self._usual = self.ability[self.rows > 0].sum() / (np.count_nonzero(self.rows) + 0.5)
            expected = np.where(blank, self._usual, forecasts[:, 0])
            surprise, weight = self._residuals(self.ability, self._who, designs)
            self.variance = 1 / (weight + pull)
            step = ((surprise - pull * (self.ability - expected)) * self.variance).clip(-1, 1)
            self.ability += step
            surprise, weight = self._residuals(self.ability, self._where, sample)
            self.difficulty -= ((surprise + row_pull * self.difficulty) / (weight + row_pull)).clip(-1, 1)
            # The rows cannot tell a rise in every ability from one in every difficulty, so the priors settle that.
            anchored = (pull * (self.ability - expected))[~blank].sum() + row_pull * self.difficulty.sum()
            shift = anchored / (pull[~blank].sum() + row_pull * np.count_nonzero(weight) + 0.3)
            self.ability -= shift
            self.difficulty -= shift * (weight > 0)
            if abs(step).max() < TOLERANCE:
                break
        self._certainty = (1 + np.pi / 8 / (weight + row_pull)) ** -0.5

    def _residuals(self, ability: np.ndarray, by: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        chance = sigmoid(ability[self._who] - self.difficulty[self._where])
        return np.bincount(by, self._scores - chance, size), np.bincount(by, chance * (1 - chance), size)

    def _as_abilities(self, forecasts: Sequence[Forecast | None]) -> np.ndarray:
        score, doubt = np.array([forecast or (np.nan, np.nan) for forecast in forecasts]).T
        curve = sigmoid((_ABILITIES[:, None] - self.difficulty) * self._certainty).mean(axis=1)
        low, middle, high = (
            np.interp((score + side * doubt).clip(0.02, 0.98), curve, _ABILITIES) for side in (-1, 0, 1)
        )
        return np.column_stack([middle, np.hypot((high - low) / 2, FORECAST_SLACK)])
