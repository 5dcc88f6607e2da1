"""Calls each kernel on a toy world, so that compiling comes before the clock starts."""

from offramp.model.action import Action
from offramp.model.view import MEC_PLACE
from offramp.policies.policy import PlainPolicy
from offramp.runtime.views.warm_up import toy_world, warm_up_policies
from offramp.wire.v1.offloading_pb2 import Outlook
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider


def warm_up() -> None:
    decider = Decider(toy_world(), PlainPolicy("local"))
    rv_state = decider.rv_states[0]
    model = decider.world.tables, decider.work, rv_state
    kernels.look_at_tasks(*model, 0.0)
    opened = decider.observe(rv_state, 0.0, Outlook(sender="rsu", receiver="rv"), b"", {}, ())
    kernels.start(*model, opened.view, Action(MEC_PLACE), 0.0)
    kernels.take_inputs(*model, 0, 0.0)
    kernels.free_radio(decider.work, rv_state, 0, 0.0, 0.0)
    kernels.take_result(*model, kernels.Returned(0, 1, 1.0, 0.0, 0.0, 0.0, 0.0, False, 0.0))
    kernels.withdraw(*model, 0, 0.0)
    kernels.submit(*model, 1, 0.0)
    kernels.redo(*model, 0)
    decider.opener.local_view(0, 0, 0.0)
    warm_up_policies()
