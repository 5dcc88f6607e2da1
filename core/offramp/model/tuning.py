"""The `tuned` policy: the place and the allowed action with the least expected cost.

A lower power or speed saves energy and takes longer. So an action comes down to two numbers: its fraction, and the
time at which it is to end. Given that time, the upload and the RV's computing are slowed until they just make it.
The cost is convex in both. The best time solves one equation, whose roots are the known closed forms: the speed
(w / (2 (1 - w) κ))^(1/3) for a local subtask, and the power by Lambert's W for an upload. The best fraction is
found by golden sections, or is the one at which both parts end together.

A server's energy is no part of the cost, so it runs at full speed. Only under `reserved` may a smaller share of a
computer or a link pay, if it is free at once. A user's rule of rate or energy has no closed form, so a search follows.
"""

import math
from typing import NamedTuple

from offramp.model.action import DEFAULT, Action, default_action, or_default
from offramp.model.allowed import can_split, resolved_action
from offramp.model.episode import Episode
from offramp.model.estimate import delay_of
from offramp.model.expecting import Expected, expect, write_expected
from offramp.model.hazards import is_passed_over
from offramp.model.jit import rule, rule_apart, rule_on_demand
from offramp.model.kinds import LOCAL, is_wired
from offramp.model.loads import load_count, load_shares
from offramp.model.nodes import node_of_place, uplink_resource
from offramp.model.resource import RESERVED, Load
from offramp.model.view import LOCAL_PLACE, View
from offramp.model.work import Work

_LEAST_SHARE = 1e-3
_LEAST_DELAY_WEIGHT = 1e-6  # With none, slower would always be better.
_NEWTON_STEPS = 100
_GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0
_SECTIONS = 14
_SEARCH_STEPS = 200
_FINEST_STEP = 1e-3

_TUNE, _TUNE_AND_SHOW, _SHOW = range(3)
"""What `_tune_or_show` is asked to do."""

_PLACES_CORE, _OWN_CORE, _LINK = 1, 2, 4
"""The bits that say which resources an action takes only the free share of."""


class Tuned(NamedTuple):
    """An action in shares, and its expected cost."""

    action: Action
    cost: float


class _Slowing(NamedTuple):
    """Whether an upload may be slowed to fill a wait, and the delay beyond which nothing is slowed."""

    spends_slack: bool
    longest_s: float


@rule
def choose_tuned(episode: Episode, work: Work, view: View) -> Action:
    """Return the cheapest of the open places' best actions. A full place is passed over, as `greedy` does."""
    best = Tuned(default_action(LOCAL_PLACE), math.inf)
    for at in range(view.point.place_count):
        if not is_passed_over(view, view.places[at]):
            best = _cheaper(best, tune(episode, work, view, at))
    return best.action


@rule
def tune(episode: Episode, work: Work, view: View, at: int) -> Tuned:
    """Return the RV's best action at one of the view's places. It may slow an upload to fill a wait that follows."""
    return _tune_or_show(episode, work, view, default_action(at), _TUNE, math.inf)


@rule
def tune_politely(episode: Episode, work: Work, view: View, at: int, longest_s: float) -> Action:
    """Return the best action at a place that is not slowed beyond `longest_s`, and `show_action` it.

    It fills no wait with a slow upload, which would hold others up. The place must show its default action.
    """
    return _tune_or_show(episode, work, view, default_action(at), _TUNE_AND_SHOW, longest_s).action


@rule
def show_action(episode: Episode, work: Work, view: View, action: Action) -> None:
    """Write what is expected of an action into its place."""
    _tune_or_show(episode, work, view, action, _SHOW, math.inf)


@rule_on_demand(Tuned(default_action(0), 0.0))
def _tune_or_show(episode: Episode, work: Work, view: View, action: Action, request: int, longest_s: float) -> Tuned:
    """Do the work of the three rules above. As one rule, they have the routes compiled only once."""
    tuned = Tuned(action, 0.0)
    if request != _SHOW:
        tuned = _best_action(episode, work, view, action.place, _Slowing(request == _TUNE, longest_s))
    if request != _TUNE:
        write_expected(episode.constants, _expected(episode, work, view, tuned.action), view.places[action.place])
    return tuned


