"""The parts that results are shown with, whatever the kind of run.

A `tables.Table` and a `narrative.Narrative` are plain text. `terminal` prints them, `markup` makes LaTeX and HTML of a
table, and `frames` makes pandas data frames. `run_kinds` says which of them each kind of run has.
"""
