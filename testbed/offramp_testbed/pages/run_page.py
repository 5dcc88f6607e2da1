"""A run folder's report: its finding and warnings, its scenario, its tables and figures, and a replay of its road."""

import base64
import io
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.files import replace_file
from offramp.progress import notes
from offramp.runs.folder import RunFolder
from offramp.scenario.shipped import SUITE_VERSION, suite_listing
from offramp.text import folder_hider
from offramp_testbed.analysis.serving.summary import summary_of_run
from offramp_testbed.pages import template
from offramp_testbed.pages.replay import replay
from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.scenario_words import scenario_in_words
from offramp_testbed.reporting.words import listed
from offramp_testbed.run_kinds.base import RunKind
from offramp_testbed.run_kinds.registry import kind_of_run

_PRIVATE = ("out", "page", "file", "input_digests")
_PIXELS_AN_INCH = 130
_FILES_GONE = "the files that its scenario names have been moved or changed, or its own are damaged."


class _Picture(NamedTuple):
    name: str
    caption: str
    png: str
    width_px: int | None = None


def write_run_page(folder: RunFolder, *, draws_figures: bool = True) -> None:
    """Write report.html. Drawing takes seconds, which a live run that has been told to stop may not have."""
    kind = kind_of_run(folder)
    manifest, summary = _without_folders([folder.manifest(), summary_of_run(folder)])
    content: dict[str, Any] = {
        "title": f"{kind.mode} run {folder.path.resolve().name}",
        "facts": {key: manifest[key] for key in manifest if key not in ("format", "jobs")},
        "narrative": Narrative("The run ended before it had a summary."),
        "tables": [],
    }
    page_notes = []
    if kind.has_road and not draws_figures:
        page_notes.append("To add figures to this page and its folder, run `offramp report` on that.")
    pictures: list[_Picture] = []
    try:
        if summary:
            content["narrative"] = kind.narrative(summary)
            content["tables"] = kind.tables(summary)
        if summary and draws_figures:
            pictures += _draw_figures(kind, summary, folder)
        content |= _from_scenario(kind, folder, manifest, page_notes)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError):
        raise folder.damaged() from None
    drawn = {picture.name for picture in pictures}
    for path in sorted(folder.path.glob("*.png")):
        if not path.is_symlink() and path.name not in drawn:
            pictures.append(_Picture(path.name, path.name, _encoded(path.read_bytes())))
    replace_file(folder.page_file, template.render(**content, pictures=pictures, notes=page_notes).encode())


def _encoded(png: bytes) -> str:
    return base64.b64encode(png).decode()


def _draw_figures(kind: RunKind, summary: dict[str, Any], folder: RunFolder) -> Iterator[_Picture]:
    """Yield the run's figures. Those of a run on the road are also saved, since its command has not drawn them."""
    for name, drawing in kind.figures(summary, folder.path).items():
        figure = drawing.draw()
        png = io.BytesIO()
        figure.savefig(png)
        if kind.has_road:
            _save_if_outdated(folder, f"{name}.png", png.getvalue)
            _save_if_outdated(folder, f"{name}.pdf", figure.laid_out_pdf)
        width_px = round(figure.get_figwidth() * _PIXELS_AN_INCH)
        yield _Picture(f"{name}.png", drawing.caption, _encoded(png.getvalue()), width_px)


def _save_if_outdated(folder: RunFolder, name: str, content: Callable[[], bytes]) -> None:
    """Save a file, unless one is there that is no older than the summary. That is up to date, or the user's own."""
    path = folder.path / name
    if not path.exists() or path.stat().st_mtime < folder.summary_file.stat().st_mtime:
        replace_file(path, content())


def _from_scenario(kind: RunKind, folder: RunFolder, manifest: dict[str, Any], page_notes: list[str]) -> dict[str, Any]:
    """Return the `scenario` in words, and the `replay`. If they cannot be made, add a note instead."""
    if manifest.get("suite_version") == SUITE_VERSION:
        return {"scenario": {name: facts["about"] for name, facts in suite_listing().items()}}
    content: dict[str, Any] = {}
    if not kind.has_road and not folder.scenario_file.exists():
        return content
    try:
        resolved = folder.resolved()
        content["scenario"] = _varied(manifest) | _own_rules(manifest) | scenario_in_words(resolved)
        if kind.has_road:
            replayed = replay(folder, resolved)
            if replayed["episodes"]:
                content["replay"] = replayed
    except InputError as error:  # Such as a trace that has moved. The figures still stand.
        lacking = "replay" if kind.has_road else "description of the scenario"
        notes.print(f"The page has no {lacking}: {error}")
        page_notes.append(f"There is no {lacking}: {_FILES_GONE}")
    return content


def _varied(manifest: dict[str, Any]) -> dict[str, str]:
    keys = [
        f"`{key}` is {listed(list(map(str, values)))} in turn" for key, values in manifest.get("varied", {}).items()
    ]
    return {"Varied": f"{'; '.join(keys)}. That replaces what is said of it below."} if keys else {}


def _own_rules(manifest: dict[str, Any]) -> dict[str, str]:
    if "rules" not in manifest:
        return {}
    names = listed([f"`{name}`" for name in manifest["own_rules"]])
    return {"Own rules": f"This run has its own {names}, in place of the built-in ones that are described below."}


def _without_folders(content: Any) -> Any:
    """Return the content without this machine's paths, since a page is passed on."""
    texts: list[str] = []
    _change_texts(content, texts.append)
    return _change_texts(content, folder_hider(texts))


def _change_texts(content: Any, change: Callable[[str], object]) -> Any:
    if isinstance(content, dict):
        return {change(key): _change_texts(value, change) for key, value in content.items() if key not in _PRIVATE}
    if isinstance(content, list):
        return [_change_texts(item, change) for item in content]
    return change(content) if isinstance(content, str) else content
