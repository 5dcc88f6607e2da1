"""The commands, and all that plays, analyses and shows a run for them.

Data goes one way, through layers of which each imports only those before it. `lint-imports` checks that.

- Play: `play` gives outcomes and their sums, on one core or many.
- Analyse: `analysis` makes summaries, verdicts and findings of those.
- Present: `reporting` has tables and sentences, and `figures` the figures. `run_kinds` says which of them each kind of
  run shows, and `pages` puts them into HTML.
- Command: `observe` follows a live run, `studies` has the functions that users call, `launch` starts a live run's
  processes, `loadtest` measures them, and `cli` is the command line.

`play` and `analysis` print nothing. Their callers pass in functions to hear of progress.
"""
