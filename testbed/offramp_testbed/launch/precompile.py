"""Fills Numba's cache, so that no process compiles while a run's clock is going. The Dockerfile runs it."""

import contextlib
import math

import offramp
from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.model import uncompiled
from offramp.model.jit import is_compiled
from offramp.policies import BEST_RESPONSE, Policy
from offramp.policies.policy import PlainPolicy
from offramp.progress import notes
from offramp.runtime.views.kernels import open_view
from offramp.runtime.views.warm_up import warm_up_best_response, warm_up_layouts, warm_up_views
from offramp.runtime.watchdog import watching_decisions
from offramp.scenario import ResolvedScenario, load_scenario
from offramp.simulator import play, seats
from offramp_bs.run import check_live_size, check_real_work
from offramp_testbed.pages.scenery import frames
from offramp_testbed.play.first_use import on_another_core
from offramp_vehicle.serving.placer import fill_cache
from offramp_vehicle.warm_up import warm_up


def precompile(
    resolved: ResolvedScenario, seed: int, policy: Policy, time_scale: float = 1.0, episodes: int | None = 1
) -> None:
    """Compile what a run of so many episodes needs. Playing its first shows what it would fail on.

    Only this check and the report use the simulator, so a short run does without its compiled form.
    """
    world = World(resolved, seed).without_network()  # Live, the services play that.
    check_live_size(world)
    check_real_work(resolved)
    has_actions = bool(resolved.scenario.actions)
    simulated_subtasks = (1 + episodes) * world.most_subtasks if episodes else math.inf
    with notes.status("preparing"), watching_decisions(lambda: time_scale), contextlib.ExitStack() as stack:
        if not is_compiled(open_view):
            stack.enter_context(on_another_core(warm_up))
        warm_up_layouts()
        frames(episode_at(world.draw([0]), 0), range(1), 1.0)
        if policy.keeps_notes:  # It may call a kernel, and compiling inside its call could pass for a hang.
            warm_up_views(has_actions=has_actions)
        if policy.fingerprint == BEST_RESPONSE:
            warm_up_best_response()
        with uncompiled.Job(simulated_subtasks):
            next(play(world, policy.for_fleet(resolved.request_ids), [0]))
        warm_up()
        warm_up_views(has_actions=has_actions)


if __name__ == "__main__":
    precompile(load_scenario(), 0, PlainPolicy("greedy"), episodes=None)
    offramp.simulate(None, "greedy", 10)  # The observer sums a run up as this does.
    seats.compile_parts()
    solver.optimal(CellFile().slot(0))
    warm_up_views(has_actions=True)
    warm_up_best_response()
    fill_cache()
