"""HTML pages that need no other file.

A run's report (`run_page`) and the dashboard are one `template`, made of the files in parts/. Its script draws a road
from `scenery` and `playback`, which the dashboard polls for and a report holds as a `replay`. `reproduction` writes the
page of the papers' figures and claims.
"""
