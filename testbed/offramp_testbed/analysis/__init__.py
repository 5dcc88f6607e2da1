"""Turns what was played into summaries: plain dictionaries, as in summary.json. It prints nothing.

`verdicts` decides whether one policy is better than another, and `findings` what spoils a comparison. `comparison`,
`suite` and `sweep` build those commands' summaries, `papers` checks the papers' claims, and `live` summarises a live
run's journal. `schedules` picks the rows of a Gantt chart, and `inspection` gathers the facts of a user's file.
"""
