"""Figures, drawn by Matplotlib without a window.

Each module draws one figure from a summary or from rows, and `run_kinds` says which figures a run has. `style` and
`layout` keep them legible in a journal's column, and `saving` has the `Figure` that they return. Matplotlib is slow to
import, so other packages import these modules only when they draw.
"""
