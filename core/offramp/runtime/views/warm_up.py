"""Opens a decision in a toy world, so that compiling comes before the clock starts."""

from offramp.model.action import Action
from offramp.model.deciding import compile_layouts, compile_policies
from offramp.model.episode import Episode
from offramp.model.view import MEC_PLACE, View
from offramp.model.work import RvState, Work
from offramp.policies.crowding import Crowd
from offramp.policies.expecting import Expecter
from offramp.protocol.briefing import ShardWorld
from offramp.runtime.views.opener import ViewOpener
from offramp.wire.v1.episode_pb2 import Briefing, Constants, Flow, RsuSite, Subtask, Task, Vehicle
from offramp.wire.v1.offloading_pb2 import Outlook


def toy_world() -> ShardWorld:
    """Return a world with one RSU, `rsu`, and one RV, `rv`. That has a task of one subtask, and a row for another."""
    briefing = Briefing(
        time_scale=1,
        members=["rv"],
        constants=Constants(slot_s=1, noise_w=1, min_distance_m=1, v2i_gain_at_1m=1),
        rsu_ids=["rsu"],
        rsus=[RsuSite(cpu_hz=1, cores=1, bandwidth_hz=1, range_m=1, uplink_channels=1)],
        vehicle_ids=["rv"],
        vehicles=[Vehicle(cpu_hz=1, cores=1, tx_power_w=1, task_count=1, capacity=1)],
        tasks=[Task(subtask_count=1), Task()],
        subtasks=[Subtask()],
        flows=[Flow()],
    )
    return ShardWorld(briefing)


def _open_toy_decision(world: ShardWorld) -> tuple[ViewOpener, View]:
    opener = ViewOpener(world, 1)
    outlook = Outlook(sender="rsu", receiver="rv")
    view = opener.views["rv"]
    svs = opener.read_vehicles(outlook, b"", {}, ())
    opener.open(opener.rv_states[0], view, 0, 0.0, opener.read_rsu(outlook), svs, 0)
    return opener, view


def _toy_tables() -> tuple[Episode, Work, RvState, View]:
    world = toy_world()
    opener = ViewOpener(world, 1)
    return world.tables, opener.work, opener.rv_states[0], opener.views["rv"]


def warm_up_layouts() -> None:
    compile_layouts(*_toy_tables())


def warm_up_policies() -> None:
    """Compile what any policy may need, since a rollout may bring one while the clock is going."""
    compile_policies(*_toy_tables())


def warm_up_views(*, has_actions: bool) -> None:
    """Call the kernels that open a decision and, for a scenario with `actions`, those that rate and tune one."""
    world = toy_world()
    opener, view = _open_toy_decision(world)
    warm_up_policies()
    if has_actions:
        expecter = Expecter(world.tables, opener.work, view)
        expecter.expect(Action(MEC_PLACE))
        expecter.best_action(MEC_PLACE)


def warm_up_best_response() -> None:
    """Call the kernels that only `best-response` has."""
    world = toy_world()
    opener, view = _open_toy_decision(world)
    crowd = Crowd([Expecter(world.tables, opener.work, view)])
    crowd.choose(0, crowd.options(0)[0].action)
