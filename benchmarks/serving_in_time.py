"""How many of a camera's frames are late on a measured link, beside always-local and always-remote. It needs root.

    python benchmarks/serving_in_time.py resnet-jpeg mobilenet-jpeg pictures/ TRACE [TRACE ...]
    python benchmarks/serving_in_time.py resnet-jpeg mobilenet-jpeg pictures/ --overload

The models are pipelines that take a picture. A trace is Mahimahi's, a drive of Dortmund's DDS (.txt) or a table with
`upload` in Mbit/s (.csv). The rows of the last two are spread evenly over --seconds. All set-ups drop what is
stale. A frame is late unless the camera has its answer by the deadline.

The vehicle has one core, and a CPU quota at which a frame takes --local-s. The kernel enforces that by freezing the
whole process for tens of milliseconds at a time. With --heavier there is no quota: the vehicle runs that model, such as
the same network on a larger picture, and the server has the lighter one behind `--backend`.
"""

import argparse
import csv
import json
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from offramp.serving.loading import load_model
from serving_lab import SERVERS, Lab

DEADLINE_S = 0.3
STEP_S = 0.1
PACKET_BITS = 1500 * 8
SET_UPS = ("always local", "always remote", "offramp", "with a fallback")


def rates_of(trace, seconds):
    """Return pairs of a time and bits a second."""
    lines = trace.read_text().splitlines()
    if trace.suffix == ".csv":
        rates_bps = [1e6 * float(row["upload"] or 0) for row in csv.DictReader(lines)]
    elif trace.suffix == ".txt":
        rates_bps = [1e6 * float(row[20]) for row in csv.reader(lines)]
    else:
        packets = Counter(int(line) // round(1000 * STEP_S) for line in lines)
        return [(step * STEP_S, packets[step] * PACKET_BITS / STEP_S) for step in range(max(packets) + 1)]
    return [(at * seconds / len(rates_bps), rate_bps) for at, rate_bps in enumerate(rates_bps)]


def frame_cpu_s(path):
    model = load_model("camera", path)
    began_s = time.process_time()
    for _ in range(20):
        tensors = dict(model.sample)
        for stage in model.spec.stages:
            tensors |= model.run(stage.id, tensors, None)
    return (time.process_time() - began_s) / 20


def start_server(lab, options, name):
    model = f"--model=camera={options.model}"
    if options.heavier:
        model = f"--backend={lab.vehicle(model, '--cores=1', host=SERVERS).address}"
    return lab.rsu(model, f"--id={name}", "--cores=1")


def start_vehicle(lab, options, *more):
    vehicle = lab.vehicle(f"--model=camera={options.heavier or options.model}", "--cores=1", *more)
    if not options.heavier:
        lab.slow_down(vehicle, options.share)
    return vehicle


def play(options, set_up, trace):
    """Return the camera's rows, and the seconds of the full model's runs on the vehicle."""
    with tempfile.TemporaryDirectory() as folder, Lab(round_trip_s=options.round_trip_s) as lab:
        more = [f"--policy={options.policy}", f"--out={folder}"]
        if set_up != "always local":
            more.append(f"--rsu={start_server(lab, options, 'rsu').address}")
        if set_up == "with a fallback":
            more.append(f"--fallback=camera={options.fallback}")
        is_remote = set_up == "always remote"
        vehicle = lab.vehicle("--remote-only=camera", *more) if is_remote else start_vehicle(lab, options, *more)
        rates = rates_of(trace, options.seconds) if trace else ()
        rows = lab.camera(vehicle, "camera", options.pictures, options.seconds, 10, DEADLINE_S, rates, warm_up_s=6)()
        lines = [line for path in Path(folder).glob("*.jsonl") for line in path.read_text().splitlines()[1:-1]]
    stages = [stage for one in map(json.loads, lines) if one["answered_by"] == "full" for stage in one["stages"]]
    return rows, [stage["run_s"] for stage in stages if stage["place"] == "local"]


def in_words(rows):
    in_time = [row for row in rows if "model" in row and row["took_s"] <= DEADLINE_S]
    full = [row for row in in_time if row["model"] == "full"]
    local = sum(row["places"] == "local" for row in full)
    late = len(rows) - len(in_time)
    median_ms = 1000 * statistics.median([row["took_s"] for row in in_time] or [0])
    return (
        f"{late} of {len(rows)} late ({late / len(rows):.1%}); {len(full)} by the full model, {local} of them locally; "
        f"p50 {median_ms:.0f} ms"
    )


def overload(options):
    """Print how soon the work leaves a server that another vehicle floods, in several turns."""
    with Lab(round_trip_s=options.round_trip_s) as lab:
        servers = {name: start_server(lab, options, name) for name in "ab"}
        vehicle = start_vehicle(lab, options, *(f"--rsu={server.address}" for server in servers.values()))
        for name, server in servers.items():
            other = lab.vehicle("--remote-only=camera", f"--rsu={server.address}", host=SERVERS)
            for _ in range(2):
                own = lab.camera(vehicle, "camera", options.pictures, 8, 10, DEADLINE_S)
                time.sleep(6)
                flood = lab.camera(other, "camera", options.pictures, 6, 2 / options.cpu_s, DEADLINE_S, warm_up_s=0)
                rows = own()
                began_s = flood()[0]["sent_monotonic_s"]
                before = [row.get("places") for row in rows if row["sent_monotonic_s"] < began_s]
                there_s = [row["sent_monotonic_s"] - began_s for row in rows if row.get("places") == name]
                print(
                    f"{name} had {before.count(name)} of {len(before)} frames, and its last "
                    f"{max([0, *there_s]):.2f} s after the flood began; {in_words(rows)}",
                    flush=True,
                )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("model", "fallback", "pictures"):
        parser.add_argument(name, type=Path)
    parser.add_argument("traces", type=Path, nargs="*")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--local-s", type=float, default=0.15)
    parser.add_argument("--heavier", type=Path)
    parser.add_argument("--round-trip-s", type=float, default=0.04)
    parser.add_argument("--policy", default="greedy")
    parser.add_argument("--only", choices=SET_UPS, action="append")
    parser.add_argument("--at-once", type=int, default=1, help="how many set-ups run side by side")
    parser.add_argument("--overload", action="store_true")
    parser.add_argument("--out", type=Path, help="a JSON file for every frame's row")
    options = parser.parse_args()
    options.cpu_s = frame_cpu_s(options.model)
    options.share = options.cpu_s / options.local_s
    slow = f"takes {frame_cpu_s(options.heavier) * 1000:.0f} ms" if options.heavier else f"gets {options.share:.0%}"
    print(f"A frame takes {options.cpu_s * 1000:.0f} ms of a core, and the vehicle {slow}.", flush=True)
    if options.overload:
        overload(options)
        return
    runs = [(SET_UPS[0], None), *((set_up, trace) for trace in options.traces for set_up in SET_UPS[1:])]
    runs = [run for run in runs if run[0] in (options.only or SET_UPS)]
    results = {}
    with ProcessPoolExecutor(options.at_once) as pool:
        futures = [pool.submit(play, options, *run) for run in runs]
        for (set_up, trace), future in zip(runs, futures, strict=True):
            name = f"{trace.name if trace else 'any link'}, {set_up}"
            results[name], local_s = future.result()
            on_vehicle = f"; a frame took {1000 * statistics.median(local_s):.0f} ms on the vehicle" if local_s else ""
            print(f"{name}: {in_words(results[name])}{on_vehicle}", flush=True)
    if options.out:
        options.out.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
