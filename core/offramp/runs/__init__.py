"""What a run leaves behind: its folder and its journal.

`folder` names the files, and reads and writes them. `rows` makes the rows of tasks.csv and subtasks.csv, `columns`
turns them into text, and `bisection` finds one episode among them. `journal` is what a live run's station appends to as
things happen. Whatever an older release wrote passes through `migration` as it is read, so all other code knows only
today's format. `manifest` reads run.json alone, for a service that must start quickly.
"""
