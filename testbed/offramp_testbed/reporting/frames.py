"""Makes pandas data frames, with a row for each thing measured. pandas is imported only when one is made."""

import contextlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from offramp.errors import InputError
from offramp.results import Row
from offramp.runs.folder import TEXT_COLUMNS
from offramp.summary import flat
from offramp_testbed.analysis.seeds import spread_of_seeds
from offramp_testbed.reporting.tables import ByName, Summary

if TYPE_CHECKING:
    import pandas as pd

_TEXTS = {*TEXT_COLUMNS, "device", "cause", "scenario", "checkpoint"}


def frame_of(rows: Iterable[Summary], numeric: Iterable[str] = ()) -> "pd.DataFrame":
    """Return a frame of the rows. The columns of text that `numeric` names become numbers, if they all are."""
    import pandas as pd  # noqa: PLC0415

    frame = pd.DataFrame(list(rows))
    for column in frame.columns.intersection(list(numeric)):
        with contextlib.suppress(ValueError):  # Its values are words, or ranges.
            frame[column] = pd.to_numeric(frame[column])
    return frame


def frame_of_nested(summary: Summary) -> "pd.DataFrame":
    """Return a frame of one row, with columns such as `latency_ms.p50`."""
    import pandas as pd  # noqa: PLC0415

    return pd.json_normalize(dict(summary))


def frame_by_policy(summaries: ByName) -> "pd.DataFrame":
    """Return a frame with a row for each summary, whose label is the first column."""
    return frame_of(
        {"policy": name} | flat(with_bounds(own)) | spread_of_seeds(own) | {"policy": name}
        for name, own in summaries.items()
    )


def with_bounds(figures: Summary) -> Row:
    """Return the figures with each `X_ci95` as `X_low` and `X_high`, which are NaN if there is no interval."""
    row = {}
    for key, value in figures.items():
        if key.endswith("ci95") and not isinstance(value, dict):
            stem = key.removesuffix("ci95")
            row[f"{stem}low"], row[f"{stem}high"] = value or (float("nan"),) * 2
        elif key != "worst_task":
            row[key] = value
    return row


def read_frame(path: Path, episodes: int | None = None) -> "pd.DataFrame":
    """Read a run's CSV file, or its first so many episodes. Ids stay as they were, even `007` and `NA`."""
    import pandas as pd  # noqa: PLC0415

    try:
        content = path.read_bytes()
        whole_lines = content[: content.rfind(b"\n") + 1]
        columns = set(pd.read_csv(io.BytesIO(whole_lines), nrows=0).columns)
        frame = pd.read_csv(
            io.BytesIO(whole_lines),
            dtype=dict.fromkeys(columns & _TEXTS, str),
            keep_default_na=False,
            na_values={name: [""] for name in columns - _TEXTS},
        )
        frame = frame if episodes is None else frame[frame["episode"] < episodes]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is no longer as offramp wrote it") from None
    return frame.assign(**{name: frame[name].str.removeprefix("'") for name in columns & _TEXTS})
