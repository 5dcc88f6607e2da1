"""A figure that can hold any id, names no folder of this machine, and never leaves half a file."""

import contextlib
import functools
import io
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import matplotlib
import matplotlib.figure
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter

from offramp.files import replace_file, replacing
from offramp.text import escaped, folder_hider, printable
from offramp_testbed.figures.style import styled

_SCREEN_DPI = 130


class Figure(matplotlib.figure.Figure):
    @styled
    def draw(self, renderer: RendererBase) -> None:
        """Draw it in offramp's style, which its ticks take on only now."""
        super().draw(renderer)

    @styled
    def savefig(self, fname: str | os.PathLike[str] | IO[Any], **options: Any) -> None:
        path = Path(fname) if isinstance(fname, str | os.PathLike) else None
        kind = (options.pop("format", None) or (path.suffix[1:] if path else "") or "png").lower()
        if kind == "pdf":  # So that the same data gives the same file.
            options.setdefault("metadata", {"CreationDate": None})
        texts = [text.get_text() for text in self.findobj(Text)]
        families, lacking = _fonts_for(frozenset(printable("".join(texts))) - {"\n"})
        # An SVG can leave the drawing of its text to the viewer, which may well have the font.
        as_text = bool(lacking) and kind == "svg"
        hide_folders = folder_hider(texts)
        spelt = {ord(one): escaped(one) for one in lacking if not as_text}
        self._change_texts(lambda text: printable(hide_folders(text)).translate(spelt))
        for text in self.findobj(Text):
            text.set_fontfamily(families)
        with (
            matplotlib.rc_context({"font.family": families, "svg.fonttype": "none" if as_text else "path"}),
            warnings.catch_warnings(),
            replacing(path) if path else contextlib.nullcontext(fname) as target,
        ):
            if as_text:
                warnings.filterwarnings("ignore", "Glyph .* missing")
            super().savefig(target, format=kind, **options)

    def save_both(self, stem: Path) -> None:
        """Save it as PNG and as PDF."""
        self.savefig(stem.with_suffix(".png"))
        replace_file(stem.with_suffix(".pdf"), self.laid_out_pdf())

    def laid_out_pdf(self) -> bytes:
        """Return the PDF of a figure that has been drawn once. It keeps that layout, which is slow to work out."""
        self.set_layout_engine("none")
        pdf = io.BytesIO()
        self.savefig(pdf, format="pdf")
        return pdf.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """Return the picture for a notebook, with pixels to spare for a fine screen."""
        picture = io.BytesIO()
        self.savefig(picture, dpi=2 * _SCREEN_DPI)
        return picture.getvalue(), {"width": round(self.get_figwidth() * _SCREEN_DPI)}

    def _change_texts(self, change: Callable[[str], str]) -> None:
        for text in self.findobj(Text):
            text.set_text(change(text.get_text()))
        # Ticks get their labels anew when they are drawn.
        for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
            label = axis.get_major_formatter()
            if isinstance(label, FuncFormatter | FixedFormatter):
                axis.set_major_formatter(functools.partial(lambda own, *tick: change(own(*tick)), label))


@functools.cache
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], set[str]]:
    """Return the fonts to use, the default one first, and the characters that no installed font has."""
    default = font_manager.get_font(font_manager.findfont("sans"))
    families = [default.family_name]
    lacking = {one for one in characters if not default.get_char_index(ord(one))}
    if not lacking:
        return families, lacking
    for file in sorted(font_manager.findSystemFonts(), key=lambda file: "Regular" not in file):
        with contextlib.suppress(RuntimeError, OSError):  # Not every font is one that matplotlib can draw.
            font = font_manager.get_font(file)
            found = {one for one in lacking if font.get_char_index(ord(one))}
            if found:
                font_manager.fontManager.addfont(file)
                families = [*families, font.family_name]
                lacking = lacking - found
    return families, lacking
