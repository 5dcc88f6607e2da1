"""The dashboard of a live run, and a run's report: one page, which either follows a feed or holds a replay."""
