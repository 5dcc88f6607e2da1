"""Figures, drawn by matplotlib without a window."""

import matplotlib

# Ids and names are text, even with dollar signs in them.
matplotlib.rcParams.update({"text.parse_math": False, "savefig.dpi": 130, "font.size": 9, "pdf.fonttype": 42})
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})

PLACE_COLOURS = {"local": "#009e73", "mec": "#0072b2", "sv": "#e69f00"}
PLACE_LABELS = {"local": "local", "mec": "MEC", "sv": "SV"}
