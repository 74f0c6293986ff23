"""Which modules helped in a run: an additive fit of its designs' scores, weighted by the rows that each met."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metasearch.space import SLOTS
from metasearch.store import Trial

ROW_VARIANCE = 0.25  # the most that a score from 0 to 1 can have
INTERACTION_STD = 0.08  # of what modules do only together
PRIOR_STD = 0.3  # of a module's effect before any data
MOST_MODULES = 200


class Effect(NamedTuple):
    slot: str
    module: str
    designs: int
    mean: float  # against the baseline's choice for that slot
    margin: float  # half of a 95% interval


def module_effects(trials: Sequence[Trial]) -> list[Effect]:
    """Best first."""
    scored = [trial for trial in trials if trial.score is not None and trial.rows and trial.status != "failed"]
    if len(scored) < 2:
        return []
    parts = [{(slot, trial.factors.get(slot, "")) for slot in (*SLOTS, "guidance")} for trial in scored]
    uses = Counter(part for each in parts for part in sorted(each - parts[0])).most_common(MOST_MODULES)
    features = np.array([[1.0, *(part in each for part, _ in uses)] for each in parts])
    weighted = features.T / np.array([ROW_VARIANCE / trial.rows + INTERACTION_STD**2 for trial in scored])
    covariance = np.linalg.inv(weighted @ features + np.diag([0.0] + [PRIOR_STD**-2] * len(uses)))
    means = covariance @ weighted @ np.array([trial.score for trial in scored])
    margins = 1.96 * np.sqrt(np.diag(covariance))
    found = (Effect(*part, count, float(means[n]), float(margins[n])) for n, (part, count) in enumerate(uses, 1))
    return sorted(found, key=lambda effect: -effect.mean)
