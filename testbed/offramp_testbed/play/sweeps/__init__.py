"""Runs many trainings and simulations, for `offramp sweep` and `offramp reproduce`.

`grid` turns the varied keys into cases, and `papers` has the grids of the papers' figures. Each case has one of the
`jobs`, whose id is a digest of all that its result depends on (`provenance`). `store` runs the jobs that have no result
yet on one of the `executors`, and saves each result as it comes. `running` does so in a locked run folder.
"""
