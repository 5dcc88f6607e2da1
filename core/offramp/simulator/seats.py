"""Plays many episodes together, each paused at its next decision, so that a policy sees a batch."""

from typing import Any, cast

import numpy as np

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.model import jit, uncompiled
from offramp.model.action import CLOSED, DEFERRED, Actions, action_at, default_action
from offramp.model.bundles import Shelf
from offramp.model.deciding import choose_or_observe, compile_policies
from offramp.model.episode import NOBODY
from offramp.model.heft.plan import Plan, shared_plan
from offramp.model.jit import call_back, kernel_of_fixed_types
from offramp.model.observation import DCOM_CODE, Observations, new_observations
from offramp.model.plain_policies import SCRIPTED
from offramp.model.subtasks import start_subtask
from offramp.model.tables import Table, new_table
from offramp.model.tasks import open_decision
from offramp.model.view import LOCAL_PLACE, NEAREST_RSU
from offramp.policies.decision import Decision
from offramp.policies.policy import Indices
from offramp.scenario import load_scenario
from offramp.simulator.drawn import Drawn, Seat, Stacks
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.failing import fail_first_task
from offramp.simulator.state import state_at
from offramp.simulator.surroundings import look_further

_VEHICLES_IN_CACHE = 500


@kernel_of_fixed_types
def _step(
    stacks: Shelf[Stacks], seats: Table[Seat], playing: Indices, actions: Actions, plan: Plan, out: Observations
) -> int:
    """Begin each episode or carry out its action, and play on until a policy must be asked.

    The seats left paused move to the front of `playing`, and their number is returned.
    """
    paused = 0
    for row in range(len(playing)):
        at = playing[row]
        seat = seats[at]
        episode = episode_at(stacks[at].episodes, seat.position)
        state = state_at(stacks[at].states, seat.position)
        state.cursor.takes_turns = len(playing) * len(episode.vehicles) > _VEHICLES_IN_CACHE
        view = state.rv_view
        action = action_at(actions, row)
        if view.point.rv == NOBODY:
            begin(episode, state)
        elif action.place != DEFERRED and not 0 <= action.place < view.point.place_count:
            raise ValueError("an action stands for no open place")
        while True:
            if action.place != CLOSED:
                commit(episode, state, action)
            is_open = advance(episode, state)
            seat.rv = view.point.rv
            if not is_open:
                break
            spec = state.policy_specs[view.point.rv]
            if spec.layout == DCOM_CODE:
                look_further(episode, state, seat.rv)
            action = choose_or_observe(spec, episode, state.seen, state.rv_states[seat.rv], view, plan, out, paused)
            if action.place == CLOSED and spec.plain_rule == SCRIPTED and state.cursor.has_network:
                action = default_action(LOCAL_PLACE)  # A script cannot foresee what a link does.
                state.work.progress[view.point.subtask].fell_back = True
            if action.place != CLOSED:
                continue
            if spec.callback:
                call_back(spec.callback)
                action = action_at(actions, row)
            else:
                seat.rsu = view.peers[NEAREST_RSU].server
                seat.now_s = view.point.now_s
                playing[paused] = at
                paused += 1
                break
    return paused


def is_compiled() -> bool:
    """Return whether the simulator can start without compiling its event loop."""
    return jit.is_compiled(_step)


def compile_parts() -> None:
    """Compile the large rules that the simulator calls on demand, in the order in which it comes to need them."""
    with uncompiled.Job(0):  # Whoever waits for these parts is compiling the draws.
        drawn = Drawn(World(load_scenario({"slots": 1}), 0), [0])
    episode = episode_at(drawn.episodes, 0)
    state = state_at(drawn.states, 0)
    tables = episode, state.work, state.rv_states[0], state.rv_view
    jit.compile_for(open_decision, *tables, NOBODY, False)
    jit.compile_for(start_subtask, *tables, default_action(CLOSED), 0.0)
    compile_policies(*tables)
    jit.compile_for(look_further, episode, state, 0)
    jit.compile_for(fail_first_task, episode, state, 0)


class Seats:
    """Each seat has an episode, of any world. Those that wait are `playing`, and are its rows as `OpenDecisions`."""

    def __init__(self, drawn: list[Drawn], positions: list[int]) -> None:
        self.drawn = drawn
        self.stacks = Shelf([one.stacks for one in drawn])
        self.table = new_table(Seat, len(drawn))
        self.table["position"] = positions
        self.table["rv"] = NOBODY
        self.actions: Actions
        self.playing = np.arange(len(drawn))
        self.observations = new_observations(len(drawn))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take up the tables that the copied episodes have made for this process."""
        vars(self).update(state)
        for seat, drawn in enumerate(self.drawn):
            self.stacks[seat] = drawn.stacks

    def put(self, seat: int, drawn: Drawn, position: int) -> None:
        """Give a seat to an episode that has not begun."""
        self.drawn[seat] = drawn
        self.stacks[seat] = drawn.stacks
        self.table[seat] = position, NOBODY, NOBODY, 0.0

    def episode_in(self, seat: int) -> tuple[Drawn, int]:
        """Return what a seat's episode was drawn with, and its position there."""
        return self.drawn[seat], self.table.item(seat)[0]

    def commit(self, actions: Actions) -> None:
        """Carry out an action in each seat that is `playing`, and play on to the next decisions."""
        # The kernel does not look at its arguments' types again, so these must be as they always are.
        self.actions = cast(Actions, np.ascontiguousarray(actions))  # A policy that is called back writes here.
        self.playing = np.ascontiguousarray(self.playing, np.int64)
        paused = _step(self.stacks, self.table, self.playing, self.actions, shared_plan(), self.observations)
        self.playing = self.playing[:paused]

    def vehicles(self, rows: Indices) -> list[str]:
        seats = self.playing[rows]
        deciding = zip(seats.tolist(), self.table["rv"][seats].tolist(), strict=True)
        return [self.drawn[seat].world.resolved.vehicle_ids[rv] for seat, rv in deciding]

    def describe(self, row: int) -> Decision:
        return self.describe_seat(self.playing.item(row))

    def describe_seat(self, seat: int) -> Decision:
        """Return the open decision of the episode in that seat."""
        drawn, position = self.episode_in(seat)
        describer, view = drawn.describer_and_view(position)
        return describer.describe(view)
