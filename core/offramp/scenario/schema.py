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
from offramp.inputs.links.source import MAX_DELAY_S, LinkFormat
from offramp.inputs.maps.source import MapSource
from offramp.inputs.rates.source import RateFormat
from offramp.inputs.traces.source import Latitude, Longitude, TraceSource
from offramp.model.action import ACTION_KEYS
from offramp.model.episode import MAX_SUBTASKS
from offramp.model.radio import RADIO_MODELS, STANDARD_LOSSES_DB
from offramp.model.resource import DISCIPLINES
from offramp.scenario.values import (
    MAX_AMOUNT,
    Amount,
    Count,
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
Cores = Annotated[Count, Field(ge=1, le=MAX_CORES)]
BitRate = Annotated[float, Field(ge=1, le=10**18)]
Priority = Annotated[float, Field(ge=-(10**9), le=10**9)]
Penalty = Annotated[float, Field(ge=0, le=10**9)]
Distance = Annotated[float, Field(ge=0, le=MAX_COORDINATE_M)]
Capacity = Annotated[Count, Field(ge=1, le=MAX_CAPACITY)]
OnDeadline = Annotated[Literal["finish", "drop"], AnyCase]
ActionKey = Annotated[Literal[ACTION_KEYS], AnyCase]  # type: ignore[valid-type]
JobRate = Annotated[float, Field(ge=0, le=10**6)]
OwnNumber = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Attributes = OrNone[Annotated[dict[str, Value], Field(max_length=MAX_ATTRIBUTES), AfterValidator(_with_usable_names)]]

# What a key means wherever it stands.
_CPU = "The speed of each core."
_CORES = "How many cores it has."
_CAPACITY = "The most jobs that run or wait there. One more is rejected. By default there is no limit."
_BACKGROUND = "Other users' jobs."
_ATTRIBUTES = "Your own numbers by name, for policies and rules to read."
_RANGE = "It covers the vehicles within this distance. By default it covers all."
_CHANNELS = "How many channels it has. Each has the whole bandwidth."
_CHANNEL_RATE = "A fixed rate for each channel. Distance, power and fades then do not change it."
_ENERGY_LIMIT = "The most that it should spend on a task. Passing it is reported, not prevented."
_DEADLINE = "The time that a task has, from its release."
_ON_DEADLINE = "A late task runs on. With `drop`, it fails."
_PRIORITY = "A higher one goes first, in a queue whose discipline is `priority`."

OUR_DEFAULT: dict[str, Any] = {"$comment": "The DCOM paper leaves this default open."}


class Road(Section):
    """A straight road, for vehicles that follow no trace."""

    length_m: Length = Field(default=1000.0, description="The road's length. It runs along x.")
    lanes_y_m: Annotated[Several[Coordinate], Field(min_length=1)] = Field(
        default=[0.0, 3.5], description="The y of each lane."
    )


class Radio(Section):
    """The channel of V2I links, between a vehicle and an RSU, and of V2V links, between vehicles."""

    model: Annotated[Literal[RADIO_MODELS], AnyCase] = Field(  # type: ignore[valid-type]
        default="paper",
        description="The path loss. `paper` uses the `_loss_` keys. The others follow 3GPP TR 37.885, at "
        "`v2v_carrier_hz` for all links.",
    )
    fading: Annotated[Literal["rayleigh", "rician", "none"], AnyCase] = Field(
        default="rayleigh", description="The small-scale fading. A fade's mean is 1."
    )
    rician_k: OrNone[Annotated[float, Field(ge=0, le=10**6)]] = Field(
        default=None,
        description="Needed with `rician`: the power of the line of sight over the scattered power. It is a ratio, so "
        "6 dB is about 4.",
    )
    fade_floor: Annotated[float, Field(ge=1e-9, le=1)] = Field(
        default=0.001, description="The least that a fade can be.", json_schema_extra=OUR_DEFAULT
    )
    noise_dbm: Annotated[float, Field(ge=-200, le=0)] = Field(default=-95.0, description="The noise power.")
    min_distance_m: Length = Field(
        default=1.0, description="A shorter link has the path loss of this distance.", json_schema_extra=OUR_DEFAULT
    )
    v2i_loss_at_1km_db: Decibels = Field(
        default=128.1, description="The path loss to an RSU at 1 km.", json_schema_extra=OUR_DEFAULT
    )
    v2i_loss_per_decade_db: Annotated[float, Field(ge=0, le=100)] = Field(
        default=37.6,
        description="What ten times the distance adds to the path loss to an RSU.",
        json_schema_extra=OUR_DEFAULT,
    )
    v2v_loss_at_1m_1ghz_db: Decibels = Field(
        default=32.4, description="The path loss to an SV at 1 m and 1 GHz.", json_schema_extra=OUR_DEFAULT
    )
    v2v_loss_per_decade_db: Annotated[float, Field(ge=0, le=100)] = Field(
        default=20.0,
        description="What ten times the distance adds to the path loss to an SV.",
        json_schema_extra=OUR_DEFAULT,
    )
    v2v_carrier_hz: Hertz = Field(
        default=5.9e9, description="The carrier frequency between vehicles.", json_schema_extra=OUR_DEFAULT
    )
    v2v_bandwidth_hz: Hertz = Field(default=10e6, description="The bandwidth between vehicles.")
    v2v_range_m: Distance = Field(default=200.0, description="How far an RV can reach an SV.")
    v2v_rate_bps: OrNone[BitRate] = Field(
        default=None, description="A fixed rate between vehicles, both ways, in place of the signal's."
    )
    shadowing_db: Annotated[float, Field(ge=0, le=30)] | None = Field(
        default=None,
        description="The deviation of a normal term in each link's loss. By default it is 0, or 3 for the 3GPP models.",
    )
    coherence_s: Annotated[float, Field(ge=0.001, le=10**9)] = Field(
        default=1.0, description="How long a link keeps its shadowing and its line of sight."
    )
    access: Annotated[Literal["nearest", "any"], AnyCase] = Field(
        default="nearest",
        description="An RV uploads to the nearest RSU that covers it. With `any`, it uploads straight to whichever of "
        "them it chooses.",
    )
    handover: bool = Field(
        default=True,
        description="A result follows its RV to another RSU. With `false`, it is lost if the RSU that took the upload "
        "no longer serves the RV.",
    )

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
    """The wires between RSUs. Their latency is `handover_s`."""

    rate_bps: BitRate = Field(default=1e9, description="The rate of each wire.")
    reach: Annotated[Count, Field(ge=0, le=MAX_RSUS)] = Field(
        default=0, description="An RV may also choose the RSUs up to this many steps from its nearest."
    )
    neighbours: Annotated[Literal["geographic", "listed"] | None, AnyCase] = Field(
        default=None,
        description="Which RSUs are a step apart. By default it is `geographic`, or `listed` for listed RSUs.",
    )
    channels: OrUnlimited[Cores] = Field(
        default="unlimited", description="How many transfers each wire carries at a time. The rest queue."
    )


class Candidates(Section):
    """An SV is a candidate for a subtask only if it will stay in range for long enough."""

    threshold: Share = Field(
        default=0.5,
        description="How surely an SV must stay in range: ρ in eq. 20-22 of the DCOM paper.",
        json_schema_extra=OUR_DEFAULT,
    )
    margin_s: Seconds = Field(
        default=0.1,
        description="Added to the time that a subtask is allowed there: ς in eq. 20-22 of the DCOM paper.",
        json_schema_extra=OUR_DEFAULT,
    )


class Mobility(TraceSource):
    """A trace that moves the vehicles, in place of `road` and `speed_mps`."""

    service_share: Share = Field(
        default=8 / 28, description="The chance that a vehicle is an SV, drawn from its id for each episode."
    )
    service_ids: Several[Id] | None = Field(
        default=None,
        description="The ids of the SVs, the same in every episode. The rest are RVs. Listed tasks need this.",
    )
    check_sites: bool = Field(default=True, description="`false` accepts listed RSUs, or a map, far from the traffic.")
    evaluation_share: OrNone[Annotated[float, Field(gt=0, lt=1)]] = Field(
        default=None, description="The share of the trace's time, at its end, that training never sees."
    )

    @property
    def starts_vary(self) -> bool:
        return isinstance(self.start_s, tuple) or self.evaluation_share is not None


class DrawnBackground(Section):
    """Other users' jobs, which arrive as a Poisson process."""

    rate_hz: Varied[JobRate] = Field(description="The jobs a second at each server.")
    cycles: Varied[Amount] = Field(description="A job's cycles, drawn for each job.")


class ListedBackground(Section):
    """Other users' jobs, which arrive as a Poisson process."""

    rate_hz: JobRate = Field(description="The jobs a second at this server.")
    cycles: Varied[Amount] = Field(description="A job's cycles, drawn for each job.")


class _WithComputer(Section):
    discipline: Annotated[Literal[DISCIPLINES], AnyCase] = Field(  # type: ignore[valid-type]
        default="fifo",
        description="The order of its queue. `deadline` is earliest deadline first, and `shared` is processor "
        "sharing. With `reserved`, actions share a core out. With `custom`, your rule `queue_key` gives "
        "the order.",
    )


class _Drawn(_WithComputer):
    cores: VariedCount[Cores] = Field(default=(1, 1), description=_CORES)
    capacity: Limit[VariedCount[Capacity]] = Field(default=None, description=_CAPACITY)
    attributes: Attributes[Varied[OwnNumber]] = Field(default=None, description=_ATTRIBUTES)


class _Listed(_WithComputer):
    cores: Cores = Field(default=1, description=_CORES)
    capacity: Limit[Capacity] = Field(default=None, description=_CAPACITY)
    attributes: Attributes[OwnNumber] = Field(default=None, description=_ATTRIBUTES)


class Cloud(_WithComputer):
    """A remote server, with a wire to each RSU."""

    cpu_hz: Hertz = Field(default=10e9, description=_CPU)
    cores: Cores = Field(default=64, description=_CORES)
    latency_s: Seconds = Field(default=0.03, description="The latency of the wire to each RSU, in each direction.")
    rate_bps: BitRate = Field(default=100e6, description="The rate of that wire.")
    capacity: Limit[Capacity] = Field(default=None, description=_CAPACITY)
    channels: OrUnlimited[Cores] = Field(
        default="unlimited", description="How many transfers that wire carries at a time, in each direction."
    )
    background: OrNone[ListedBackground] = Field(default=None, description=_BACKGROUND)
    attributes: Attributes[OwnNumber] = Field(default=None, description=_ATTRIBUTES)


class _RadioLink(RateFormat):
    discipline: Annotated[Literal[LINK_DISCIPLINES], BeforeValidator(_not_custom), AnyCase] = Field(  # type: ignore[valid-type]
        default="shared",
        description="With `shared`, all transfers run at once and share the channels. With `fifo`, `priority` or "
        "`deadline`, each waits for a channel of its own. With `reserved`, actions share the link out.",
    )
    trace: Annotated[UserPath | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="A file of measured rates, in place of `rate_bps`."
    )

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
    """One direction of each RSU's radio."""

    channels: OrUnlimited[VariedCount[Cores]] = Field(default=(1, 1), description=_CHANNELS)
    rate_bps: OrNone[Varied[BitRate]] = Field(default=None, description=_CHANNEL_RATE)


class ListedRadioLink(_RadioLink):
    """One direction of this RSU's radio."""

    channels: OrUnlimited[Cores] = Field(default=1, description=_CHANNELS)
    rate_bps: OrNone[BitRate] = Field(default=None, description=_CHANNEL_RATE)


class DrawnRsus(_Drawn):
    """Roadside units (RSUs), each with an edge (MEC) server."""

    count: Annotated[Count, Field(ge=1, le=MAX_RSUS)] = Field(
        default=3, description="How many there are. On a straight road they are evenly spaced."
    )
    cpu_hz: Varied[Hertz] = Field(default=(4e9, 8e9), description=_CPU)
    bandwidth_hz: Varied[Hertz] = Field(default=(30e6, 30e6), description="The bandwidth for uploads.")
    downlink_hz: Varied[Hertz] = Field(default=(30e6, 30e6), description="The bandwidth for downloads.")
    tx_power_w: Varied[Watts] = Field(default=(1.0, 1.0), description="The transmit power for downloads.")
    at: Annotated[Literal["traffic", "junctions", "traffic-lights"], BeforeValidator(_with_hyphens), AnyCase] = Field(
        default="traffic", description="Where they stand. `junctions` and `traffic-lights` need a map."
    )
    aside_m: Coordinate = Field(
        default=10.0, description="Their distance from the road.", json_schema_extra=OUR_DEFAULT
    )
    placed_by: Annotated[Literal["trace", "episode"], AnyCase] = Field(
        default="trace",
        description="On a trace, they stand where the whole file's traffic is. With `episode`, they go by the part "
        "that is played.",
    )
    range_m: Limit[Varied[Distance]] = Field(default=None, description=_RANGE)
    uplink: Annotated[DrawnRadioLink, BeforeValidator(_empty_if_none)] = Field(
        default=DrawnRadioLink(), description="The link from the vehicles."
    )
    downlink: Annotated[DrawnRadioLink, BeforeValidator(_empty_if_none)] = Field(
        default=DrawnRadioLink(), description="The link to the vehicles."
    )
    background: OrNone[DrawnBackground] = Field(default=None, description=_BACKGROUND)


class ListedRsu(_Listed):
    """One RSU in a list."""

    id: Id = Field(description="Its name.")
    x_m: Coordinate | None = Field(default=None, description="Its x. It needs either this, or `lon` and `lat`.")
    y_m: Coordinate | None = Field(default=None, description="Its y. By default it is -10, beside the road.")
    lon: Longitude | None = Field(default=None, description="Its longitude, on a trace.")
    lat: Latitude | None = Field(default=None, description="Its latitude, on a trace.")
    cpu_hz: Hertz = Field(default=6e9, description=_CPU)
    bandwidth_hz: Hertz = Field(default=30e6, description="The bandwidth for uploads.")
    downlink_hz: Hertz = Field(default=30e6, description="The bandwidth for downloads.")
    tx_power_w: Watts = Field(default=1.0, description="The transmit power for downloads.")
    range_m: Limit[Distance] = Field(default=None, description=_RANGE)
    uplink: Annotated[ListedRadioLink, BeforeValidator(_empty_if_none)] = Field(
        default=ListedRadioLink(), description="The link from the vehicles."
    )
    downlink: Annotated[ListedRadioLink, BeforeValidator(_empty_if_none)] = Field(
        default=ListedRadioLink(), description="The link to the vehicles."
    )
    background: OrNone[ListedBackground] = Field(default=None, description=_BACKGROUND)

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
    """Request vehicles (RVs), which have tasks to offload."""

    count: Annotated[Count, Field(ge=1, le=MAX_VEHICLES)] = Field(
        default=20,
        description="How many there are. Each starts at a random x, in a random lane. On a trace, so many of its "
        "vehicles are drawn, or by default all.",
    )
    speed_mps: Varied[Speed] = Field(default=(15.0, 30.0), description="Its speed along the road.")
    cpu_hz: Varied[Hertz] = Field(default=(0.5e9, 2e9), description=_CPU)
    tx_power_w: Varied[Watts] = Field(default=(0.1, 0.5), description="The transmit power for uploads.")
    energy_limit_j: Varied[Amount] | None = Field(default=None, description=_ENERGY_LIMIT)


class DrawnServiceVehicles(_Drawn):
    """Service vehicles (SVs), which lend their computers over V2V links."""

    count: Annotated[Count, Field(ge=0, le=MAX_VEHICLES)] = Field(
        default=8,
        description="How many there are. On a trace, so many of its vehicles are drawn, or by default "
        "`mobility.service_share` of them.",
    )
    speed_mps: Varied[Speed] = Field(default=(15.0, 30.0), description="Its speed along the road.")
    cpu_hz: Varied[Hertz] = Field(default=(2e9, 4e9), description=_CPU)
    tx_power_w: Varied[Watts] = Field(default=(0.2, 0.2), description="The transmit power for sending outputs back.")
    energy_budget_j: Varied[Amount] = Field(
        default=(5.0, 15.0), description="What it will spend on computing in each slot."
    )
    background: OrNone[DrawnBackground] = Field(default=None, description=_BACKGROUND)


class ListedVehicle(_Listed):
    id: Id = Field(description="Its name.")
    x_m: Coordinate = Field(description="Its x at the start.")
    y_m: Coordinate = Field(default=0.0, description="Its y at the start.")
    vx_mps: Velocity = Field(default=0.0, description="Its velocity along x.")
    vy_mps: Velocity = Field(default=0.0, description="Its velocity along y.")


class ListedRequestVehicle(ListedVehicle):
    """One RV in a list."""

    cpu_hz: Hertz = Field(default=1.25e9, description=_CPU)
    tx_power_w: Watts = Field(default=0.3, description="The transmit power for uploads.")
    energy_limit_j: Amount | None = Field(default=None, description=_ENERGY_LIMIT)


class ListedServiceVehicle(ListedVehicle):
    """One SV in a list."""

    cpu_hz: Hertz = Field(default=3e9, description=_CPU)
    tx_power_w: Watts = Field(default=0.2, description="The transmit power for sending outputs back.")
    energy_budget_j: Amount = Field(default=10.0, description="What it will spend on computing in each slot.")
    background: OrNone[ListedBackground] = Field(default=None, description=_BACKGROUND)


class TaskKeys(Section):
    """One class of drawn tasks. It inherits the keys of `tasks`, and may override any but `classes`."""

    FILE_KEYS: ClassVar[tuple[str, ...]] = ("format", "sizes", "cycles_per_unit", "bytes_per_unit")

    arrivals: Annotated[Literal[(*ARRIVALS, NO_ARRIVALS)], AnyCase] = Field(  # type: ignore[valid-type]
        default="slotted",
        description="With `slotted`, each RV gets one task in each slot. `periodic` has a random phase for each RV. "
        "It and `poisson` stop after `slots` times `slot_s`. With `none`, no task is drawn.",
    )
    rate_hz: Annotated[float, Field(ge=1e-9, le=10**6)] | None = Field(
        default=None,
        description="The tasks a second for each RV, with `poisson` or `periodic`. By default it is 1 / `slot_s`.",
    )
    probability: Share = Field(
        default=1.0,
        description="With `slotted`, the chance that an RV gets a task in a slot. A lower one leaves out some tasks, "
        "and changes no other.",
    )
    shape: Annotated[Literal[SHAPES], AnyCase] = Field(  # type: ignore[valid-type]
        default="random",
        description="The DAG. In a `chain`, each subtask follows the one before. `pieces` cuts one draw of input, "
        "cycles and output into equal, independent parts. With `execution: parallel`, that is partial "
        "offloading.",
    )
    data: Annotated[Literal["uploaded", "flows"], AnyCase] = Field(
        default="uploaded",
        description="With `uploaded`, each subtask has its own input on the RV, and edges carry nothing. With "
        "`flows`, only subtasks with no predecessor have their own input, and each edge carries its "
        "source's output.",
    )
    pipeline: UserPath | None = Field(
        default=None,
        description="A real model's stages, as a folder from `offramp split`. It replaces the keys for sizes and "
        "shapes.",
    )
    files: Annotated[Several[UserPath], Field(min_length=1)] | None = Field(
        default=None,
        description="Your own DAGs, as files, folders or patterns. They replace `subtasks`, `shape` and "
        "`edge_probability`.",
    )
    format: Annotated[Literal["dot", "wfformat", "dax", "dagbench", "node-link", "graphml"] | None, AnyCase] = Field(
        default=None, description="The format of the `files`. By default it is told from each one."
    )
    sizes: Annotated[Literal["scaled", "as-written"] | None, AnyCase] = Field(
        default=None,
        description="By default the sizes in the `files` are `scaled`, so that the mean subtask matches `input_bytes` "
        "and its cycles. `as-written` turns that off.",
    )
    cycles_per_unit: Annotated[float, Field(gt=0, le=MAX_AMOUNT)] | None = Field(
        default=None,
        description="With `as-written`, the cycles in one unit of a file's work. By default it is 1. For run times, "
        "it is the recorded CPU's speed or else 1e9.",
    )
    bytes_per_unit: Annotated[float, Field(gt=0, le=MAX_AMOUNT)] | None = Field(
        default=None, description="With `as-written`, the bytes in one unit of a file's data. By default it is 1."
    )
    subtasks: VariedCount[Annotated[Count, Field(ge=1, le=MAX_SUBTASKS)]] = Field(
        default=(5, 10), description="How many subtasks a task has. A range includes both ends."
    )
    input_bytes: Varied[Amount] = Field(default=(100e3, 500e3), description="The size of each subtask's input.")
    cycles_per_byte: Varied[Annotated[float, Field(ge=0, le=10**9)]] = Field(
        default=(100.0, 500.0), description="A subtask's cycles are this times all the bytes that it takes in."
    )
    cycles: Varied[Amount] | None = Field(
        default=None, description="Each subtask's cycles, in place of `cycles_per_byte`."
    )
    output_bytes: Varied[Amount] | None = Field(
        default=None,
        description="The size of each subtask's output, drawn apart from its input. By default it is 0, or with "
        "`flows` as `input_bytes`.",
    )
    deadline_s: Varied[Seconds] = Field(default=(0.5, 2.0), description=_DEADLINE)
    on_deadline: OnDeadline = Field(default="finish", description=_ON_DEADLINE)
    priority: Varied[Priority] = Field(default=(0.0, 0.0), description=_PRIORITY)
    edge_probability: Share = Field(
        default=0.3,
        description="With `random`, the chance of an edge from each subtask to each later one. A subtask that got no "
        "successor gets an edge to the last.",
        json_schema_extra=OUR_DEFAULT,
    )
    release_jitter_s: Seconds = Field(
        default=0.05,
        description="With `slotted`, a release follows the slot's start by a uniform draw of up to this.",
        json_schema_extra=OUR_DEFAULT,
    )
    attributes: Attributes[Varied[OwnNumber]] = Field(default=None, description=_ATTRIBUTES)

    @property
    def outputs(self) -> Drawable:
        """The size of a subtask's output. Unless it is given, it is like an input where data flows, and else 0."""
        if self.output_bytes:
            return self.output_bytes
        return self.input_bytes if self.data == "flows" else (0.0, 0.0)


class DrawnTasks(TaskKeys):
    """Tasks that are drawn at random. Each is a directed acyclic graph (DAG) of subtasks."""

    classes: (
        Annotated[dict[Id, Annotated[TaskKeys, BeforeValidator(_empty_if_none)]], Field(max_length=MAX_CLASSES)] | None
    ) = Field(default=None, description="Several streams of tasks by name, in place of the single one.")


class ListedSubtask(Section):
    """One node of a listed task's DAG."""

    id: Id = Field(description="Its name within the task.")
    input_bytes: Amount = Field(description="The size of its own input, on the RV.")
    cycles: Amount = Field(description="The cycles that it takes.")
    output_bytes: Amount = Field(default=0.0, description="The size of its output.")
    after: Annotated[
        Annotated[Several[Id], Tag("<whole>")] | Annotated[dict[Id, Amount], Tag("<sized>")],
        Discriminator(_form_of_edges),
    ] = Field(
        default=[],
        description="Its predecessors. As a list, each edge carries the whole `output_bytes` of its source. As a "
        "mapping, it gives each edge's bytes.",
    )
    place: Id | None = Field(
        default=None,
        description="Where the policy `scripted` runs it: `local`, `mec` (the nearest RSU), `cloud`, or the id of an "
        "RSU or an SV. Other policies ignore it.",
    )
    tx_power_w: Annotated[float, Field(gt=0, le=10**4)] | None = Field(
        default=None, description="For `scripted`, the transmit power of its upload."
    )
    cpu_hz: Annotated[float, Field(gt=0, le=10**18)] | None = Field(
        default=None, description="For `scripted`, the speed at which it runs (DVFS)."
    )
    link_share: Part | None = Field(
        default=None, description="For `scripted`, its upload's share of an RSU's full rate."
    )
    fraction: Part | None = Field(
        default=None, description="For `scripted`, the part of it that goes to the place. The RV computes the rest."
    )
    local_cpu_hz: Annotated[float, Field(gt=0, le=10**18)] | None = Field(
        default=None, description="For `scripted`, the speed at which the RV computes that rest."
    )


class ListedTask(Section):
    """One task in a list."""

    id: Id = Field(description="Its name.")
    vehicle: Id = Field(description="The id of its RV.")
    release_s: Seconds = Field(default=0.0, description="When its RV gets it.")
    deadline_s: Seconds = Field(default=DEFAULT_DEADLINE_S, description=_DEADLINE)
    on_deadline: OnDeadline = Field(default="finish", description=_ON_DEADLINE)
    priority: Priority = Field(default=0.0, description=_PRIORITY)
    class_name: Id | None = Field(default=None, alias="class", description="A name to report it under.")
    attributes: Attributes[OwnNumber] = Field(default=None, description=_ATTRIBUTES)
    subtasks: Annotated[list[ListedSubtask], Field(min_length=1, max_length=MAX_SUBTASKS)] = Field(
        description="The nodes of its DAG."
    )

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
    """A member that goes silent for a while. It hears nothing and is not heard, but it keeps its state."""

    stop: Id = Field(description="`bs`, `cloud`, or the id of an RSU or a vehicle.")
    at_s: Seconds = Field(default=0.0, description="When it goes silent, in each episode.")
    for_s: Seconds | None = Field(
        default=None, description="How long that lasts. By default it lasts to the episode's end."
    )

    @property
    def until_s(self) -> float:
        return math.inf if self.for_s is None else self.at_s + self.for_s


class Link(LinkFormat):
    """The latency of messages on one kind of link, drawn or measured."""

    delay_s: Varied[Lag] = Field(default=(0.0, 0.0), description="The one-way delay, drawn for each message.")
    loss: Share = Field(
        default=0.0,
        description="The chance that a message takes `retry_s` longer. The links are TCP streams, so a lost packet is "
        "sent again.",
    )
    retry_s: Lag = Field(default=0.2, description="The time that a loss adds.")
    trace: Annotated[UserPath | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="A file of measured round trips, in place of `delay_s`, `loss` and `retry_s`."
    )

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
    """How long messages take. Without this section, only a task's data takes time to travel."""

    radio: Annotated[Link, BeforeValidator(_empty_if_none)] = Field(
        default=Link(), description="The links that have a vehicle at either end."
    )
    wired: Annotated[Link, BeforeValidator(_empty_if_none)] = Field(
        default=Link(), description="The links among the RSUs, the cloud and the base station."
    )
    ask_first: bool = Field(
        default=False,
        description="An RV asks its RSU before each decision and waits for the answer, as in the DCOM paper.",
    )


class Scenario(Section):
    """A road, its servers and vehicles, their radio and their tasks."""

    version: Whole = Field(default=SCENARIO_VERSION, description="The format's version. Version 1 is read too.")
    execution: Annotated[Literal["serial", "parallel", "concurrent", "immediate"], AnyCase] = Field(
        default="serial",
        description="With `serial`, an RV runs one subtask at a time. With `parallel`, which the DCOM paper leaves "
        "open, a task's subtasks overlap. With `concurrent`, its tasks overlap too. With `immediate`, it "
        "also decides while its radio is busy.",
    )
    decide_every_s: Annotated[float, Field(ge=0, le=10**6)] = Field(
        default=0.0, description="Above 0, RVs decide only at the multiples of this."
    )
    ranking: Annotated[Literal["upward", "listed"], AnyCase] = Field(
        default="upward", description="Ready subtasks are taken by their upward ranks, or in their listed order."
    )
    delay_weight: Share = Field(
        default=0.5, description="The weight of delay (latency) in a task's cost. Energy weighs 1 minus this."
    )
    miss_penalty: Penalty = Field(default=0.0, description="Added to the cost of a task that passes its deadline.")
    failure_penalty: OrLocal[Penalty] = Field(
        default="local",
        description="Added to the cost of a task that fails. `local` is what the whole task would cost on an idle "
        "core of its RV.",
    )
    on_lost: Annotated[Literal["retry", "fail"], AnyCase] = Field(
        default="retry",
        description="When a result cannot reach its RV, the subtask is computed again, or its task fails.",
    )
    actions: Annotated[Several[ActionKey], BeforeValidator(_empty_list_if_off)] = Field(
        default=[],
        description="What a policy may set besides the place: transmit power, CPU speed (DVFS), a share of the link, "
        "or the fraction that is offloaded.",
    )
    slot_s: Period = Field(
        default=2.0,
        description="The length of a slot. By default, each RV gets one task in each.",
        json_schema_extra=OUR_DEFAULT,
    )
    slots: Annotated[Count, Field(ge=1, le=MAX_SLOTS)] | None = Field(
        default=None,
        description="The slots in an episode. By default there are 10, or those of a whole trace.",
        json_schema_extra=OUR_DEFAULT,
    )
    broadcast_s: Period = Field(
        default=0.1,
        description="How often vehicles and servers report their state, and the base station (BS) broadcasts it.",
        json_schema_extra=OUR_DEFAULT,
    )
    handover_s: Seconds = Field(
        default=0.005, description="The latency of the wire from one RSU to the next.", json_schema_extra=OUR_DEFAULT
    )
    edge_overhead_s: Seconds = Field(
        default=0.0,
        description="A time for each edge of a task's DAG, used only to rank subtasks.",
        json_schema_extra=OUR_DEFAULT,
    )
    capacitance: Annotated[float, Field(ge=0, le=1)] = Field(
        default=1e-27,
        description="The effective switched capacitance κ: a cycle at f Hz takes κf² joules.",
        json_schema_extra=OUR_DEFAULT,
    )
    road: Road = Field(default=Road(), description="The straight road.")
    radio: Radio = Field(default=Radio(), description="Path loss, fading and range.")
    backhaul: Backhaul = Field(default=Backhaul(), description="The wires between RSUs.")
    cloud: Annotated[Cloud | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="A remote server. `{}` adds one with the defaults."
    )
    network: Annotated[Network | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="The latency of messages. `{}` gives links with no delay."
    )
    candidates: Candidates = Field(default=Candidates(), description="Which SVs an RV may choose.")
    mobility: Mobility | None = Field(default=None, description="A trace that moves the vehicles.")
    map: Annotated[MapSource | None, BeforeValidator(none_if_off)] = Field(
        default=None, description="Real roads and buildings."
    )
    faults: Annotated[Several[Fault], Field(max_length=MAX_FAULTS)] = Field(
        default=[], description="Vehicles or servers that go silent on cue."
    )
    rsus: Annotated[
        Drawn[DrawnRsus]
        | Annotated[Listed[ListedRsu], Field(min_length=1, max_length=MAX_RSUS)]
        | Annotated[UserPath, Tag("<file>")],
        Discriminator(_form_of_rsus),
    ] = Field(default=DrawnRsus(), description="The roadside units: drawn, listed, or read from a file of sites.")
    request_vehicles: ByForm[
        Drawn[DrawnRequestVehicles]
        | Annotated[Listed[ListedRequestVehicle], Field(min_length=1, max_length=MAX_VEHICLES)]
    ] = Field(default=DrawnRequestVehicles(), description="The vehicles that have tasks: drawn or listed.")
    service_vehicles: ByForm[
        Drawn[DrawnServiceVehicles] | Annotated[Listed[ListedServiceVehicle], Field(max_length=MAX_VEHICLES)]
    ] = Field(default=DrawnServiceVehicles(), description="The vehicles that lend their computers: drawn or listed.")
    tasks: ByForm[Drawn[DrawnTasks] | Annotated[Listed[ListedTask], Field(min_length=1)]] = Field(
        default=DrawnTasks(), description="The workload: drawn or listed."
    )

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
