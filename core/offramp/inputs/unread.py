"""Formats that users may well try and that are not read, so that the error can call them by their names."""

import re
from pathlib import Path

from offramp.errors import InputError

FORMATS_READ = (
    "traces are SUMO floating-car data, ns-2 movements or CSV, and task graphs are DOT, WfFormat, DAX, DAGBench, "
    "node-link JSON or GraphML"
)
LOGS_READ = "a log of round trips is the output of Linux's `ping -D`, or a table with a time and a delay"
RATES_READ = "rates are a Mahimahi trace, the output of `iperf3 --json`, or a table with a time and a rate"

_SEARCHED_CHARACTERS = 10_000
_STAMP = r"(?:\[[^\]\n]{1,40}\] )?"
_BINARY = {
    b"PK\x03\x04": "a zip or Excel file",
    b"\xd0\xcf\x11\xe0": "an Excel file",
    b"PAR1": "a Parquet file",
    b"ARROW1": "an Arrow file",
    b"\x89HDF": "an HDF5 file",
    b"\x93NUMPY": "a NumPy file",
    b"MATLAB 5": "a MATLAB file",
    b"SQLite format": "an SQLite database",
    b"%PDF": "a PDF file",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"BZh9": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"7z\xbc\xaf": "a 7-Zip archive",
    b"\xd4\xc3\xb2\xa1": "a packet capture",
    b"\x4d\x3c\xb2\xa1": "a packet capture",
    b"\xa1\xb2\xc3\xd4": "a packet capture",
    b"\x0a\x0d\x0d\x0a": "a packet capture",
    b"#ROSBAG": "a ROS bag",
}
_SUFFIXES = {
    **{suffix: suffix.upper() for suffix in ("stg", "tgff", "gml", "nmea", "cwl", "wdl")},
    **{"net": "Pajek", "mmd": "Mermaid", "movements": "BonnMotion's own format", "edgelist": "an edge list"},
}
# Each pattern is the start of a line that only that program writes.
_LOGS = {
    "fping": _STAMP + r"\S+ +: (?:\[\d+\], |xmt/rcv/%loss|(?:(?:\d+\.\d+|-) +)+(?:\d+\.\d+|-) *$)|\S+ is alive\b",
    "Windows' ping": r"[^\n=]{1,300}=\d+ [^\n=<]{1,30}[=<]\d+ ?\w+ TTL=\d+ *$|Reply from \S+ time[=<]\d+ms",
    "mtr": r'HOST: .*Loss%|Mtr_Version,|\s{0,40}\{\s*"report":\s*\{\s*"mtr"',
    "traceroute": r"traceroute6? to \S+ \(|Tracing route to ",
    "hping": r"HPING \S+ \(|len=\d+ ip=",
    "nping": r"(?:SENT|RCVD) \([\d.]+s\) ",
    "irtt": r'seq=\d+ rtt=\S+ rd=|\s{0,40}\{\s*"version":\s*\{\s*"irtt"',
    "netperf": r"MIGRATED \w+ .*TEST from ",
}
_IPERF_TEXT = (
    r"Connecting to host \S+, port \d|(?:Server listening|Client connecting) (?:on|to) |\[ *ID\] +Interval"
    r"|\[ *\d+\] +[\d.]+- *[\d.]+ +sec "
)
# Stricter than the test by which `rates` takes such a file, since a task graph may have a key such as `intervals`.
_IPERF_JSON = r'\s{0,40}\{\s*(?:"start":\s*\{\s*"connected"|"event":\s*"(?:start|interval)",\s*"data")'
_OTHERS = {
    "GeoJSON": r'\A\s*\{(?s:.*)"type"\s*:\s*"Feature(?:Collection)?"',
    "NMEA": r"\$G[A-Z](?:GGA|RMC|GLL),",
}


def refuse_binary(start: bytes) -> None:
    """Raise an error if a file's first bytes are those of a known format that is not text."""
    for magic, what in _BINARY.items():
        if start.startswith(magic):
            raise InputError(f"it is {what}, a format that is not read; unpack it, or save it as CSV")


def refuse_by_content(head: str) -> None:
    """Raise an error if a file's first text is that of a known format that is not read."""

    def has_line(pattern: str) -> bool:
        return bool(re.search(f"^(?:{pattern})", head[:_SEARCHED_CHARACTERS], re.MULTILINE))

    if has_line(_IPERF_TEXT):
        raise InputError(f"it is the output of iperf as text, a format that is not read; {RATES_READ}")
    if has_line(_IPERF_JSON):
        raise InputError("it is the output of iperf3, which is not read here; its rates are for `rsus.uplink.trace`")
    for program, pattern in _LOGS.items():
        if has_line(pattern):
            raise InputError(f"it is the output of {program}, a format that is not read; {LOGS_READ}")
    for name, pattern in _OTHERS.items():
        if has_line(pattern):
            raise InputError(f"{name} is not read; {FORMATS_READ}")


def refuse_by_name(path: Path) -> None:
    """Raise an error if the suffix is that of a format that is not read. It is for when the content tells nothing."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix[1:]
    if name := _SUFFIXES.get(suffix):
        raise InputError(f"{name} is not read; {FORMATS_READ}")
