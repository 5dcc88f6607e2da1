"""The constants, RSUs and vehicles of a batch of episodes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.distributions import distributions_of
from offramp.inputs.rates.source import RateFormat
from offramp.inputs.trace import Trace
from offramp.inputs.wall_grid import NO_WALLS, WallGrid
from offramp.model import randomness
from offramp.model.distributions import Distribution, drawn
from offramp.model.episode import LOCAL_PENALTY, NOBODY, UNLIMITED, UNSTATED, Constants, Rsu, Vehicle
from offramp.model.radio import HIDDEN_LOSSES_DB, HIDDEN_SHADOWING_DB, RADIO_MODELS, STANDARD_LOSSES_DB
from offramp.model.resource import DISCIPLINES
from offramp.model.tables import Table, new_tables, records_of, table_of
from offramp.scenario import ResolvedScenario, Scenario
from offramp.scenario.identities import identities
from offramp.scenario.rsus import rsu_steps
from offramp.scenario.schema import Cloud, Radio
from offramp.settings import Section

# The property that each key is drawn as.
_DRAWS = {
    "cores": randomness.CORES,
    "speed_mps": randomness.SPEED,
    "cpu_hz": randomness.CPU,
    "bandwidth_hz": randomness.BANDWIDTH,
    "downlink_hz": randomness.DOWNLINK,
    "tx_power_w": randomness.POWER,
    "energy_budget_j": randomness.BUDGET,
    "energy_limit_j": randomness.ENERGY_LIMIT,
    "capacity": randomness.CAPACITY,
    "range_m": randomness.COVERAGE,
    "uplink_channels": randomness.UPLINK_CHANNELS,
    "uplink_rate_bps": randomness.UPLINK_RATE,
    "downlink_channels": randomness.DOWNLINK_CHANNELS,
    "downlink_rate_bps": randomness.DOWNLINK_RATE,
}
# What a row holds for a key that is none. An RSU in degrees gets its x and y later.
_WITHOUT = {
    "x_m": math.inf,
    "y_m": math.inf,
    "energy_limit_j": math.inf,
    "range_m": math.inf,
    "capacity": UNLIMITED,
    "uplink_rate_bps": UNSTATED,
    "downlink_rate_bps": UNSTATED,
}
_NOT_FIELDS = {"id", "lon", "lat", "count", "at", "aside_m", "placed_by", "background", "attributes"}
_NOT_FIELDS |= {"trace", *RateFormat.model_fields}


def _at_carrier_db(radio: Radio, losses_db: tuple[float, float, float]) -> tuple[float, float]:
    """Return one of 3GPP's path losses at 1 m, and for each decade of distance."""
    at_1m_1ghz, per_decade, per_carrier_decade = losses_db
    return at_1m_1ghz + per_carrier_decade * math.log10(radio.v2v_carrier_hz / 1e9), per_decade


def _losses_db(radio: Radio) -> list[tuple[float, float]]:
    """Return the path loss at 1 m and for each decade of distance: first to an RSU, and then to an SV."""
    if radio.model in STANDARD_LOSSES_DB:
        return [_at_carrier_db(radio, STANDARD_LOSSES_DB[radio.model])] * 2
    return [
        (radio.v2i_loss_at_1km_db - 3 * radio.v2i_loss_per_decade_db, radio.v2i_loss_per_decade_db),
        _at_carrier_db(radio, (radio.v2v_loss_at_1m_1ghz_db, radio.v2v_loss_per_decade_db, 20)),
    ]


