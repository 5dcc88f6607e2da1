"""Follows a live run for its user.

`observer` feeds the run's journal to `analysis.live`, prints its progress, and saves the report however the run ends.
`dashboard` serves what it has seen. `killed_run` writes the report later, if the observer was killed.
"""
