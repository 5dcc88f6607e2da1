"""Sphinx's settings, for `make docs`."""

project = "offramp"
extensions = ["myst_parser"]
myst_heading_anchors = 6
myst_enable_extensions = ["html_image"]
smartquotes = False  # It would join the two hyphens of an option.
suppress_warnings = ["misc.highlighting_failure"]  # Pygments lacks CSV, and stumbles over the "…" in an excerpt.

html_theme = "furo"
html_title = "offramp"
html_show_copyright = False
html_show_sourcelink = False
