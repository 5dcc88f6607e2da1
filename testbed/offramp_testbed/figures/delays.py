"""The distribution of delay, as the share of tasks that take longer than each time."""

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from offramp_testbed.figures.groups import by_class, labels_of
from offramp_testbed.figures.layout import add_legend, as_percent, column, wrapped
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.saving import Figure
from offramp_testbed.figures.style import styled, use_log_scale
from offramp_testbed.reporting.failures import failure_rate
from offramp_testbed.reporting.tables import ByName
from offramp_testbed.reporting.view import WHOLE, View
from offramp_testbed.reporting.words import capitalized

_WIDEST_LINEAR_RATIO = 10
_WIDEST_FINELY_TICKED = 1000
_FARTHEST_DEADLINE = 10  # Times the longest delay. One beyond that would flatten the curves.
_MARKED_EVERY = 4
_TITLE_CHARACTERS = 46


@styled
def delays_figure(policies: ByName, view: View = WHOLE) -> Figure:
    """Draw the delays. Classes have their own deadlines, so with several, each has a panel and all tasks have none."""
    styles = line_styles(policies)
    policies = view.among(policies)
    groups = list(by_class(policies).items())
    groups = groups[1:] or groups
    labels = labels_of(policies, view)
    for name, own in policies.items():
        if own["failed"]:  # A curve drops at the deadline by those tasks, which must not pass for being in time.
            labels[name] += f", {failure_rate(own):.1%} failed"
    figure, panels = column([1.9 if len(groups) == 1 else 1.6] * len(groups), 0.4)
    keys: dict[str, Artist] = {}
    for axes, (title, group) in zip(panels, groups, strict=True):
        for at, (name, own) in enumerate(group.items()):
            # The curve ends at the last task: a smaller share than that says nothing.
            beyond = {1 - float(share): delay_s for share, delay_s in own["delay_quantiles_s"].items()}
            beyond = {share: delay_s for share, delay_s in beyond.items() if share * own["ended"] > 1 - 1e-9}
            marked = (at % min(_MARKED_EVERY, len(beyond)), _MARKED_EVERY)
            [keys[name]] = axes.plot(
                list(beyond.values()), list(beyond), label=labels[name], markevery=marked, **styles[name]
            )
        deadline = _mark_deadlines(axes, group)
        _scale(axes, group)
        heading = ": ".join(filter(None, [title[:50], deadline]))
        axes.set_title(wrapped(capitalized(heading), _TITLE_CHARACTERS), loc="left")
    panels[-1].set_xlabel("Task delay (s)")
    add_legend(figure, list(keys.values()))
    return figure


def _mark_deadlines(axes: Axes, group: ByName) -> str:
    """Mark the tasks' deadlines, and return them in words."""
    ends_s = [end_s for own in group.values() for end_s in own["deadline_range_s"] if end_s is not None]
    if not ends_s:
        return ""
    shortest_s = min(ends_s)
    longest_s = max(ends_s)
    if shortest_s > _FARTHEST_DEADLINE * axes.dataLim.x1:
        return f"no deadline under {shortest_s:,.7g} s"
    for deadline_s in {shortest_s, longest_s}:
        axes.axvline(deadline_s, color="#555555", linewidth=0.8, gid="deadline")
    if longest_s == shortest_s:
        return f"deadline {shortest_s:.3g} s (upright line)"
    axes.axvspan(shortest_s, longest_s, color="#ececec", zorder=0)
    return f"deadlines {shortest_s:.2g} to {longest_s:.2g} s (shaded)"


def _scale(axes: Axes, group: ByName) -> None:
    least_s = min(own["delay_quantiles_s"]["0.5"] for own in group.values())
    if 0 < _WIDEST_LINEAR_RATIO * least_s < axes.dataLim.x1:
        use_log_scale(axes, "x")
        axes.set_xlim(left=max(axes.get_xlim()[0], least_s / 10))
        if axes.dataLim.x1 < _WIDEST_FINELY_TICKED * axes.get_xlim()[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    else:
        axes.set_xlim(0, 1.05 * axes.dataLim.x1 or 1)
    axes.set(yscale="log", ylabel="Tasks that take longer")
    axes.set_ylim(min(axes.get_ylim()[0], 0.09), 1.2)
    axes.yaxis.set(major_locator=LogLocator(), major_formatter=as_percent(), minor_formatter=NullFormatter())
    axes.grid(alpha=0.25)
