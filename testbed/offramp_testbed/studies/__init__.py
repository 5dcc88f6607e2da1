"""The functions that users call from Python, and that the commands wrap: `simulate`, `compare`, `sweep` and others.

Each checks its arguments, has `play` run the episodes and `analysis` summarise them, writes the run folder, and returns
a `result.Result`.
"""
