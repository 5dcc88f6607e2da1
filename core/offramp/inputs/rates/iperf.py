"""The output of `iperf3 --json`, or of `--json-stream`."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.inputs.opening import check_limit, opened_text
from offramp.inputs.rates.source import Steps

MAX_CHARACTERS = 200_000_000

_STREAM = re.compile(r'\s*\{\s*"event"\s*:\s*"(?:start|interval|error)"')
_WHOLE = re.compile(r'\s*\{.*?"(?:connected"\s*:\s*\[|intervals"\s*:\s*\[|sum_sent"\s*:)', re.DOTALL)


def is_iperf(head: str) -> bool:
    """Return whether a file that begins so is iperf3's."""
    return bool(_STREAM.match(head) or _WHOLE.match(head[:2000]))


def read_iperf(path: Path, direction: str) -> Steps:
    """Return the rate of each interval, over all its streams. Of a test both ways, it is that of the direction."""
    with opened_text(path) as file:
        text = file.read(MAX_CHARACTERS + 1)
    check_limit(len(text), MAX_CHARACTERS, "characters of iperf3's output")
    try:
        report = _from_events(text) if _STREAM.match(text) else json.loads(text)
        return _steps_of(report, direction)
    except json.JSONDecodeError as error:
        raise InputError(f"it is not the whole output of one iperf3 test ({error.msg})") from None
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError, RecursionError):
        raise InputError("it is not as iperf3 writes it: each interval has a `sum` with seconds and bytes") from None


def _from_events(text: str) -> dict[str, Any]:
    """Return the lines of `--json-stream` as `--json` would have them."""
    events = [json.loads(line) for line in text.splitlines() if line.strip()]
    intervals = [event["data"] for event in events if event["event"] == "interval"]
    return {event["event"]: event["data"] for event in events} | {"intervals": intervals}


def _steps_of(report: dict[str, Any], direction: str) -> Steps:
    intervals = report.get("intervals")
    if not intervals:
        cause = f"; it says {report['error']!r:.200}" if "error" in report else ""
        raise InputError(f"this output of iperf3 has no intervals{cause}")
    is_both_ways = "sum_bidir_reverse" in intervals[0]
    key = "sum_bidir_reverse" if is_both_ways and direction == "downlink" else "sum"
    sums = [interval[key] for interval in intervals]
    test = report.get("start", {}).get("test_start", {})
    if test.get("protocol") == "UDP" and sums[0].get("sender", "jitter_ms" not in sums[0]):
        raise InputError(
            "it is what a UDP test sent, whatever the link carried; give the output of the side that received"
        )

    counted = [one for one in sums if not one.get("omitted") and one["seconds"] != 0]
    lengths_s = np.array([one["seconds"] for one in counted], np.float64)
    sizes_bytes = np.array([one["bytes"] for one in counted], np.float64)
    if not (lengths_s > 0).all():
        raise InputError("an interval's `seconds` is not above 0")
    assumed = []
    if len(counted) < len(sums):
        assumed.append(f"Omitted and empty intervals are left out: {len(sums) - len(counted)}.")
    if is_both_ways:
        assumed.append(f"It tested both ways, and this is the {direction}, with the client as the vehicle.")
    return Steps(lengths_s, 8 * sizes_bytes / lengths_s, {"format": "iperf3", "samples": len(counted)}, assumed)