def constants_of(scenario: Scenario, grid: WallGrid = NO_WALLS) -> Constants:
    """Return the scenario's constants as the row that compiled code reads."""
    radio = scenario.radio
    cloud = scenario.cloud or Cloud()
    (v2i_loss_at_1m_db, v2i_per_decade_db), (v2v_loss_at_1m_db, v2v_per_decade_db) = _losses_db(radio)
    hidden_loss_at_1m_db, hidden_per_decade_db = _at_carrier_db(radio, HIDDEN_LOSSES_DB)
    constants = Constants(
        parallel=scenario.execution != "serial",
        listed_order=scenario.ranking == "listed",
        delay_weight=scenario.delay_weight,
        slot_s=scenario.slot_s,
        broadcast_s=scenario.broadcast_s,
        road_length_m=scenario.road.length_m,
        rayleigh=radio.fading != "none",
        fade_floor=radio.fade_floor,
        noise_w=10 ** ((radio.noise_dbm - 30) / 10),
        min_distance_m=radio.min_distance_m,
        v2i_gain_at_1m=10 ** (-v2i_loss_at_1m_db / 10),
        v2i_exponent=v2i_per_decade_db / 10,
        v2v_gain_at_1m=10 ** (-v2v_loss_at_1m_db / 10),
        v2v_exponent=v2v_per_decade_db / 10,
        v2v_bandwidth_hz=radio.v2v_bandwidth_hz,
        v2v_range_m=radio.v2v_range_m,
        capacitance=scenario.capacitance,
        handover_s=scenario.handover_s,
        candidate_threshold=scenario.candidates.threshold,
        candidate_margin_s=scenario.candidates.margin_s,
        radio_model=RADIO_MODELS.index(radio.model),
        shadowing_db=radio.deviation_db,
        coherence_s=radio.coherence_s,
        concurrent=scenario.execution in ("concurrent", "immediate"),
        miss_penalty=scenario.miss_penalty,
        backhaul_bps=scenario.backhaul.rate_bps,
        reach=scenario.backhaul.reach,
        has_cloud=scenario.cloud is not None,
        cloud_cpu_hz=cloud.cpu_hz,
        cloud_cores=cloud.cores,
        cloud_discipline=DISCIPLINES.index(cloud.discipline),
        cloud_latency_s=cloud.latency_s,
        cloud_bps=cloud.rate_bps,
        cloud_capacity=cloud.capacity or UNLIMITED,
        cloud_channels=UNLIMITED if cloud.channels == "unlimited" else cloud.channels,
        backhaul_channels=UNLIMITED if scenario.backhaul.channels == "unlimited" else scenario.backhaul.channels,
        immediate=scenario.execution == "immediate",
        decide_every_s=scenario.decide_every_s,
        fails_on_lost=scenario.on_lost == "fail",
        failure_penalty=LOCAL_PENALTY if scenario.failure_penalty == "local" else scenario.failure_penalty,
        any_access=radio.access == "any",
        handover=radio.handover,
        v2v_rate_bps=radio.v2v_rate_bps or UNSTATED,
        rician_k=radio.rician_k or 0.0,
        allows_tx_power_w="tx_power_w" in scenario.actions,
        allows_cpu_hz="cpu_hz" in scenario.actions,
        allows_link_share="link_share" in scenario.actions,
        allows_fraction="fraction" in scenario.actions,
        hidden_gain_at_1m=10 ** (-hidden_loss_at_1m_db / 10),
        hidden_exponent=hidden_per_decade_db / 10,
        hidden_shadowing_db=HIDDEN_SHADOWING_DB if radio.shadowing_db is None else radio.shadowing_db,
        grid_x_m=grid.x_m,
        grid_y_m=grid.y_m,
        grid_cell_m=grid.cell_m,
        grid_columns=grid.columns,
    )
    return table_of(Constants, [constants])[0]


