"""The keys of a scenario file, their defaults and their limits. The defaults are the paper's setting."""

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, model_validator

from offramp.defaults import DEFAULT_DEADLINE_S
from offramp.errors import InputError
from offramp.inputs.graphs.graph import MAX_SUBTASKS
from offramp.inputs.links.source import MAX_DELAY_S, LinkFormat
from offramp.inputs.maps.source import MapSource
from offramp.inputs.rates.source import RateFormat
from offramp.inputs.traces.source import Latitude, Longitude, TraceSource
from offramp.model.action import ACTION_KEYS
from offramp.model.radio import RADIO_MODELS, STANDARD_LOSSES_DB
from offramp.model.resource import DISCIPLINES
from offramp.scenario.values import (
    MAX_AMOUNT,
    Amount,
    Drawable,
    Limit,
    OrLocal,
    OrNone,
    OrUnlimited,
    Varied,
    VariedCount,
)
from offramp.settings import AnyCase, Section, Several, UserPath, Whole, none_if_off

SCENARIO_VERSION = 2
MAX_VEHICLES = 10_000
MAX_RSUS = 2_000
MAX_SLOTS = 100_000
MAX_CLASSES = 100
MAX_CORES = 100_000
MAX_CAPACITY = 10**9
MAX_RSUS_WITH_WIRE_QUEUES = 200
MAX_ATTRIBUTES = 32
MAX_FAULTS = 10_000
MAX_COORDINATE_M = 10**8

ARRIVALS = ("slotted", "poisson", "periodic")
NO_ARRIVALS = "none"
SERVERS = ("rsus", "service_vehicles", "cloud")
COMPUTERS = ("request_vehicles", *SERVERS)
DIRECTIONS = ("uplink", "downlink")
SHAPES = ("random", "chain", "pieces")
LINK_DISCIPLINES = tuple(name for name in DISCIPLINES if name != "custom")

Value = TypeVar("Value")


def given_keys(section: Section) -> set[str]:
    """Return the keys whose values are not their defaults. Being written is no sign: a run's file spells out all."""
    return {key for key, value in section if value != type(section).model_fields[key].default}


def member_ids(members: Any, prefix: str) -> list[str]:
    """Return the ids of listed members, or number those of a section that has a `count`."""
    if isinstance(members, list):
        return [member.id for member in members]
    return [f"{prefix}-{number}" for number in range(members.count)]


def refuse_repeats(ids: Iterable[str], what: str) -> None:
    """Raise InputError if an id occurs twice."""
    for name, count in Counter(ids).items():
        if count > 1:
            raise InputError(f"{count} {what} have the id `{name}`; give each its own")


def _form_of(value: Any) -> str:
    return "<listed>" if isinstance(value, list) else "<drawn>"


def _form_of_edges(value: Any) -> str:
    return "<sized>" if isinstance(value, dict) else "<whole>"


def _empty_if_none(value: Any) -> Any:
    return {} if value is None else value


def _empty_list_if_off(value: Any) -> Any:
    return [] if none_if_off(value) is None else value


def _with_hyphens(value: Any) -> Any:
    return re.sub("[ _]", "-", value) if isinstance(value, str) else value


def _not_custom(discipline: Any) -> Any:
    if discipline == "custom":
        raise ValueError(f"must be one of {', '.join(LINK_DISCIPLINES)}, since `custom` is for computers only")
    return discipline


def _with_usable_names(attributes: dict[str, Any]) -> dict[str, Any]:
    for name in attributes:
        if keyword.iskeyword(name):
            raise ValueError(f"has `{name}`, which Python keeps for itself, so no policy could read it; rename it")
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", name, re.ASCII):
            raise ValueError(
                f"has `{name[:100]}`; a name begins with a letter, and has up to 100 of A-Z, a-z, 0-9 and _"
            )
    return attributes


def _form_of_rsus(value: Any) -> str:
    return "<file>" if isinstance(value, str | Path) and Path(value).suffix[1:2].isalpha() else _form_of(value)


