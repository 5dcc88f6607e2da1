"""Which baselines an axis leaves out, because they would flatten the policies that matter."""

from collections.abc import Collection, Mapping, Sequence

_NAIVE = ("local", "mec", "nearest", "random", "alloff")
_MOST_STRETCH = 3
_FEWEST_IN_VIEW = 2


def far_off(values: Mapping[str, Sequence[float]], kept: Collection[str]) -> list[str]:
    """Return the naive baselines that would stretch an axis more than threefold, given each policy's values on it.

    Those in `kept` stay, and so do enough to compare.
    """
    naive = [name for name in values if name in _NAIVE and name not in kept]
    in_view = [name for name in values if name not in naive]

    def span(*more: str) -> float:
        numbers = [number for name in (*in_view, *more) for number in values[name]]
        return max(numbers) - min(numbers)

    while naive:
        nearest = min(naive, key=span)
        if len(in_view) >= _FEWEST_IN_VIEW and span(nearest) > _MOST_STRETCH * span() > 0:
            break
        naive.remove(nearest)
        in_view.append(nearest)
    return naive
