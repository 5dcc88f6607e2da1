"""The load: request vehicles that decide, with the agent's own code, and then send nothing off."""

import asyncio
import math
import sys
import time

import numpy as np

from offramp.errors import InputError
from offramp.model.action import default_action
from offramp.model.episode import NOBODY, Episode
from offramp.model.failures import reprieve
from offramp.model.history import remember_choice
from offramp.model.jit import kernel_of_fixed_types, rule
from offramp.model.subtasks import expect_result, start_subtask
from offramp.model.tasks import decision_is_due, release_tasks
from offramp.model.view import LAST_CHOICES, LOCAL_PLACE, View
from offramp.model.work import RvState, Work, rewind_vehicle
from offramp.net.joining import ShardOptions
from offramp.policies import Policy
from offramp.protocol.briefing import GUEST, ShardWorld
from offramp.protocol.messages import Addressed
from offramp.runtime.member import Member
from offramp.wire.v1.offloading_pb2 import Outlook
from offramp_testbed.loadtest.trial import Trial
from offramp_vehicle.decider import Decider, Opened
from offramp_vehicle.rv_shard import RvShard

# At a change of episode, RSUs and RVs are briefed a moment apart and do not answer each other.
_SETTLING_S = 0.3
# Not infinity, which the model takes for the time of what never happens, such as a failure.
_AFTER_ALL_S = sys.float_info.max


@rule
def _find_next_subtask(episode: Episode, work: Work, rv_state: RvState) -> bool:
    """Return whether the RV has a subtask left. No task fails here, and no decision waits for `decide_every_s`."""
    release_tasks(episode, work, rv_state, _AFTER_ALL_S)
    while rv_state.failing != NOBODY:
        reprieve(work, rv_state, rv_state.failing)
    rv_state.grid_s = 0.0
    return decision_is_due(episode, work, rv_state, _AFTER_ALL_S)


@kernel_of_fixed_types
def _pass_subtask(episode: Episode, work: Work, rv_state: RvState, view: View) -> None:
    """Go on to the RV's next subtask as if the view's were done, and after its last task to its first again."""
    if view.point.rv != NOBODY:
        start_subtask(episode, work, rv_state, view, default_action(LOCAL_PLACE), 0.0)
        expect_result(work, rv_state, view.point.subtask, 0.0)  # Not by way of the computer, which may reject it.
    if not _find_next_subtask(episode, work, rv_state):
        rewind_vehicle(episode, work, rv_state)
        _find_next_subtask(episode, work, rv_state)


class Vehicles(RvShard):
    """The only RV shard of a testbed of its own, or a guest of a running one, whose run it leaves as it is."""

    stages = ("waiting", "rsu", "observation", "inference")

    def __init__(self, options: ShardOptions, policy: Policy, *, guest: bool) -> None:
        super().__init__(options, policy)
        self._guest = guest
        if guest:
            self.join_request.kind = GUEST
        self.briefed = asyncio.Event()
        self.last_outlook = Outlook()
        self._pending: dict[int, tuple[Trial, float, float]] = {}
        self._observed: list[tuple[Opened, Trial, tuple[float, ...]]] = []
        self._settled_s = math.inf
        self._requests_made = 0

    def new_members(self, world: ShardWorld) -> dict[str, Member]:
        self._choose()
        for trial, *_ in self._pending.values():
            trial.skip()
        self._pending.clear()
        self.decider: Decider = self.new_decider(world)
        self._names = [name for name in world.members if world.vehicles[world.rv_rows[name]].task_count]
        if not self._names:
            raise InputError("no vehicle of this episode has a task, so there is nothing to decide")
        states = self.decider.rv_states
        self._rvs = {name: (states[world.rv_rows[name]], np.zeros(LAST_CHOICES, np.int8)) for name in self._names}
        for name in self._names:
            self._pass_subtask(name)
        self._settled_s = time.perf_counter() + _SETTLING_S
        self.briefed.set()
        return {}

    def start(self, trial: Trial, due_s: float) -> None:
        now_s = time.perf_counter()
        if not self.driver or due_s < self._settled_s:
            trial.skip()
            return
        self._requests_made += 1
        name = self._names[self._requests_made % len(self._names)]
        request = self.decider.request(name, self.driver.clock.now_s(), self._rvs[name][1].tobytes())
        request.dry_run = self._guest
        self._pending[request.number] = trial, due_s, now_s
        self.send(request)

    def deliver(self, message: Addressed) -> None:
        if self.driver and isinstance(message, Outlook) and (pending := self._pending.pop(message.number, None)):
            answered_s = time.perf_counter()
            rv_state, choices = self._rvs[message.receiver]
            opened = self.decider.observe(rv_state, self.driver.clock.now_s(), message, choices.tobytes(), {}, ())
            if not self._observed:  # As under a driver, the choice comes after the messages that came with this one.
                asyncio.get_running_loop().call_soon(self._choose)
            self._observed.append((opened, pending[0], (*pending[1:], answered_s, time.perf_counter())))
            self.last_outlook = message

    def _choose(self) -> None:
        observed = self._observed
        self._observed = []
        chosen = [(self.decider.choose(opened), time.perf_counter()) for opened, *_ in observed]
        for (opened, trial, times_s), (action, chosen_s) in zip(observed, chosen, strict=True):
            trial.finish(*times_s, chosen_s)
            remember_choice(self._rvs[opened.vehicle][1], opened.places[action.place].kind)
        for name in {opened.vehicle for opened, *_ in observed}:
            self._pass_subtask(name)

    def _pass_subtask(self, name: str) -> None:
        rv_state, _ = self._rvs[name]
        _pass_subtask(self.decider.world.tables, self.decider.work, rv_state, self.decider.opener.views[name])

    def give_up(self) -> None:
        for trial, due_s, _ in self._pending.values():
            trial.fail(due_s)
        self._pending.clear()
