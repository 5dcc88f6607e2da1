"""The single cell: devices share one base station by TDMA, and a manager says how much each offloads, and for how long.

`files` reads a cell, and gives each slot as a `problem.Cell`. A scheduler turns that into a `Schedule`: either the
exact `solver`, or a learnt actor through `actions`. The live processes are in `offramp_scm`.

Equation numbers are those of the SPBDDPG paper, which docs/reference/single-cell.md cites and corrects.
"""
