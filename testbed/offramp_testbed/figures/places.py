"""Where things are, as pictures: tracks, a straight road or a map, with the RSUs and what they cover."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Circle, Patch
from matplotlib.transforms import Bbox

from offramp.inputs.geography import Floats
from offramp.inputs.maps import CityMap
from offramp.inputs.trace import Trace
from offramp.model.kinds import KINDS, MEC
from offramp.scenario import Scenario
from offramp.scenario.rsus import ranges_m, rsu_ids, rsu_positions_m
from offramp_testbed.analysis.coverage import Reach
from offramp_testbed.analysis.inspection import Inspection
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled
from offramp_testbed.reporting.words import counted

_MOST_POINTS = 400_000
_MOST_SITE_LABELS = 80
_FEW_DISCS = 12
_MOST_STRETCH = 8
_BUILDING_COLOUR = "#d9d2c5"
_ROAD_COLOUR = "#8c939c"
_LABEL_OFFSETS = (((7, -3), "left"), ((-7, -3), "right"), ((0, 8), "center"), ((0, -14), "center"))


@styled
def draw_tracks(trace: Trace, scenario: Scenario, title: str, path: Path, vehicle: str | None) -> None:
    """Save a picture of the vehicles' tracks and the RSUs. The track of `vehicle` stands out."""
    points = np.column_stack([trace.samples["x_m"], trace.samples["y_m"]])
    starts = np.flatnonzero(np.append(True, ~trace.driven_steps)[: len(points)])
    owners = np.searchsorted(trace.first_samples, starts, "right") - 1
    tracks = [track[:: 1 + len(points) // _MOST_POINTS] for track in np.split(points, starts)[1:]]
    sites = rsu_positions_m(scenario, trace)
    width_m, height_m = np.ptp(np.vstack([points, sites]), axis=0) + 1
    to_scale = 1 / _MOST_STRETCH < height_m / width_m < _MOST_STRETCH
    figure = Figure(figsize=(9, float(np.clip(9 * height_m / width_m, 3.2, 8))), layout="constrained")
    axes = figure.subplots()
    if tracks:
        colours = colormaps["tab20"](owners % 20)
        axes.add_collection(LineCollection(tracks, colors=colours, linewidths=1, alpha=0.7))
        axes.scatter(points[starts, 0], points[starts, 1], s=8, c=colours, label="where a vehicle appears")
    if vehicle:
        own = [track for track, owner in zip(tracks, owners, strict=True) if trace.ids[owner] == vehicle]
        axes.add_collection(LineCollection(own, colors="k", linewidths=2, label=f"vehicle {vehicle}"))
    _draw_rsus(axes, scenario, sites)
    axes.set(xlabel="x (m)", ylabel="y (m)" if to_scale else "y (m), not to the scale of x")
    if to_scale:
        axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(f"{title}: {len(trace.ids):,} vehicles" if tracks else f"{title}: {len(sites):,} sites", loc="left")
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    _name_rsus(axes, scenario, sites)
    figure.savefig(path)


@styled
def draw_road(scenario: Scenario, title: str, path: Path) -> None:
    """Save a picture of the straight road, and of what its RSUs cover."""
    sites = rsu_positions_m(scenario, None)
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.subplots()
    rvs = scenario.request_vehicles
    if isinstance(rvs, list):
        axes.scatter([rv.x_m for rv in rvs], [rv.y_m for rv in rvs], s=8, color="#555555", label="where an RV starts")
    else:
        axes.hlines(scenario.road.lanes_y_m, 0, scenario.road.length_m, color="#555555", linewidth=1, label="lane")
    _draw_rsus(axes, scenario, sites)
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(f"{title}: {counted(len(sites), 'RSU')}", loc="left")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    _name_rsus(axes, scenario, sites)
    figure.savefig(path)


@styled
def draw_map(found: Inspection, title: str, path: Path, vehicle: str | None) -> None:
    """Save a picture of a map. If any RSUs are given, or a trace, it shows them and where they reach."""
    assert found.city_map
    has_rsus = "sites" in found.facts or found.trace is not None
    shown_m = [found.city_map.points_m]
    if has_rsus:  # A map may reach far beyond the traffic.
        shown_m = [found.sites_m, found.reach.points_m if found.reach else shown_m[0]]
    low_m = np.vstack(shown_m).min(axis=0) - 50
    high_m = np.vstack(shown_m).max(axis=0) + 50
    width_m, height_m = high_m - low_m
    figure = Figure(figsize=(9, float(np.clip(9 * height_m / width_m, 3.2, 9))), layout="constrained")
    axes = figure.subplots()
    keys = _draw_city(axes, found.city_map)
    if has_rsus and found.reach:
        _draw_reach(axes, found.reach, "traffic" if found.trace or found.resolved else "road")
    if vehicle:
        _, xs_m, ys_m = np.transpose(found.facts["track"])
        axes.plot(xs_m, ys_m, color="k", linewidth=1.5, label=f"vehicle {vehicle}")
    if has_rsus:
        _draw_rsus(axes, found.scenario, found.sites_m)
    axes.set(xlabel="x (m)", ylabel="y (m)", xlim=(low_m[0], high_m[0]), ylim=(low_m[1], high_m[1]), aspect="equal")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.set_title(f"{title}: {counted(len(found.sites_m), 'RSU')}" if has_rsus else title, loc="left")
    handles, _ = axes.get_legend_handles_labels()
    figure.legend(handles=[*keys, *handles], loc="outside lower center", ncols=4, frameon=False)
    if has_rsus:
        _name_rsus(axes, found.scenario, found.sites_m)
    figure.savefig(path)


def _draw_city(axes: Axes, city_map: CityMap) -> list[Patch]:
    """Draw the buildings and roads, and return what the legend needs for the buildings."""
    if city_map.roads:
        pieces_m = list(city_map.roads.pieces_m.reshape(-1, 2, 2))
        axes.add_collection(LineCollection(pieces_m, colors=_ROAD_COLOUR, linewidths=0.5, label="road"))
    if not city_map.buildings:
        return []
    outlines = city_map.buildings.outlines()
    axes.add_collection(PolyCollection(outlines, facecolors=_BUILDING_COLOUR, edgecolors="#b5ab99", linewidths=0.2))
    return [Patch(color=_BUILDING_COLOUR, label="building")]


def _draw_reach(axes: Axes, reach: Reach, what: str) -> None:
    kinds = (
        (
            "in range and in sight" if reach.is_hidden.any() else "in range",
            reach.is_covered & ~reach.is_hidden,
            "#009e73",
        ),
        ("in range, behind a building", reach.is_hidden, "#e69f00"),
        ("out of range", ~reach.is_covered, "#b2182b"),
    )
    for words, chosen, colour in kinds:
        if chosen.any():
            label = f"{what} {words}, {chosen.mean():.0%}"
            xs_m, ys_m = reach.points_m[chosen].T
            axes.scatter(xs_m, ys_m, s=6, color=colour, linewidths=0, zorder=2.5, label=label)


def _draw_rsus(axes: Axes, scenario: Scenario, sites_m: Floats) -> None:
    """Draw the RSUs, and a disc for each that has a range."""
    colour = KINDS[MEC].colour
    xs_m, ys_m = sites_m.T
    axes.scatter(xs_m, ys_m, marker="^", s=90, color=colour, edgecolors="white", linewidths=0.5, zorder=3, label="RSU")
    opacity = max(min(_FEW_DISCS / len(sites_m), 1.0), 0.2)  # Many discs would hide what is under them.
    fill = colour, 0.1 * opacity
    rim = colour, 0.5 * opacity
    drawn = getattr(scenario.rsus, "range_m", None)
    is_fixed = drawn is None or (isinstance(drawn, tuple) and drawn[0] == drawn[1])
    label: str | None = "an RSU's range" if is_fixed else "an RSU's mean range"
    for site, range_m in zip(sites_m.tolist(), ranges_m(scenario), strict=True):
        if range_m is not None:
            axes.add_patch(Circle(site, range_m, facecolor=fill, edgecolor=rim, label=label))
            label = None
    axes.autoscale_view()


def _name_rsus(axes: Axes, scenario: Scenario, sites_m: Floats) -> None:
    """Write each RSU's id beside it, where that hides no other id and no RSU. This needs the finished layout."""
    figure = axes.get_figure(root=True)
    assert figure
    figure.draw_without_rendering()
    half = 5 * figure.dpi / 72
    taken = [Bbox([(x - half, y - half), (x + half, y + half)]) for x, y in axes.transData.transform(sites_m)]
    plate = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
    named = list(zip(rsu_ids(scenario), sites_m.tolist(), strict=True))
    for name, site in named[:: 1 + len(named) // _MOST_SITE_LABELS]:
        for offset, side in _LABEL_OFFSETS:
            label = axes.annotate(name, site, offset, textcoords="offset points", ha=side, bbox=plate, zorder=4)
            label.set_in_layout(False)
            box = label.get_window_extent()
            if not box.count_overlaps(taken):
                taken.append(box)
                break
            label.remove()
