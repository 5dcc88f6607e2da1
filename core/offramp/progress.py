"""Notes and progress bars, on standard error."""

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

# Names from users' files are text, never markup.
notes = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def progress_bar(*, shown: bool = True) -> Progress:
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    is_shown = shown and notes.is_terminal
    return Progress(*columns, console=notes, transient=True, refresh_per_second=4, disable=not is_shown)
