"""A run folder's report: its finding and warnings, its scenario, its tables and figures, and a replay of its road."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.files import replace_file
from offramp.runs.folder import RunFolder
from offramp.scenario.shipped import SUITE_VERSION, suite_listing
from offramp.text import folder_hider
from offramp_testbed.pages import template
from offramp_testbed.pages.replay import replay
from offramp_testbed.reporting import terminal
from offramp_testbed.reporting.narrative import ACCOUNTS, Account, listed
from offramp_testbed.reporting.scenario_words import scenario_in_words
from offramp_testbed.reporting.tables import tables_of
from offramp_testbed.run_kinds import cell as cell_terminal
from offramp_testbed.run_kinds.live import live_account

_PRIVATE = ("out", "page", "file", "input_digests")
_ON_A_ROAD = ("live", "simulated")
_PIXELS_AN_INCH = 130
_FILES_GONE = "the files that its scenario names have been moved or changed, or its own are damaged."
RUN_ACCOUNTS = ACCOUNTS | {
    "live": live_account,
    "cell": cell_terminal.live_cell_account,
    "cell training": cell_terminal.training_account,
}


class _Picture(NamedTuple):
    name: str
    caption: str
    png: str
    width_px: int | None = None


def write_run_page(folder: RunFolder, *, draws_figures: bool = True) -> None:
    """Drawing takes seconds, which a live run that has been told to stop may not have."""
    manifest, summary = _without_folders([folder.manifest(), folder.summary()])
    content: dict[str, Any] = {"facts": {key: manifest[key] for key in manifest if key not in ("format", "jobs")}}
    lacks_figures = not draws_figures and manifest.get("mode") == "live"
    notes = ["To add figures to this page and its folder, run `offramp report` on that."] * lacks_figures
    try:
        mode = manifest["mode"]
        content["title"] = f"{mode} run {folder.path.resolve().name}"
        content["account"] = (
            RUN_ACCOUNTS[mode](summary) if summary else Account("The run ended before it had a summary.")
        )
        content["tables"] = tables_of(mode, summary) if summary else []
        drawn = list(_figures(mode, summary, folder)) if summary and draws_figures else []
        content |= _from_scenario(folder, manifest, notes)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError):
        raise InputError(f"the files in {folder.path} are no longer as offramp wrote them") from None
    names = {picture.name for picture in drawn}
    others = (path for path in sorted(folder.path.glob("*.png")) if not (path.is_symlink() or path.name in names))
    pictures = [*drawn, *(_Picture(path.name, path.name, _encoded(path.read_bytes())) for path in others)]
    replace_file(folder.page_file, template.render(**content, pictures=pictures, notes=notes).encode())


def _encoded(png: bytes) -> str:
    return base64.b64encode(png).decode()


def _figures(mode: str, summary: dict[str, Any], folder: RunFolder) -> Iterator[_Picture]:
    """Those of a single run are saved in its folder too, since its command has not drawn them."""
    from offramp_testbed.run_kinds.registry import caption_of, figures_of  # noqa: PLC0415

    for name, draw in figures_of(mode, summary, folder.path).items():
        figure = draw()
        png = io.BytesIO()
        figure.savefig(png)
        if mode in _ON_A_ROAD:
            _keep(folder, f"{name}.png", png.getvalue)
            _keep(folder, f"{name}.pdf", figure.laid_out_pdf)
        width_px = round(figure.get_figwidth() * _PIXELS_AN_INCH)
        yield _Picture(f"{name}.png", caption_of(mode, name), _encoded(png.getvalue()), width_px)


def _keep(folder: RunFolder, name: str, content: Callable[[], bytes]) -> None:
    """A file that is no older than the summary is up to date, or is the user's own."""
    path = folder.path / name
    if not path.exists() or path.stat().st_mtime < folder.summary_file.stat().st_mtime:
        replace_file(path, content())


def _from_scenario(folder: RunFolder, manifest: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """The scenario in words, and the replay."""
    if manifest.get("suite_version") == SUITE_VERSION:
        return {"scenario": {name: facts["about"] for name, facts in suite_listing().items()}}
    has_road = manifest["mode"] in _ON_A_ROAD
    found = dict[str, Any]()
    try:
        if has_road or folder.scenario_file.exists():
            found["scenario"] = _varied(manifest) | scenario_in_words(resolved := folder.resolved())
        if has_road and (replayed := replay(folder, resolved))["episodes"]:
            found["replay"] = replayed
    except InputError as error:  # Such as a trace that has moved. The figures still stand.
        lacking = "replay" if has_road else "description of the scenario"
        terminal.notes.print(f"The page has no {lacking}: {error}")
        notes.append(f"There is no {lacking}: {_FILES_GONE}")
    return found


def _varied(manifest: dict[str, Any]) -> dict[str, str]:
    keys = [
        f"`{key}` is {listed(list(map(str, values)))} in turn" for key, values in manifest.get("varied", {}).items()
    ]
    return {"Varied": f"{'; '.join(keys)}. That replaces what is said of it below."} if keys else {}


def _without_folders(content: Any) -> Any:
    """A page is passed on, and where things were on this machine is no business of its reader's."""
    texts: list[str] = []
    _change_texts(content, texts.append)
    return _change_texts(content, folder_hider(texts))


def _change_texts(content: Any, change: Callable[[str], object]) -> Any:
    if isinstance(content, dict):
        return {change(key): _change_texts(value, change) for key, value in content.items() if key not in _PRIVATE}
    if isinstance(content, list):
        return [_change_texts(item, change) for item in content]
    return change(content) if isinstance(content, str) else content
