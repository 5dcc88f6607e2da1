"""Calls each kernel on a toy world, so that compiling comes before the clock starts."""

from offramp.model.action import Action
from offramp.model.view import MEC_PLACE
from offramp.policies.policy import PlainPolicy
from offramp.protocol.briefing import ShardWorld
from offramp.wire.v1.episode_pb2 import Briefing, Constants, Flow, RsuSite, Subtask, Task, Vehicle
from offramp.wire.v1.offloading_pb2 import Outlook
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider


def warm_up() -> None:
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
    decider = Decider(ShardWorld(briefing), PlainPolicy("local"))
    rv_state = decider.rv_states[0]
    model = decider.world.tables, decider.work, rv_state
    kernels.look_at_tasks(*model, 0.0)
    opened = decider.observe(rv_state, 0.0, Outlook(sender="rsu", receiver="rv"), b"", {}, ())
    kernels.start(*model, opened.view, Action(MEC_PLACE), 0.0)
    kernels.take_inputs(*model, 0, 0.0)
    kernels.free_radio(decider.work, rv_state, 0, 0.0, 0.0)
    kernels.take_result(*model, kernels.Returned(0, 1, 1.0, 0.0, 0.0, 0.0, 0.0, False, 0.0))
    kernels.withdraw(*model, 0)
    kernels.submit(*model, 1, 0.0)
    kernels.redo(*model, 0)
    decider.local_view(0, 0, 0.0)
