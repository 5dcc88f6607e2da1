"""The single cell: devices share one base station by TDMA, and a manager says how much each offloads, and for how long.

Equation numbers are those of the SPBDDPG paper, which docs/cell.md cites and corrects.
"""
