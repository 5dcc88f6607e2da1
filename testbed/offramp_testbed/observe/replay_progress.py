"""Finishes a live run's simulations, and shows how far they have come."""

import time

from offramp.progress import notes, progress_bar
from offramp_testbed.analysis.live.replays import Replays

_SLICE_S = 0.1
_LINE_EVERY_S = 5.0


def finish_with_progress(replays: Replays) -> None:
    """Play all that is left. Where there is no terminal for a bar, a line is written every few seconds."""
    jobs = replays.jobs_left
    if not jobs:
        return
    notes.print("Simulating the twin and the baselines. Ctrl-C skips that, and keeps the run's own results.")
    line_s = time.monotonic() + _LINE_EVERY_S
    with progress_bar() as bar:
        row = bar.add_task("simulating", total=jobs)
        while replays.jobs_left:
            replays.work(_SLICE_S)
            done = jobs - replays.jobs_left
            bar.update(row, description=f"simulating {replays.progress}", completed=done)
            if not notes.is_terminal and time.monotonic() > line_s and replays.jobs_left:
                notes.print(f"simulation {done + 1} of {jobs}: {replays.progress}")
                line_s = time.monotonic() + _LINE_EVERY_S
