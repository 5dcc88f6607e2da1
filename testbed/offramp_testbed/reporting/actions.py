"""What policies chose besides the place, in words and as a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from offramp_testbed.reporting.tables import ByName, Table, TableColumn, make_table, text_column
from offramp_testbed.reporting.words import label

_PREFIXES = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""), (1e-3, "m"))


class Field(NamedTuple):
    """A field of an action: as a heading, in a sentence, what it applies to, and its unit. A share has none."""

    label: str
    in_words: str
    applies_to: str
    unit: str = ""


FIELDS = {
    "tx_power_w": Field("power", "the power of its upload", "uploads", "W"),
    "cpu_hz": Field("speed", "the speed at which it runs", "all subtasks", "Hz"),
    "link_share": Field("link share", "its share of an RSU's uplink", "RSU uploads"),
    "fraction": Field("fraction", "the fraction of it that leaves the RV", "uploads"),
    "local_cpu_hz": Field("rest's speed", "the speed of the rest", "splits", "Hz"),
}
_NOTE = (
    "Each figure is a mean share of the most that there was, where the action applied. In brackets is how often it was "
    "below that most."
)


def amount_in_words(field: str, value: float) -> str:
    """Return a field's value with its unit, such as `120 mW` or `64%`."""
    unit = FIELDS[field].unit
    if not unit:
        if 0.99 < value < 1:  # It must not look like the whole.
            return f"{min(value, 0.999):.1%}"
        return f"{100 * value:.2g}%" if value < 0.1 else f"{value:.0%}"
    size, prefix = next((one for one in _PREFIXES if value >= 0.9995 * one[0]), _PREFIXES[-1])
    return f"{value / size:.3g} {prefix}{unit}"


def settings_in_words(row: Mapping[str, Any]) -> str:
    """Return the power, the link's share and the speed that a subtask's row has, such as `120 mW, 800 MHz`."""
    forms = {"tx_power_w": "{}", "link_share": "{} of link", "cpu_hz": "{}"}
    return ", ".join(form.format(amount_in_words(field, row[field])) for field, form in forms.items() if row.get(field))


def rest_in_words(row: Mapping[str, Any]) -> str:
    """Return the speed of a split's rest, if that was set."""
    return amount_in_words("local_cpu_hz", row["local_cpu_hz"]) if row.get("local_cpu_hz") else ""


def choice_in_words(row: Mapping[str, Any]) -> str:
    """Return all that a subtask's action set, such as `64% away, 120 mW, rest at 800 MHz`."""
    parts = [settings_in_words(row)]
    if row.get("fraction"):
        parts.insert(0, f"{amount_in_words('fraction', row['fraction'])} away")
    if row.get("local_cpu_hz"):
        parts.append(f"rest at {rest_in_words(row)}")
    return ", ".join(filter(None, parts))


def action_tables(rows: ByName) -> list[Table]:
    """Return the table of how each policy used the actions, if the scenario has any."""
    rows = {name: own for name, own in rows.items() if own["actions"]}
    if not rows:
        return []
    fields = next(iter(rows.values()))["actions"]
    columns = (
        TableColumn(FIELDS[field].label, [_cell(own["actions"][field]) for own in rows.values()]) for field in fields
    )
    return [make_table("How the actions were used", text_column("actions", map(label, rows)), *columns, note=_NOTE)]


def _cell(use: Mapping[str, Any]) -> str:
    return f"{use['mean_share']:.0%} ({use['lowered_rate']:.0%})" if use["subtasks"] else ""
