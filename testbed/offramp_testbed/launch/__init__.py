"""Starts a live run's processes on this machine, and ends them.

`cluster` and `cell` say which services a road and a cell need. `supervisor` starts each as one of its `children`,
restarts those that die, and leaves nothing running. `precompile` fills Numba's cache first.
"""
