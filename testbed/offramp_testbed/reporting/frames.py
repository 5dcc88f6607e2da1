"""A result as pandas data frames: a row for each thing measured, and a number in each cell."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from offramp.errors import InputError
from offramp.runs.folder import TEXT_COLUMNS, Row
from offramp.summary import flat
from offramp_testbed.reporting.tables import Summary, fleet_label, live_rows
from offramp_testbed.run_kinds.suite import suite_rows

HOW_TO_KEEP = {
    ("simulated", "tasks"): "`simulate` tasks=True or out=DIR",
    ("simulated", "subtasks"): "`simulate` tasks=True or out=DIR",
    ("comparison", "episodes"): "`compare` by_episode=True or out=DIR",
}
_TEXTS = {*TEXT_COLUMNS, "device", "cause", "scenario"}


def frames_of(
    mode: str, summary: Summary, folder: Path | None, episode_rows: Sequence[Row]
) -> dict[str, Callable[[], pd.DataFrame]]:
    """By name. Each is made when called."""
    frames: dict[str, Callable[[], pd.DataFrame]] = {"summary": lambda: _summary_frame(mode, summary)}
    # A run that was killed may have rows of episodes that its summary lacks.
    episodes = summary.get("episodes") if mode in ("simulated", "live") else None
    for path in sorted(folder.glob("[!.]*.csv")) if folder else ():
        frames[path.stem] = functools.partial(read_frame, path, episodes)
    if mode == "simulated" and "tasks" in summary:
        frames["tasks"] = lambda: pd.DataFrame(_tasks(summary))
        frames["subtasks"] = lambda: pd.DataFrame(_subtasks(summary))
    if episode_rows:
        frames["episodes"] = lambda: pd.DataFrame(episode_rows)
    if mode == "comparison":
        frames["differences"] = lambda: pd.DataFrame(map(_with_bounds, summary["differences"]))
    if mode in ("simulated", "live") and "policies" in summary:
        frames["policies"] = lambda: _by_policy(summary["policies"])
    return frames


def _summary_frame(mode: str, summary: Summary) -> pd.DataFrame:
    match mode:
        case "simulated":
            return _by_policy({fleet_label(summary): summary})
        case "live" if summary["finished"]:
            return _by_policy(live_rows(summary))
        case "comparison":
            return _by_policy(summary["policies"])
        case "suite":
            return pd.DataFrame(suite_rows(summary))
        case "sweep":
            frame = pd.DataFrame(summary["rows"])
            for key in summary["varied"] if summary["rows"] else ():
                with contextlib.suppress(ValueError):  # Its values are words, or ranges.
                    frame[key] = pd.to_numeric(frame[key])
            return frame
        case "training":
            return pd.DataFrame(map(flat, summary["validations"]))
        case "reproduction":
            return pd.DataFrame(summary["claims"])
        case "cell training" if "schedulers" in summary:
            return pd.DataFrame({"scheduler": name} | own for name, own in summary["schedulers"].items())
    return pd.json_normalize(dict(summary))


def _by_policy(summaries: Summary) -> pd.DataFrame:
    rows = ({"policy": name} | flat(_with_bounds(own)) | {"policy": name} for name, own in summaries.items())
    return pd.DataFrame(rows)


def _with_bounds(figures: Summary) -> Row:
    """`cost_ci95` becomes `cost_low` and `cost_high`, which are not a number where there is no interval."""
    row = {}
    for key, value in figures.items():
        if key.endswith("ci95") and not isinstance(value, dict):
            stem = key.removesuffix("ci95")
            row[f"{stem}low"], row[f"{stem}high"] = value or (float("nan"),) * 2
        elif key != "worst_task":
            row[key] = value
    return row


def _named_tasks(summary: Summary) -> Iterator[tuple[Row, Row]]:
    for key, task in summary["tasks"].items():
        episode, name = key.split("/", 1) if summary["episodes"] > 1 else (0, key)
        yield {"episode": int(episode), "task": name}, task


def _tasks(summary: Summary) -> Iterator[Row]:
    for names, task in _named_tasks(summary):
        row = names | task | {"policy": task.get("policy", summary["policy"])}
        del row["subtasks"]
        yield row


def _subtasks(summary: Summary) -> Iterator[Row]:
    for names, task in _named_tasks(summary):
        yield from (names | {"subtask": name} | own for name, own in task["subtasks"].items())


def read_frame(path: Path, episodes: int | None = None) -> pd.DataFrame:
    """Ids stay as they were, even `007` and `NA`."""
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
