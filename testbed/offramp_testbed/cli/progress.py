"""Progress bars for the commands that play episodes or jobs."""

import contextlib
from collections.abc import Callable, Iterator

from offramp.progress import progress_bar


@contextlib.contextmanager
def episode_progress(description: str, episodes: int) -> Iterator[Callable[[], None]]:
    """Show a bar during the block, and give the function to call as each episode ends."""
    with progress_bar() as bar:
        row = bar.add_task(description, total=episodes)
        yield lambda: bar.advance(row)
