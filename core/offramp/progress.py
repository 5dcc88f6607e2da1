"""Notes and progress bars, on standard error."""

from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TimeElapsedColumn
from rich.text import Text

from offramp.text import printable


class PlainConsole(Console):
    """A console that prints names from users' files as text: never as markup, or as commands to the terminal."""

    def __init__(self, *, stderr: bool = False) -> None:
        super().__init__(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


class _Description(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(printable(task.description))


notes = PlainConsole(stderr=True)


def progress_bar(*, shown: bool = True) -> Progress:
    columns = (_Description(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    is_shown = shown and notes.is_terminal
    return Progress(*columns, console=notes, transient=True, refresh_per_second=4, disable=not is_shown)
