"""Folders of a serving vehicle's records, of a made-up system whose true times are known."""

import numpy as np

from offramp.serving.record_files import RecordWriter
from offramp.serving.records import ANSWERED, FULL, LOCAL, RequestRecord, StageRecord

START_UNIX_S = 1.8e9
WHOLE = [{"id": "whole", "inputs": ["picture"], "outputs": ["scores"]}]
ABOUT = {"id": "car", "policy": "greedy", "cores": 1, "rescue": False, "delay_weight": 1.0}
ABOUT |= {"compute_w": None, "radio_w": None, "models": {"net": {"fingerprint": "f", "stages": WHOLE}}}


def request(at_s=0.0, place=LOCAL, delay_s=0.05, **changes):
    stages = [StageRecord("whole", place, delay_s, 0.0, delay_s, 1, 20_000, 4000)]
    fields = {"model": "net", "outcome": ANSWERED, "deadline_s": 0.3, "input_bytes": 20_000, "output_bytes": 4000}
    fields |= {"answered_by": FULL, "rescued": False, "policy": "greedy", "tried": place, "stream": None}
    fields |= {"priority": 0, "lon": None, "lat": None, "stages": stages}
    return RequestRecord(START_UNIX_S + at_s, delay_s=delay_s, **(fields | changes))


def offloaded(count=600, *, rate_bps=8e6, round_trip_s=0.001, local_s=0.06, server="north", seed=0, **changes):
    """Return 10 requests a second, of 10 to 40 kB. A server runs each in about 20 ms, and 3 ms more go on overhead."""
    random = np.random.default_rng(seed)
    records = []
    for number in range(count):
        size = int(random.uniform(10_000, 40_000))
        run_s = 0.02 * random.lognormal(0, 0.2)
        took_s = 8 * size / rate_bps + round_trip_s + run_s + 8 * 4000 / 50e6 + random.uniform(0.001, 0.004)
        link = {"uplink_bps": rate_bps * random.uniform(0.95, 1.05), "downlink_bps": 50e6, "round_trip_s": round_trip_s}
        stage = StageRecord("whole", server, took_s, 0.0, run_s, 2, size, 4000, None, local_s, size, 4000, **link)
        records.append(request(number / 10, server, took_s + 0.0005, input_bytes=size, stages=[stage], **changes))
    return records


def write(folder, records, keep_mb=100, **about):
    with RecordWriter(folder, keep_mb, ABOUT | about) as writer:
        for record in records:
            writer.add(record)
    return folder
