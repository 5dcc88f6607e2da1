"""Summarises a live run from its journal, beside simulations of the same episodes.

`report` reads the journal and saves the rows and the summary. It keeps a `tally` for the fleet and for each of its
`arms`, and has `replays` simulate the twin and the baselines. `keeping_up` and `outages` say whether the figures can be
trusted.
"""
