"""What an RV expects of a route: the sum of its legs, at the resources' present loads."""

from typing import NamedTuple

from offramp.model.computing import computation, compute_energy_j, part_of, run_s
from offramp.model.cost import weighted_cost
from offramp.model.episode import Constants, Episode
from offramp.model.jit import rule
from offramp.model.legs import COMPUTER, DECISION, FAR_INPUT, UPLOAD, Leg
from offramp.model.loads import expected_wait_and_slowdown, load_count
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.resource import Load
from offramp.model.view import Place, Viewpoint


class Estimate(NamedTuple):
    """The sum of some legs. They end after `ready_s`: since the decision or, once there is one, since the computing.

    What the RV sends is at its place after `near_s`. The fields from `link_wait_s` on mean what they do in a `Place`.
    """

    ready_s: float
    energy_j: float
    near_s: float
    link_wait_s: float
    inputs_s: float
    backlog_s: float
    run_s: float
    load: int
    is_full: bool


@rule
def add_to_estimate(episode: Episode, point: Viewpoint, so_far: Estimate, leg: Leg, load: Load) -> Estimate:
    """Return the estimate with one more leg, whose resource has that load. A fetch takes a round trip more."""
    energy_j = so_far.energy_j
    near_s = so_far.near_s
    link_wait_s = so_far.link_wait_s
    if leg.medium == COMPUTER:
        jobs = load_count(load, point.now_s)
        wait_s, slowdown = expected_wait_and_slowdown(load, jobs, point.now_s, leg.rate / load.cpu_hz)
        if leg.target == point.rv:
            what = part_of(computation(episode, point.task, point.subtask, point.rv, leg.rate), leg.amount)
            energy_j += compute_energy_j(episode.constants, what)
        slowed_s = run_s(leg.amount, leg.rate) * slowdown
        return Estimate(
            0.0, energy_j, near_s, link_wait_s, so_far.ready_s, wait_s, slowed_s, jobs, jobs >= load.capacity
        )

    start_s = 0.0 if leg.waits_for == DECISION else so_far.ready_s
    end_s = leg.latency_s
    if leg.amount:
        wait_s, slowdown = expected_wait_and_slowdown(load, load.jobs, point.now_s, leg.share)
        sending_s = alone_s(leg.amount, leg.rate) * slowdown
        end_s += wait_s + sending_s
        if leg.source == point.rv:
            energy_j += upload_energy_j(leg.tx_power_w, sending_s)
            start_s = max(start_s, point.radio_wait_s)
            link_wait_s = wait_s
    end_s += start_s
    if leg.cargo == FAR_INPUT and leg.target == point.rv:
        end_s += point.round_trip_s
    if leg.cargo == UPLOAD:
        near_s = end_s
    ready_s = max(so_far.ready_s, end_s)
    return Estimate(
        ready_s,
        energy_j,
        near_s,
        link_wait_s,
        so_far.inputs_s,
        so_far.backlog_s,
        so_far.run_s,
        so_far.load,
        so_far.is_full,
    )


@rule
def delay_of(estimate: Estimate, round_trip_s: float) -> float:
    """Return the expected delay of a whole route, whose result takes that round trip more."""
    return max(estimate.inputs_s, estimate.backlog_s) + estimate.run_s + (estimate.ready_s + round_trip_s)


@rule
def write_estimate(constants: Constants, estimate: Estimate, round_trip_s: float, place: Place) -> None:
    """Write the estimate of a whole route into its place. Its result takes that round trip more."""
    return_s = estimate.ready_s + round_trip_s
    delay_s = delay_of(estimate, round_trip_s)
    place.expected_cost = weighted_cost(constants, delay_s, estimate.energy_j)
    place.expected_delay_s = delay_s
    place.expected_energy_j = estimate.energy_j
    place.inputs_s = estimate.inputs_s
    place.backlog_s = estimate.backlog_s
    place.run_s = estimate.run_s
    place.return_s = return_s
    place.load = estimate.load
    place.is_full = estimate.is_full
    place.link_wait_s = estimate.link_wait_s