class Fleet:
    """Draws a scenario's RSUs and vehicles."""

    def __init__(self, resolved: ResolvedScenario, stream: int = randomness.EVALUATION) -> None:
        self._resolved = resolved
        self._stream = stream
        self._rsu_identities = identities(resolved.rsu_ids)
        self._vehicle_identities = identities(resolved.vehicle_ids)
        self._serves = np.array([name in (resolved.service_ids or ()) for name in resolved.vehicle_ids])
        self._trace_speed_mps = resolved.trace.top_x_speed_mps(resolved.scenario.slot_s) if resolved.trace else 0.0
        self._sites_m = resolved.rsu_sites_m
        self.steps = rsu_steps(resolved.scenario, self._sites_m)
        scenario = resolved.scenario
        assert not isinstance(scenario.rsus, Path)
        self._rsus = _Members(scenario.rsus)
        self._vehicles = [_Members(scenario.request_vehicles), _Members(scenario.service_vehicles)]

    def top_x_speed_mps(self, vehicles: Table[Table[Vehicle]]) -> float:
        """Return the highest speed along x that any of these vehicles reaches."""
        return max(self._trace_speed_mps, float(np.abs(vehicles["vx_mps"]).max()))

    def draw(self, episode_keys: NDArray[np.uint64]) -> tuple[Table[Table[Rsu]], Table[Table[Vehicle]]]:
        """Return the RSUs and the vehicles of each episode. `episode_keys` is a column."""
        scenario = self._resolved.scenario
        trace = self._resolved.trace
        rsus = new_tables(Rsu, len(episode_keys), len(self._rsu_identities))
        rsus["key"] = randomness.fold(episode_keys, self._rsu_identities)
        self._rsus.fill(rsus, np.ones(len(self._rsu_identities), bool))
        rsus["x_m"], rsus["y_m"] = self._sites_m.T
        if rates := self._resolved.rates:
            for direction, spans in rates.spans.items():
                rsus[f"first_{direction}_row"], rsus[f"{direction}_rows"] = np.transpose(spans)

        vehicles = new_tables(Vehicle, len(episode_keys), len(self._vehicle_identities))
        vehicles["key"] = randomness.fold(episode_keys, self._vehicle_identities)
        vehicles["energy_limit_j"] = math.inf
        vehicles["serves"] = self._serves
        if scenario.mobility and self._resolved.service_ids is None:
            vehicles["serves"] = randomness.uniform(vehicles["key"], randomness.ROLE) < scenario.mobility.service_share
        if trace:
            self._give_tracks(vehicles, trace, episode_keys)
        serves = vehicles["serves"]
        for chosen, members in zip((~serves, serves), self._vehicles, strict=True):
            members.fill(vehicles, chosen)
            if not trace and members.are_drawn:
                self._put_on_road(vehicles, chosen)
        if trace:
            vehicles["vx_mps"] = 0.0
        return rsus, vehicles

    def _give_tracks(self, vehicles: Table[Table[Vehicle]], trace: Trace, episode_keys: NDArray[np.uint64]) -> None:
        """Point each vehicle to its samples: those of the track that its episode draws for it, or else its own."""
        tracks: Any = slice(None)
        if sampling := self._resolved.sampling:
            draws = [sampling.draw(key, self._stream) for key in episode_keys]
            starts_s = np.array([start_s for start_s, _ in draws])
            tracks = np.array([own_tracks for _, own_tracks in draws])
            vehicles["trace_start_s"] = np.where(tracks == NOBODY, math.inf, starts_s[:, None])
        vehicles["first_sample"] = trace.first_samples[tracks]
        vehicles["sample_count"] = trace.sample_counts[tracks]

    def _put_on_road(self, vehicles: Table[Table[Vehicle]], chosen: NDArray[np.bool_]) -> None:
        """Give the chosen vehicles a random position and lane."""
        road = self._resolved.scenario.road
        keys = vehicles["key"][chosen]
        lanes = (randomness.uniform(keys, randomness.LANE) * len(road.lanes_y_m)).astype(int)
        vehicles["x_m"][chosen] = randomness.between(keys, randomness.POSITION, (0.0, road.length_m))
        vehicles["y_m"][chosen] = np.array(road.lanes_y_m)[lanes]
        vehicles["wraps"][chosen] = True


def _as_number(field: str, value: float | str | None) -> float:
    """Return a key's value as a table holds it. A discipline is its position."""
    if value is None:
        return _WITHOUT[field]
    if value == "unlimited":
        return UNLIMITED
    return DISCIPLINES.index(value) if isinstance(value, str) else value


def _fields_of(section: Section, prefix: str = "") -> Iterator[tuple[str, type[Section], str, Any]]:
    """Yield each field of a member's row that the section gives, with the kind of section, the key and its value."""
    for key, value in section:
        if key in ("uplink", "downlink"):
            yield from _fields_of(value, f"{key}_")
        elif key not in _NOT_FIELDS:
            yield prefix + key, type(section), key, value


class _Members:
    """The fields that a section draws or lists."""

    def __init__(self, section: Section | Sequence[Section]) -> None:
        self.are_drawn = isinstance(section, Section)
        self._fixed: dict[str, list[float]] = defaultdict(list)
        drawn_values = {}
        for one in [section] if isinstance(section, Section) else section:
            for field, kind, key, value in _fields_of(one):
                if isinstance(value, tuple | dict):
                    drawn_values[field] = (kind, key, value)
                else:
                    self._fixed[field].append(_as_number(field, value))
        distributions, self._choices = distributions_of(drawn_values.values())
        self._distributions = dict(zip(drawn_values, records_of(Distribution, distributions), strict=True))

    def fill(self, members: Table[Table[Any]], chosen: NDArray[np.bool_]) -> None:
        """Write the fields of the chosen members, in every episode."""
        chosen = np.broadcast_to(chosen, members["key"].shape)
        keys = members["key"][chosen]
        for field, distribution in self._distributions.items():
            column = members["vx_mps" if field == "speed_mps" else field]
            if distribution.is_fixed:
                column[chosen] = distribution.start
            else:
                column[chosen] = drawn(keys, _DRAWS[field], distribution, self._choices)
        for field, values in self._fixed.items():
            members[field][chosen] = values if self.are_drawn else np.tile(values, len(members))
