"""Fills Numba's cache, so that no process compiles while a run's clock is going. The Dockerfile runs it."""

from concurrent.futures import wait

import offramp
from offramp.cell import solver
from offramp.cell.files import CellFile
from offramp.episodes import World
from offramp.model.jit import is_compiled
from offramp.policies import BEST_RESPONSE, Policy
from offramp.policies.policy import PlainPolicy
from offramp.progress import notes
from offramp.runtime.views.kernels import open_view
from offramp.runtime.views.warm_up import warm_up_best_response, warm_up_views
from offramp.runtime.watchdog import watching_decisions
from offramp.scenario import ResolvedScenario, load_scenario
from offramp.simulator import batch, play
from offramp_bs.run import check_live_size, check_real_work
from offramp_testbed.pages.scenery import frames
from offramp_testbed.play.first_use import on_another_core
from offramp_vehicle.serving.placer import fill_cache
from offramp_vehicle.warm_up import warm_up


def precompile(resolved: ResolvedScenario, seed: int, policy: Policy, time_scale: float = 1.0) -> None:
    """Compile the code that all scenarios and policies share. Playing this one shows what a live run would fail on."""
    world = World(resolved, seed).without_network()  # Live, the services play that.
    check_live_size(world)
    check_real_work(resolved)
    with notes.status("preparing"), watching_decisions(lambda: time_scale):
        # These come first, since compiling inside a policy's call could pass for a hang.
        if not (batch.is_compiled() and is_compiled(open_view)):
            _compile_side_by_side()
        warm_up_views(has_actions=bool(resolved.scenario.actions))
        if policy.fingerprint == BEST_RESPONSE:
            warm_up_best_response()
        frames(next(play(world, policy.for_fleet(resolved.request_ids), [0])).episode, range(1), 1.0)
        warm_up()


def _compile_side_by_side() -> None:
    """Compile the simulator here, and the rest on another core."""
    with on_another_core(_compile_vehicles_and_policies) as call:
        next(play(World(load_scenario({"slots": 1}), 0), PlainPolicy("greedy"), [0]))
        if call:
            wait([call])


def _compile_vehicles_and_policies() -> None:
    warm_up()
    batch.compile_policies()


if __name__ == "__main__":
    precompile(load_scenario(), 0, PlainPolicy("greedy"))
    offramp.simulate(None, "greedy", 10)  # The observer sums a run up as this does.
    batch.compile_policies()
    solver.optimal(CellFile().slot(0))
    warm_up_views(has_actions=True)
    warm_up_best_response()
    fill_cache()
