"""Which modules helped in a run: an additive fit of its designs' scores, weighted by the rows that each answered."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metasearch.space import SLOTS
from metasearch.space.space import NEW_CODE
from metasearch.store import Trial

ROW_VARIANCE = 0.25  # the most that a score from 0 to 1 can have
INTERACTION_STD = 0.08  # of what modules do only together
PRIOR_STD = 0.3  # of a module's effect before any data
MAX_MODULES = 200


class Effect(NamedTuple):
    slot: str
    module: str
    designs: int
    mean: float  # against the baseline's choice for that slot
    margin: float  # half of a 95% interval
    first: Trial  # the earliest design that has the module

    @property
    def is_written(self) -> bool:
        """Whether a model or the user wrote it, so that `module` is only a hash."""
        return self.module.startswith(NEW_CODE) or (self.slot == "guidance" and bool(self.module))


def module_effects(trials: Sequence[Trial]) -> list[Effect]:
    """The most helpful module comes first."""
    scored = [trial for trial in trials if trial.score is not None and trial.rows and trial.status != "failed"]
    if len(scored) < 2:
        return []
    choices = [{(slot, trial.factors.get(slot, "")) for slot in (*SLOTS, "guidance")} for trial in scored]
    baseline = choices[0]
    uses = Counter(choice for own in choices for choice in sorted(own - baseline)).most_common(MAX_MODULES)

    # A Bayesian linear regression, with an intercept in column 0 and then a column for each module.
    features = np.array([[1.0, *(choice in own for choice, _ in uses)] for own in choices])
    noise_variances = np.array([ROW_VARIANCE / trial.rows + INTERACTION_STD**2 for trial in scored])
    prior_precision = np.diag([0.0] + [PRIOR_STD**-2] * len(uses))
    weighted = features.T / noise_variances
    covariance = np.linalg.inv(weighted @ features + prior_precision)
    means = covariance @ weighted @ np.array([trial.score for trial in scored])
    margins = 1.96 * np.sqrt(np.diag(covariance))

    effects = []
    for column, ((slot, module), designs) in enumerate(uses, 1):
        first = scored[int(features[:, column].argmax())]
        effects.append(Effect(slot, module, designs, float(means[column]), float(margins[column]), first))
    return sorted(effects, key=lambda effect: -effect.mean)
