"""Reads back what a figure has drawn."""

import html
import io
import re

import numpy as np
from matplotlib.image import imread
from matplotlib.text import Text

from offramp.runs.folder import RunFolder
from offramp_testbed.run_kinds.registry import RUN_KINDS


def figures_of(mode, summary, folder=None):
    """The function that draws each of the summary's figures, by name."""
    return {name: drawing.draw for name, drawing in RUN_KINDS[mode].figures(summary, folder).items()}


def lines_of(axes):
    """The xs and ys of each labelled line."""
    return {line.get_label(): (list(line.get_xdata()), list(line.get_ydata())) for line in axes.lines}


def marked(axes, gid):
    return [line for line in axes.lines if line.get_gid() == gid]


def rows_of(axes):
    return [label.get_text().replace("\n", " ") for label in axes.get_yticklabels()]


def assert_fits_a_column(figure):
    """Nothing is cut off or small, and no two lines in the legend differ by colour alone."""
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert (figure.get_figwidth(), box.x0 > -0.01, box.x1 < 3.51) == (3.5, True, True), box
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    for legend in figure.legends:
        looks = [
            (one.get_marker(), one.get_linestyle(), one.get_fillstyle(), one.get_linewidth())
            for one in legend.get_lines()
        ]
        assert len(set(looks)) == len(looks)


def words_in(svg):
    """Matplotlib puts each text that it draws into a comment."""
    return " ".join(map(html.unescape, re.findall(r"<!-- (.*?) -->", svg.read_text())))


def assert_charts(svg, task):
    """A Gantt chart's title has the figures of the one task that it draws. test_gantt.py reads its bars."""
    assert f"cost {task['cost']:.3g}, delay {task['delay_s']:.3g} s" in words_in(svg)


def assert_shows_its_summary(path):
    """The picture in a run's folder, and the PDF beside it, are just those that its summary gives."""
    folder, expected = RunFolder(path.parent), io.BytesIO()
    (figure := figures_of(folder.manifest()["mode"], folder.summary(), folder.path)[path.stem]()).savefig(expected)
    assert np.array_equal(imread(path), imread(io.BytesIO(expected.getvalue())))
    assert path.with_suffix(".pdf").read_bytes() == figure.laid_out_pdf()
