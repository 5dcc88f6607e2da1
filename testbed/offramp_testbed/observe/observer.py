"""Follows a live run through the event stream and the run folder. No service depends on it."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from redis.exceptions import RedisError

from offramp.errors import InputError, RunError
from offramp.net.bus import Bus
from offramp.net.joining import ABSENCE_S
from offramp.policies import Policy
from offramp.progress import notes, progress_bar
from offramp.rules import Rules
from offramp.runs.folder import RunFolder
from offramp.runtime.process import run_until_stopped, stopping
from offramp.runtime.telemetry import Recurring
from offramp.wire.v1.base_station_pb2 import RunEvent
from offramp_testbed.analysis.live.report import Report
from offramp_testbed.observe.replay_progress import finish_with_progress
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.reporting.refusals import FALLBACK
from offramp_testbed.reporting.words import counted
from offramp_testbed.run_kinds.live import gap_in_words
from offramp_testbed.signals import caught_signals

_POLL_S = 0.25
_SILENCE_S = 1.0
_REPLAY_SLICE_S = 0.1  # Of each poll. The rest is left to the services, the dashboard and the launcher.
_WATCHED_AFTER_POLL_S = 3.0  # A browser may slow the polls of a tab to one a second.
_MEAN_COSTS = "mean cost {mean_cost:.4f} live, {simulated[mean_cost]:.4f} simulated"


class Observer:
    """Follows one run. With `outlasts_bs`, a BS that was told to stop is expected back, as under a launcher."""

    def __init__(self, policy: Policy, rules: Rules | None = None, *, outlasts_bs: bool = False) -> None:
        self._policy = policy
        self._rules = rules
        self._last_phases = {RunEvent.PHASE_OVER} if outlasts_bs else {RunEvent.PHASE_OVER, RunEvent.PHASE_STOPPED}
        # An observer that was stopped with its BS has left a summary, but only of the run until then.
        self._is_wanted = is_of_end if outlasts_bs else is_unreported
        self._left_s = 0.0
        self.report: Report | None = None
        self.event = RunEvent(waiting_for=["bs"])
        self._heard_s = time.monotonic()
        self._last_event_s = self._heard_s
        self.cut_off_by: str | None = None
        self.was_polled = False
        self._fallbacks = Recurring()
        self._told_of_outage = False
        self._episodes_told = 0

    async def watch(self, bus: Bus, folder: Path | None, *, stop_redis: bool = False) -> None:
        """Follow the run until it is over, or has failed."""
        async with contextlib.aclosing(bus):
            self.event = await bus.current_event(self._is_wanted)
            run_folder = RunFolder(folder or Path(self.event.run_folder))
            report = self.report = Report(run_folder, self._policy, rules=self._rules)
            report.journal.attend()  # So that `offramp report` leaves the rows to this one.
            try:
                await self._follow(bus, report)
            finally:
                self._left_s = time.time()
            if stop_redis and report.is_complete:
                await bus.shut_down()

    async def _follow(self, bus: Bus, report: Report) -> None:
        with progress_bar() as bar:
            row = bar.add_task("")
            last_status = ""
            while True:
                event = self.event
                is_playing = event.phase == RunEvent.PHASE_PLAYING
                status = self._status()
                if not notes.is_terminal and status != last_status and (is_playing or event.waiting_for):
                    last_status = status
                    notes.print(last_status)
                description = f"{status}, at {max(event.now_s, 0):.1f} s; tasks" if is_playing else status
                bar.update(row, description=description, completed=event.settled, total=event.tasks or None)

                report.catch_up()
                if report.is_complete or event.phase in self._last_phases:
                    return
                report.outages.note_time(time.time())
                if report.outages.failure:
                    return
                report.replay(_REPLAY_SLICE_S)
                if report.replays.error and not stopping.is_set():
                    raise report.replays.error
                self._print_warnings_and_means(report)
                await self._take_events(bus, report)

    def _status(self) -> str:
        """Return what the run is doing, in words."""
        if self.event.phase == RunEvent.PHASE_PLAYING:
            status = f"playing episode {self.event.episode}"
        else:
            status = f"waiting for {', '.join(self.event.waiting_for)}"
        if self.cut_off_by and time.monotonic() - self._last_event_s > ABSENCE_S:
            status += f", with no word from {self.cut_off_by}"
        return status

    def _print_warnings_and_means(self, report: Report) -> None:
        if self._fallbacks.add(report.fallbacks - self._fallbacks.count):
            notes.print(f"Warning: so far, {counted(report.fallbacks, 'fallback')} {FALLBACK}")
        cause = report.outages.cause
        if cause and not self._told_of_outage:
            notes.print(f"Warning: RSUs get no snapshot from the BS: {cause}.")
        self._told_of_outage = bool(cause)
        if report.episodes > self._episodes_told and report.replays.has_twin:
            self._episodes_told = report.episodes
            summary = report.summary()
            if summary["released"]:
                costs = gap_in_words(summary) if summary["gap"] is None else _MEAN_COSTS.format(**summary)
                notes.print(f"after {counted(report.episodes, 'episode')}: {costs}")

    async def _take_events(self, bus: Bus, report: Report) -> None:
        try:
            if self.was_polled:  # Otherwise RVs keep their subtasks to themselves, until each task's record.
                self.was_polled = False
                await bus.note_watcher(_WATCHED_AFTER_POLL_S)
            events = [event for event in await bus.new_events() if event.run_folder == self.event.run_folder]
        except RedisError:
            self.cut_off_by = "redis"
            self._heard_s = time.monotonic()
            await asyncio.sleep(_POLL_S)
            return
        for event in events:
            self.event = event
            self._heard_s = time.monotonic()
            self._last_event_s = self._heard_s
            if report.episode_log and report.episode_log.live.number == event.episode:
                report.episode_log.add_placements(event.placements)
        self.cut_off_by = "bs" if time.monotonic() - self._heard_s > _SILENCE_S else None

    def is_over(self) -> bool:
        if self.report:
            self.report.catch_up()
        return bool(self.report and self.report.is_complete)

    def observe(self, run: Callable[[], Coroutine[Any, Any, bool]]) -> tuple[bool, dict[str, Any] | None]:
        """Return whether the run went to its end with no signal, and its summary. It is saved however it ends."""
        try:
            completed = bool(run_until_stopped(run))
        except BaseException:
            stopping.set()
            try:
                self._conclude()
            except (InputError, RunError, OSError) as error:  # What ended the run is the error to raise.
                notes.print(f"The run's report could not be written: {error}")
            raise
        summary = self._conclude()
        twin_error = self.report.replays.error if self.report else None
        if twin_error:
            if completed:
                raise twin_error
            notes.print(f"The twin was given up: {twin_error}")
        return completed and not (self.report and self.report.was_skipped), summary

    def _conclude(self) -> dict[str, Any] | None:
        """Report all that is on record, an unfinished episode too. Return the summary, or None if no episode began."""
        report = self.report
        if report is None:
            return None

        def write_page() -> None:
            write_run_page(report.folder, draws_figures=False)

        # Whoever stopped the run may kill this process before the simulations are done, as Docker does.
        report.conclude(self._left_s, write_page if stopping.is_set() else lambda: None, finish_with_progress)
        if not report.episodes:
            return None
        with caught_signals():
            write_page()
        return report.summary()


def is_of_end(event: RunEvent) -> bool:
    return event.phase == RunEvent.PHASE_OVER


def is_unreported(event: RunEvent) -> bool:
    """Return whether the event ends a run that has no summary yet."""
    return is_of_end(event) and not RunFolder(Path(event.run_folder)).summary_file.exists()