Drawn = Annotated[Value, Tag("<drawn>")]
Listed = Annotated[list[Value], Tag("<listed>")]
ByForm = Annotated[Value, Discriminator(_form_of)]

Id = Annotated[str, Field(min_length=1, max_length=200)]
Share = Annotated[float, Field(ge=0, le=1)]
Part = Annotated[float, Field(gt=0, le=1)]
Seconds = Annotated[float, Field(ge=0, le=10**9)]
Lag = Annotated[float, Field(ge=0, le=MAX_DELAY_S)]
Period = Annotated[float, Field(ge=0.001, le=10**6)]
Hertz = Annotated[float, Field(ge=1000, le=10**18)]
Watts = Annotated[float, Field(ge=1e-6, le=10**4)]
Decibels = Annotated[float, Field(ge=0, le=200)]
Coordinate = Annotated[float, Field(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Length = Annotated[float, Field(ge=0.001, le=MAX_COORDINATE_M)]
Speed = Annotated[float, Field(ge=0, le=1000)]
Velocity = Annotated[float, Field(ge=-1000, le=1000)]
Cores = Annotated[Whole, Field(ge=1, le=MAX_CORES)]
BitRate = Annotated[float, Field(ge=1, le=10**18)]
Priority = Annotated[float, Field(ge=-(10**9), le=10**9)]
Penalty = Annotated[float, Field(ge=0, le=10**9)]
Distance = Annotated[float, Field(ge=0, le=MAX_COORDINATE_M)]
Capacity = Annotated[Whole, Field(ge=1, le=MAX_CAPACITY)]
OnDeadline = Annotated[Literal["finish", "drop"], AnyCase]
ActionKey = Annotated[Literal[ACTION_KEYS], AnyCase]  # type: ignore[valid-type]
JobRate = Annotated[float, Field(ge=0, le=10**6)]
OwnNumber = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Attributes = OrNone[Annotated[dict[str, Value], Field(max_length=MAX_ATTRIBUTES), AfterValidator(_with_usable_names)]]


class Road(Section):
    length_m: Length = 1000.0
    lanes_y_m: Annotated[Several[Coordinate], Field(min_length=1)] = Field(default=[0.0, 3.5])


class Radio(Section):
    model: Annotated[Literal[RADIO_MODELS], AnyCase] = "paper"  # type: ignore[valid-type]
    fading: Annotated[Literal["rayleigh", "rician", "none"], AnyCase] = "rayleigh"
    rician_k: OrNone[Annotated[float, Field(ge=0, le=10**6)]] = None
    fade_floor: Annotated[float, Field(ge=1e-9, le=1)] = 0.001
    noise_dbm: Annotated[float, Field(ge=-200, le=0)] = -95.0
    min_distance_m: Length = 1.0
    v2i_loss_at_1km_db: Decibels = 128.1
    v2i_loss_per_decade_db: Annotated[float, Field(ge=0, le=100)] = 37.6
    v2v_loss_at_1m_1ghz_db: Decibels = 32.4
    v2v_loss_per_decade_db: Annotated[float, Field(ge=0, le=100)] = 20.0
    v2v_carrier_hz: Hertz = 5.9e9
    v2v_bandwidth_hz: Hertz = 10e6
    v2v_range_m: Distance = 200.0
    v2v_rate_bps: OrNone[BitRate] = None
    shadowing_db: Annotated[float, Field(ge=0, le=30)] | None = None
    coherence_s: Annotated[float, Field(ge=0.001, le=10**9)] = 1.0
    access: Annotated[Literal["nearest", "any"], AnyCase] = "nearest"
    handover: bool = True

    @model_validator(mode="after")
    def _has_one_path_loss(self) -> "Radio":
        own_losses = [key for key in given_keys(self) if "_loss_" in key]
        if own_losses and self.model in STANDARD_LOSSES_DB:
            raise ValueError(f"has `{min(own_losses)}`, which has no effect with `model: {self.model}`; remove it")
        return self

    @model_validator(mode="after")
    def _has_k_if_rician(self) -> "Radio":
        if self.fading == "rician" and self.rician_k is None:
            raise ValueError("has `fading: rician`, which needs `rician_k`: a ratio of powers, so 6 dB is about 4")
        if self.fading != "rician" and self.rician_k is not None:
            raise ValueError("has `rician_k`, which has no effect without `fading: rician`; add that, or remove it")
        return self

    @property
    def shadows(self) -> bool:
        """Whether a link's loss is random, apart from fading."""
        return self.model in STANDARD_LOSSES_DB or self.deviation_db > 0

    @property
    def deviation_db(self) -> float:
        """The standard deviation of the shadowing."""
        if self.shadowing_db is not None:
            return self.shadowing_db
        return 3.0 if self.model in STANDARD_LOSSES_DB else 0.0


class Backhaul(Section):
    rate_bps: BitRate = 1e9
    reach: Annotated[Whole, Field(ge=0, le=MAX_RSUS)] = 0
    neighbours: Annotated[Literal["geographic", "listed"] | None, AnyCase] = None
    channels: OrUnlimited[Cores] = "unlimited"


class Candidates(Section):
    threshold: Share = 0.5
    margin_s: Seconds = 0.1


class Mobility(TraceSource):
    service_share: Share = 8 / 28
    service_ids: Several[Id] | None = None
    check_sites: bool = True
    evaluation_share: OrNone[Annotated[float, Field(gt=0, lt=1)]] = None

    @property
    def starts_vary(self) -> bool:
        return isinstance(self.start_s, tuple) or self.evaluation_share is not None


class DrawnBackground(Section):
    rate_hz: Varied[JobRate]
    cycles: Varied[Amount]


class ListedBackground(Section):
    rate_hz: JobRate
    cycles: Varied[Amount]


class _WithComputer(Section):
    discipline: Annotated[Literal[DISCIPLINES], AnyCase] = "fifo"  # type: ignore[valid-type]


class _Drawn(_WithComputer):
    cores: VariedCount[Cores] = (1, 1)
    capacity: Limit[VariedCount[Capacity]] = None
    attributes: Attributes[Varied[OwnNumber]] = None


class _Listed(_WithComputer):
    cores: Cores = 1
    capacity: Limit[Capacity] = None
    attributes: Attributes[OwnNumber] = None


class Cloud(_WithComputer):
    cpu_hz: Hertz = 10e9
    cores: Cores = 64
    latency_s: Seconds = 0.03
    rate_bps: BitRate = 100e6
    capacity: Limit[Capacity] = None
    channels: OrUnlimited[Cores] = "unlimited"
    background: OrNone[ListedBackground] = None
    attributes: Attributes[OwnNumber] = None


class _RadioLink(RateFormat):
    discipline: Annotated[Literal[LINK_DISCIPLINES], BeforeValidator(_not_custom), AnyCase] = "shared"  # type: ignore[valid-type]
    trace: Annotated[UserPath | None, BeforeValidator(none_if_off)] = None

    @model_validator(mode="after")
    def _has_one_rate(self) -> Self:
        given = given_keys(self)
        if {"trace", "rate_bps"} <= given:
            raise ValueError("has both `rate_bps` and `trace`, which gives the rates; set one of them to none")
        idle = given & RateFormat.model_fields.keys()
        if idle and not self.trace:
            raise ValueError(f"has `{min(idle)}`, which has no effect without `trace`; remove it")
        return self


class DrawnRadioLink(_RadioLink):
    channels: OrUnlimited[VariedCount[Cores]] = (1, 1)
    rate_bps: OrNone[Varied[BitRate]] = None


class ListedRadioLink(_RadioLink):
    channels: OrUnlimited[Cores] = 1
    rate_bps: OrNone[BitRate] = None


class DrawnRsus(_Drawn):
    count: Annotated[Whole, Field(ge=1, le=MAX_RSUS)] = 3
    cpu_hz: Varied[Hertz] = (4e9, 8e9)
    bandwidth_hz: Varied[Hertz] = (30e6, 30e6)
    downlink_hz: Varied[Hertz] = (30e6, 30e6)
    tx_power_w: Varied[Watts] = (1.0, 1.0)
    at: Annotated[Literal["traffic", "junctions", "traffic-lights"], BeforeValidator(_with_hyphens), AnyCase] = (
        "traffic"
    )
    aside_m: Coordinate = 10.0
    placed_by: Annotated[Literal["trace", "episode"], AnyCase] = "trace"
    range_m: Limit[Varied[Distance]] = None
    uplink: Annotated[DrawnRadioLink, BeforeValidator(_empty_if_none)] = DrawnRadioLink()
    downlink: Annotated[DrawnRadioLink, BeforeValidator(_empty_if_none)] = DrawnRadioLink()
    background: OrNone[DrawnBackground] = None


class ListedRsu(_Listed):
    id: Id
    x_m: Coordinate | None = None
    y_m: Coordinate | None = None
    lon: Longitude | None = None
    lat: Latitude | None = None
    cpu_hz: Hertz = 6e9
    bandwidth_hz: Hertz = 30e6
    downlink_hz: Hertz = 30e6
    tx_power_w: Watts = 1.0
    range_m: Limit[Distance] = None
    uplink: Annotated[ListedRadioLink, BeforeValidator(_empty_if_none)] = ListedRadioLink()
    downlink: Annotated[ListedRadioLink, BeforeValidator(_empty_if_none)] = ListedRadioLink()
    background: OrNone[ListedBackground] = None

    @model_validator(mode="before")
    @classmethod
    def _beside_the_road(cls, keys: Any) -> Any:
        return {"y_m": -10.0} | keys if isinstance(keys, dict) and keys.get("x_m") is not None else keys

    @model_validator(mode="after")
    def _has_one_position(self) -> "ListedRsu":
        missing_metres = (self.x_m, self.y_m).count(None)
        missing_degrees = (self.lon, self.lat).count(None)
        if {missing_metres, missing_degrees} != {0, 2}:
            raise ValueError("needs either `x_m`, or `lon` and `lat`")
        return self

    @property
    def degrees(self) -> tuple[float, float] | None:
        return None if self.lon is None or self.lat is None else (self.lon, self.lat)


class DrawnRequestVehicles(_Drawn):
    count: Annotated[Whole, Field(ge=1, le=MAX_VEHICLES)] = 20
    speed_mps: Varied[Speed] = (15.0, 30.0)
    cpu_hz: Varied[Hertz] = (0.5e9, 2e9)
    tx_power_w: Varied[Watts] = (0.1, 0.5)
    energy_limit_j: Varied[Amount] | None = None


class DrawnServiceVehicles(_Drawn):
    count: Annotated[Whole, Field(ge=0, le=MAX_VEHICLES)] = 8
    speed_mps: Varied[Speed] = (15.0, 30.0)
    cpu_hz: Varied[Hertz] = (2e9, 4e9)
    tx_power_w: Varied[Watts] = (0.2, 0.2)
    energy_budget_j: Varied[Amount] = (5.0, 15.0)
    background: OrNone[DrawnBackground] = None


class ListedVehicle(_Listed):
    id: Id
    x_m: Coordinate
    y_m: Coordinate = 0.0
    vx_mps: Velocity = 0.0
    vy_mps: Velocity = 0.0


class ListedRequestVehicle(ListedVehicle):
    cpu_hz: Hertz = 1.25e9
    tx_power_w: Watts = 0.3
    energy_limit_j: Amount | None = None


class ListedServiceVehicle(ListedVehicle):
    cpu_hz: Hertz = 3e9
    tx_power_w: Watts = 0.2
    energy_budget_j: Amount = 10.0
    background: OrNone[ListedBackground] = None


class TaskKeys(Section):
    FILE_KEYS: ClassVar[tuple[str, ...]] = ("format", "sizes", "cycles_per_unit", "bytes_per_unit")

    arrivals: Annotated[Literal[(*ARRIVALS, NO_ARRIVALS)], AnyCase] = "slotted"  # type: ignore[valid-type]
    rate_hz: Annotated[float, Field(ge=1e-9, le=10**6)] | None = None
    probability: Share = 1.0
    shape: Annotated[Literal[SHAPES], AnyCase] = "random"  # type: ignore[valid-type]
    data: Annotated[Literal["uploaded", "flows"], AnyCase] = "uploaded"
    pipeline: UserPath | None = None
    files: Annotated[Several[UserPath], Field(min_length=1)] | None = None
    format: Annotated[Literal["dot", "wfformat", "dax", "dagbench", "node-link", "graphml"] | None, AnyCase] = None
    sizes: Annotated[Literal["scaled", "as-written"] | None, AnyCase] = None
    cycles_per_unit: Annotated[float, Field(gt=0, le=MAX_AMOUNT)] | None = None
    bytes_per_unit: Annotated[float, Field(gt=0, le=MAX_AMOUNT)] | None = None
    subtasks: VariedCount[Annotated[Whole, Field(ge=1, le=MAX_SUBTASKS)]] = (5, 10)
    input_bytes: Varied[Amount] = (100e3, 500e3)
    cycles_per_byte: Varied[Annotated[float, Field(ge=0, le=10**9)]] = (100.0, 500.0)
    cycles: Varied[Amount] | None = None
    output_bytes: Varied[Amount] | None = None
    deadline_s: Varied[Seconds] = (0.5, 2.0)
    on_deadline: OnDeadline = "finish"
    priority: Varied[Priority] = (0.0, 0.0)
    edge_probability: Share = 0.3
    release_jitter_s: Seconds = 0.05
    attributes: Attributes[Varied[OwnNumber]] = None

    @property
    def outputs(self) -> Drawable:
        """The size of a subtask's output. Unless it is given, it is like an input where data flows, and else 0."""
        if self.output_bytes:
            return self.output_bytes
        return self.input_bytes if self.data == "flows" else (0.0, 0.0)


class DrawnTasks(TaskKeys):
    classes: (
        Annotated[dict[Id, Annotated[TaskKeys, BeforeValidator(_empty_if_none)]], Field(max_length=MAX_CLASSES)] | None
    ) = None


class ListedSubtask(Section):
    id: Id
    input_bytes: Amount
    cycles: Amount
    output_bytes: Amount = 0.0
    after: Annotated[
        Annotated[Several[Id], Tag("<whole>")] | Annotated[dict[Id, Amount], Tag("<sized>")],
        Discriminator(_form_of_edges),
    ] = Field(default=[])
    place: Id | None = None
    tx_power_w: Annotated[float, Field(gt=0, le=10**4)] | None = None
    cpu_hz: Annotated[float, Field(gt=0, le=10**18)] | None = None
    link_share: Part | None = None
    fraction: Part | None = None
    local_cpu_hz: Annotated[float, Field(gt=0, le=10**18)] | None = None


class ListedTask(Section):
    id: Id
    vehicle: Id
    release_s: Seconds = 0.0
    deadline_s: Seconds = DEFAULT_DEADLINE_S
    on_deadline: OnDeadline = "finish"
    priority: Priority = 0.0
    class_name: Id | None = Field(default=None, alias="class")
    attributes: Attributes[OwnNumber] = None
    subtasks: Annotated[list[ListedSubtask], Field(min_length=1, max_length=MAX_SUBTASKS)]

    @property
    def gives_bytes(self) -> bool:
        """Whether it gives the size of any output or edge. If not, no edge carries bytes."""
        return any(one.output_bytes or isinstance(one.after, dict) for one in self.subtasks)

    def edge_bytes(self) -> dict[str, dict[str, float]]:
        """Return what each subtask takes from each of its predecessors."""
        outputs = {one.id: one.output_bytes for one in self.subtasks}
        return {
            one.id: one.after if isinstance(one.after, dict) else {name: outputs[name] for name in one.after}
            for one in self.subtasks
        }


class Fault(Section):
    stop: Id
    at_s: Seconds = 0.0
    for_s: Seconds | None = None

    @property
    def until_s(self) -> float:
        return math.inf if self.for_s is None else self.at_s + self.for_s


class Link(LinkFormat):
    delay_s: Varied[Lag] = (0.0, 0.0)
    loss: Share = 0.0
    retry_s: Lag = 0.2
    trace: Annotated[UserPath | None, BeforeValidator(none_if_off)] = None

    @model_validator(mode="after")
    def _is_drawn_or_measured(self) -> "Link":
        trace_keys = {"trace", *LinkFormat.model_fields}
        if self.trace:
            idle = given_keys(self) - trace_keys
            why = "with `trace`, which gives the delays; remove one"
        else:
            idle = given_keys(self) & trace_keys
            why = "without `trace`; remove it"
        if idle:
            raise ValueError(f"has `{min(idle)}`, which has no effect {why}")
        return self


class Network(Section):
    radio: Annotated[Link, BeforeValidator(_empty_if_none)] = Link()
    wired: Annotated[Link, BeforeValidator(_empty_if_none)] = Link()
    ask_first: bool = False


class Scenario(Section):
    version: Whole = SCENARIO_VERSION
    execution: Annotated[Literal["serial", "parallel", "concurrent", "immediate"], AnyCase] = "serial"
    decide_every_s: Annotated[float, Field(ge=0, le=10**6)] = 0.0
    ranking: Annotated[Literal["upward", "listed"], AnyCase] = "upward"
    delay_weight: Share = 0.5
    miss_penalty: Penalty = 0.0
    failure_penalty: OrLocal[Penalty] = "local"
    on_lost: Annotated[Literal["retry", "fail"], AnyCase] = "retry"
    actions: Annotated[Several[ActionKey], BeforeValidator(_empty_list_if_off)] = Field(default=[])
    slot_s: Period = 2.0
    slots: Annotated[Whole, Field(ge=1, le=MAX_SLOTS)] | None = None
    broadcast_s: Period = 0.1
    handover_s: Seconds = 0.005
    edge_overhead_s: Seconds = 0.0
    capacitance: Annotated[float, Field(ge=0, le=1)] = 1e-27
    road: Road = Road()
    radio: Radio = Radio()
    backhaul: Backhaul = Backhaul()
    cloud: Annotated[Cloud | None, BeforeValidator(none_if_off)] = None
    network: Annotated[Network | None, BeforeValidator(none_if_off)] = None
    candidates: Candidates = Candidates()
    mobility: Mobility | None = None
    map: Annotated[MapSource | None, BeforeValidator(none_if_off)] = None
    faults: Annotated[Several[Fault], Field(max_length=MAX_FAULTS)] = Field(default=[])
    rsus: Annotated[
        Drawn[DrawnRsus]
        | Annotated[Listed[ListedRsu], Field(min_length=1, max_length=MAX_RSUS)]
        | Annotated[UserPath, Tag("<file>")],
        Discriminator(_form_of_rsus),
    ] = DrawnRsus()
    request_vehicles: ByForm[
        Drawn[DrawnRequestVehicles]
        | Annotated[Listed[ListedRequestVehicle], Field(min_length=1, max_length=MAX_VEHICLES)]
    ] = DrawnRequestVehicles()
    service_vehicles: ByForm[
        Drawn[DrawnServiceVehicles] | Annotated[Listed[ListedServiceVehicle], Field(max_length=MAX_VEHICLES)]
    ] = DrawnServiceVehicles()
    tasks: ByForm[Drawn[DrawnTasks] | Annotated[Listed[ListedTask], Field(min_length=1)]] = DrawnTasks()

    def members(self, kind: str) -> list[Any]:
        """Return the sections of one of the COMPUTERS: one for each listed member, or one for all drawn ones."""
        found = getattr(self, kind)
        if isinstance(found, list):
            return found
        is_absent = found is None or (getattr(found, "count", 1) == 0 and not self.mobility)
        return [] if is_absent else [found]

    @property
    def links(self) -> dict[str, Link]:
        return {"radio": self.network.radio, "wired": self.network.wired} if self.network else {}
