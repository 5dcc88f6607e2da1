"""Functions that give the same bits in Python as in compiled code.

Python squares by `pow`, and NumPy has functions of its own, where compiled code multiplies or calls the C library.
"""

import math
from typing import Any

import numpy as np

from offramp.model.jit import rule


@rule
def squared(value: float) -> float:
    return value * value


@rule
def exp(value: Any) -> Any:
    return math.exp(value) if isinstance(value, float) else np.exp(value)


@rule
def log1p(value: Any) -> Any:
    return math.log1p(value) if isinstance(value, float) else np.log1p(value)


@rule
def cos(value: Any) -> Any:
    return math.cos(value) if isinstance(value, float) else np.cos(value)
