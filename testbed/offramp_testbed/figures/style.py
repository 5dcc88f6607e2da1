"""Matplotlib's settings for all figures."""

from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

_STYLE: dict[Any, Any] = {"text.parse_math": False}  # Ids and names are text, even with dollar signs in them.
_STYLE |= {"savefig.dpi": 200, "font.size": 8, "pdf.fonttype": 42, "axes.spines.top": False, "axes.spines.right": False}
_STYLE |= {"xtick.labelsize": 7, "ytick.labelsize": 7, "axes.titlesize": 8, "axes.labelsize": 7.5}
_STYLE |= {"legend.fontsize": 7, "legend.title_fontsize": 7, "legend.labelspacing": 0.3}
_STYLE |= {"legend.columnspacing": 1.2, "legend.handlelength": 2.4, "legend.handletextpad": 0.5}
_STYLE |= {"lines.linewidth": 1.1, "lines.markersize": 3.5, "hatch.linewidth": 0.4}

styled = matplotlib.rc_context(_STYLE)
"""Decorates whatever makes or draws a figure. The user's own figures, in the same notebook, keep their settings."""


def use_log_scale(axes: Axes, name: str) -> None:
    """Make axis `x` or `y` logarithmic, with plain labels in place of the usual formulas."""
    axes.set(**{f"{name}scale": "log"})
    axis = axes.xaxis if name == "x" else axes.yaxis
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if name == "y" else (1,)))
    axis.set_major_formatter(FormatStrFormatter("%g"))
    axis.set_minor_formatter(NullFormatter())