@rule
def _best_action(episode: Episode, work: Work, view: View, at: int, slowing: _Slowing) -> Tuned:
    """Return the cheapest action at a place. It tries each set of the free shares, with and without a split."""
    constants = episode.constants
    place = view.places[at]
    rv_has_room = not view.places[LOCAL_PLACE].is_full
    may_split = place.kind != LOCAL and can_split(constants, view.point.far_count) and rv_has_room
    places_core = DEFAULT
    own_core = DEFAULT
    link = DEFAULT
    if constants.allows_cpu_hz:
        node = node_of_place(episode, view.point.rv, place.kind, place.server)
        places_core = _free_share(work.resources[node], view.point.now_s)
        own_core = _free_share(work.resources[view.point.rv], view.point.now_s) if may_split else DEFAULT
    if constants.allows_link_share and is_wired(place.kind):
        link = _free_share(work.resources[uplink_resource(episode, view.peers[place.peer].server)], view.point.now_s)
    available = _PLACES_CORE * (places_core != DEFAULT) + _OWN_CORE * (own_core != DEFAULT) + _LINK * (link != DEFAULT)

    best = Tuned(default_action(at), place.expected_cost)
    for taken in range(available + 1):
        if taken & available == taken:
            cpu_share = places_core if taken & _PLACES_CORE else DEFAULT
            link_share = link if taken & _LINK else DEFAULT
            local_cpu_share = own_core if taken & _OWN_CORE else DEFAULT
            quickest = Action(at, DEFAULT, cpu_share, link_share, DEFAULT, local_cpu_share, True)
            best = _cheaper(best, _slowed(episode, work, view, quickest, slowing))
            if may_split:
                best = _cheaper(best, _best_split(episode, work, view, quickest, slowing))
    if constants.link_rate_rule or constants.compute_energy_rule:
        return _searched(episode, work, view, best.action, may_split, slowing.longest_s)
    return best


@rule
def _cheaper(one: Tuned, other: Tuned) -> Tuned:
    return other if other.cost < one.cost else one


@rule
def _expected(episode: Episode, work: Work, view: View, action: Action) -> Expected:
    return expect(episode, work, view, resolved_action(episode, view, action))


@rule
def _free_share(load: Load, now_s: float) -> float:
    """Return the part of a unit that a `reserved` resource has free, or DEFAULT if that is all or nothing."""
    if load.discipline != RESERVED:
        return DEFAULT
    free = load.units - load_shares(load, load_count(load, now_s))
    return free if _LEAST_SHARE <= free < 1.0 else DEFAULT


@rule
def _with_fraction(one: Action, fraction: float) -> Action:
    return Action(one.place, one.tx_power_w, one.cpu_hz, one.link_share, fraction, one.local_cpu_hz, True)


@rule_apart
def _slowed(episode: Episode, work: Work, view: View, quickest: Action, slowing: _Slowing) -> Tuned:
    """Return that action at its best power, and with the RV's computer at its best speed."""
    constants = episode.constants
    place = view.places[quickest.place]
    expected = _expected(episode, work, view, quickest)
    away = expected.part
    own = expected.part if place.kind == LOCAL else expected.rest
    slows_upload = constants.allows_tx_power_w and place.kind != LOCAL and away.energy_j > 0.0
    slows_computing = constants.allows_cpu_hz and own.energy_j > 0.0
    if not (slows_upload or slows_computing):
        return Tuned(quickest, expected.cost)

    # Each may take until the end, less a fixed time for what comes before and after it.
    most_power_w = episode.vehicles[view.point.rv].tx_power_w
    snr_per_w = view.peers[place.peer].snr_per_w if slows_upload else 1.0
    upload_s = away.energy_j / most_power_w
    nat_seconds = upload_s * math.log1p(most_power_w * snr_per_w)
    unhindered_s = away.near_s + away.run_s + away.ready_s + expected.round_trip_s
    besides_upload_s = (unhindered_s if slowing.spends_slack else expected.delay_s) - upload_s
    besides_computing_s = delay_of(own, 0.0) - own.run_s
    delay_weight = max(constants.delay_weight, _LEAST_DELAY_WEIGHT)
    energy_weight = 1.0 - constants.delay_weight

    # Newton's method finds the end at which a second more saves as much as it costs. It comes from below.
    end_s = expected.delay_s
    power_w = most_power_w
    speed = 1.0
    for _ in range(_NEWTON_STEPS):
        saving_w = 0.0
        saving_falls_by = 0.0
        if slows_upload:
            sending_s = end_s - besides_upload_s
            nats = nat_seconds / sending_s
            snr = math.expm1(nats)
            power_w = min(snr / snr_per_w, most_power_w)
            saving_w += (nats * (snr + 1.0) - snr) / snr_per_w
            saving_falls_by += nats * nats * (snr + 1.0) / (snr_per_w * sending_s)
        if slows_computing:
            computing_s = end_s - besides_computing_s
            speed = min(own.run_s / computing_s, 1.0)
            computing_w = own.energy_j * speed * speed / computing_s
            saving_w += 2.0 * computing_w
            saving_falls_by += 6.0 * computing_w / computing_s
        gain = energy_weight * saving_w - delay_weight
        if not gain > 1e-9 * delay_weight or end_s >= slowing.longest_s:
            break
        end_s = min(end_s + gain / (energy_weight * saving_falls_by), slowing.longest_s)

    energy_j = expected.energy_j
    power = DEFAULT
    cpu_share = quickest.cpu_hz
    local_cpu_share = quickest.local_cpu_hz
    if slows_upload:
        energy_j += power_w * (end_s - besides_upload_s) - away.energy_j
        power = power_w / most_power_w
    if slows_computing:
        energy_j += own.energy_j * (speed * speed - 1.0)
        if place.kind == LOCAL:
            cpu_share = speed * or_default(cpu_share, 1.0)
        else:
            local_cpu_share = speed * or_default(local_cpu_share, 1.0)
    action = Action(quickest.place, power, cpu_share, quickest.link_share, quickest.fraction, local_cpu_share, True)
    return Tuned(action, constants.delay_weight * end_s + energy_weight * energy_j)


