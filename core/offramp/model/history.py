"""An RV's last choices, which DCOM's state holds (eq. 29)."""

import numpy as np
from numpy.typing import NDArray

from offramp.model.jit import rule
from offramp.model.kinds import KINDS
from offramp.model.view import LAST_CHOICES

_CHOICE_CODES = tuple(kind.choice_code for kind in KINDS)


@rule
def remember_choice(last_choices: NDArray[np.int8], kind: int) -> None:
    """Put a choice of that kind of place before the earlier ones, and forget the oldest."""
    for at in range(LAST_CHOICES - 1, 0, -1):
        last_choices[at] = last_choices[at - 1]
    last_choices[0] = _CHOICE_CODES[kind]
