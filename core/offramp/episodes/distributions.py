"""Turns the values that a scenario gives for its drawn keys into rows of distributions."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from offramp.model.distributions import LOGNORMAL, ONE_OF, RANGE, Distribution
from offramp.model.tables import Table, table_of
from offramp.scenario.values import Drawable, form_and_numbers, limits_of, log_moments
from offramp.settings import DISTRIBUTIONS, Section

_FORMS = ("range", *DISTRIBUTIONS)


def distributions_of(
    values: Iterable[tuple[type[Section], str, Drawable]],
) -> tuple[Table[Distribution], NDArray[np.float64]]:
    """Return a distribution for each section's key and its value, and the choices that any `one_of` points into."""
    distributions = []
    choices: list[float] = []
    for section, key, value in values:
        name, numbers = form_and_numbers(value)
        form = _FORMS.index(name)
        least, most, is_count = limits_of(section, key)
        if form == RANGE:
            start = numbers[0]
            spread = numbers[1] - numbers[0] + is_count
        elif form == ONE_OF:
            start = len(choices)
            spread = len(numbers)
            choices += numbers
        elif form == LOGNORMAL:
            start, spread = log_moments(*numbers)
        else:
            start = 0.0
            spread = numbers[0]
        distributions.append(Distribution(form, start, spread, least, most, is_count))
    return table_of(Distribution, distributions), np.array(choices, np.float64)
