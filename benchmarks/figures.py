"""How the benchmarks write a mean and its uncertainty."""

from collections.abc import Sequence

import numpy as np


def margin(values: Sequence[float] | np.ndarray) -> float:
    """Half of the 95% interval of the mean."""
    return float(1.96 * np.std(values, ddof=1) / np.sqrt(len(values)))


def interval(values: Sequence[float] | np.ndarray, form: str = ".1f") -> str:
    return f"{np.mean(values):{form}} ± {margin(values):{form.lstrip('+')}}"
