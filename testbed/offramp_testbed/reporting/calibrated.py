"""A calibrated scenario as YAML with comments."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from offramp.text import printable
from offramp_testbed.analysis.serving.calibration import Calibration, Commented
from offramp_testbed.reporting.words import counted

_WIDTH = 110
_WHAT_IF = "To ask what if: --set request_vehicles.count=10, --set rsus.count=2, --set rsus.uplink.rate_bps=5e6"


class _Dumper(yaml.SafeDumper):
    """Writes large numbers as people do, such as 2.5e+9."""

    def represent_short_float(self, value: float) -> yaml.Node:
        digits, _, power = f"{value:g}".partition("e")
        digits += "" if "." in digits else ".0"  # YAML 1.1 has no float without a point.
        return self.represent_scalar("tag:yaml.org,2002:float", f"{digits}e{int(power):+}" if power else digits)


_Dumper.add_representer(float, _Dumper.represent_short_float)


def scenario_text(calibration: Calibration) -> str:
    origin = f"Made by `offramp calibrate`, from {counted(calibration.requests, 'real request')}."
    heading = (line for sentence in (origin, *calibration.notes, _WHAT_IF) for line in _comment(sentence, ""))
    return "\n".join([*heading, "", *_lines(calibration.keys, "")]) + "\n"


def _comment(text: str, indent: str) -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _lines(section: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, Commented):
            yield from _comment(value.comment, indent)
            value = value.value
        if isinstance(value, dict) and not isinstance(value.get("one_of"), list):
            yield f"{indent}{_flow(key)}:"
            yield from _lines(value, f"{indent}  ")
        elif isinstance(value, dict):
            yield from textwrap.wrap(f"{indent}{key}: {_flow(value)}", _WIDTH, subsequent_indent=f"{indent}    ")
        else:
            yield f"{indent}{key}: {_flow(value)}"


def _flow(value: Any) -> str:
    """Return a value on one line. Text is quoted where it must be."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    in_list = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, default_style=style, width=10**9)
    return in_list.strip()[1:-1]