@rule
def _best_split(episode: Episode, work: Work, view: View, quickest: Action, slowing: _Slowing) -> Tuned:
    """Return the best action that sends less than the whole subtask away."""
    low = _LEAST_SHARE
    high = 1.0 - _LEAST_SHARE
    best = _slowed(episode, work, view, _with_fraction(quickest, low + _GOLDEN * (high - low)), slowing)
    for _ in range(_SECTIONS):
        kept = best.action.fraction
        tried = _slowed(episode, work, view, _with_fraction(quickest, low + high - kept), slowing)
        worse = kept if tried.cost < best.cost else tried.action.fraction
        best = _cheaper(best, tried)
        if worse < best.action.fraction:
            low = worse
        else:
            high = worse

    # Both parts' delays are straight lines here, so where they cross is exact.
    low_lead_s = _lead_of_rest_s(episode, work, view, _with_fraction(quickest, low))
    high_lead_s = _lead_of_rest_s(episode, work, view, _with_fraction(quickest, high))
    if low_lead_s < 0.0 < high_lead_s:
        together = low + (high - low) * low_lead_s / (low_lead_s - high_lead_s)
        best = _cheaper(best, _slowed(episode, work, view, _with_fraction(quickest, together), slowing))
    return best


@rule
def _lead_of_rest_s(episode: Episode, work: Work, view: View, action: Action) -> float:
    """Return how long before the other part the rest of a split is expected to end."""
    expected = _expected(episode, work, view, action)
    return delay_of(expected.part, expected.round_trip_s) - delay_of(expected.rest, 0.0)


@rule
def _searched(episode: Episode, work: Work, view: View, start: Action, may_split: bool, longest_s: float) -> Tuned:
    """Return the best action near that one, which is not slowed beyond `longest_s`.

    Each step tries its power, the RV's speed and its fraction up and down.
    """
    constants = episode.constants
    is_local = view.places[start.place].kind == LOCAL
    powers = int(constants.allows_tx_power_w and not is_local)
    speeds = int(constants.allows_cpu_hz and (is_local or may_split))
    fractions = int(may_split)
    best = Tuned(default_action(start.place), view.places[start.place].expected_cost)
    expected = _expected(episode, work, view, start)
    best = _cheaper(best, Tuned(start, expected.cost))
    longest_s = max(longest_s, expected.delay_s)
    step = 1.0
    for _ in range(_SEARCH_STEPS):
        centre = best
        for power in range(-powers, powers + 1):
            for speed in range(-speeds, speeds + 1):
                for fraction in range(-fractions, fractions + 1):
                    moved = _moved(centre.action, is_local, step * power, step * speed, step * fraction)
                    expected = _expected(episode, work, view, moved)
                    if expected.delay_s <= longest_s:
                        best = _cheaper(best, Tuned(moved, expected.cost))
        if best.cost == centre.cost:
            step /= 2.0
        if step < _FINEST_STEP:
            break
    return best


@rule
def _moved(one: Action, is_local: bool, power: float, speed: float, fraction: float) -> Action:
    """Return the action with the logarithms of those three shares moved by so much."""
    return Action(
        one.place,
        _scaled(one.tx_power_w, power),
        _scaled(one.cpu_hz, speed * is_local),
        one.link_share,
        _scaled(one.fraction, fraction),
        _scaled(one.local_cpu_hz, speed),
        True,
    )


@rule
def _scaled(share: float, log_factor: float) -> float:
    """Return the share times e^log_factor, kept within its limits."""
    if not log_factor:
        return share
    return min(max(or_default(share, 1.0) * math.exp(log_factor), _LEAST_SHARE), 1.0)
