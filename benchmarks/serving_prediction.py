"""How well a calibrated scenario predicts real serving in set-ups that were not measured. It needs root on Linux.

    python benchmarks/serving_prediction.py resnet-jpeg pictures/ [--seconds 40] [--out DIR]

The model is a pipeline that takes a picture. One vehicle offloads every frame to one server, over a steady link, and
`offramp calibrate` makes a scenario of its records. That predicts the other set-ups before they are run. Each process
has one worker, and there are no rescues or streams. In both columns, a frame with no answer counts at its deadline.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import offramp
from namespaces import OFFRAMP
from offramp.scenario import load_scenario
from offramp.scenario.values import mean_of
from offramp.serving.recorded import Recording
from serving_lab import Lab

WARM_UP_S = 3
EPISODES = 40
# Cameras' clocks drift, so that their frames meet in every order. The simulator draws a new order for each episode.
DRIFTS = (1.0, 0.987, 1.021)


class SetUp(NamedTuple):
    name: str
    policy: str = "mec"
    vehicles: int = 1
    link_share: float = 1.0


MEASURED = SetUp("as calibrated")
SET_UPS = (
    MEASURED,
    SetUp("a link at a quarter of the rate", link_share=0.25),
    SetUp("three vehicles on that link", vehicles=3),
    SetUp("`greedy` in place of `mec`", policy="greedy"),
)


class Figures(NamedTuple):
    p50_s: float
    p95_s: float
    in_time: float
    local: float


def serve(options, set_up, folder):
    """Run a set-up for real. Return its vehicles' folders, and how busy this machine's CPUs were."""
    shared = f"--model=camera={options.model}", "--cores=1"
    folders = [folder / f"vehicle-{number}" for number in range(set_up.vehicles)]
    with Lab(options.rate_bps * set_up.link_share, options.round_trip_s) as lab:
        server = lab.rsu(*shared, "--id=rsu")
        own = *shared, f"--rsu={server.address}", f"--policy={set_up.policy}", "--no-rescue"
        vehicles = [lab.vehicle(*own, f"--out={one}") for one in folders]
        if options.vehicle_share < 1:
            for vehicle in vehicles:
                lab.slow_down(vehicle, options.vehicle_share)
        film = "camera", options.pictures, options.seconds
        cameras = [
            lab.camera(vehicle, *film, options.rate_hz * drift, options.deadline_s, warm_up_s=WARM_UP_S)
            for vehicle, drift in zip(vehicles, DRIFTS, strict=False)
        ]
        psutil.cpu_percent()
        for wait in cameras:
            wait()
        return folders, psutil.cpu_percent() / 100


def real(folders):
    records = []
    for folder in folders:
        own = list(Recording(folder))
        records += [one for one in own if one.arrival_unix_s >= own[0].arrival_unix_s + WARM_UP_S]
    delays_s = [one.delay_s if one.in_time else one.deadline_s for one in records]
    local = np.mean([stage.place == "local" for one in records for stage in one.stages])
    return Figures(*np.quantile(delays_s, (0.5, 0.95)), np.mean([one.in_time for one in records]), local)


def predicted(scenario, set_up):
    rate_bps = set_up.link_share * mean_of(load_scenario(scenario).scenario.rsus.uplink.rate_bps)
    overrides = {"request_vehicles.count": set_up.vehicles, "rsus.uplink": {"channels": 1, "rate_bps": rate_bps}}
    result = offramp.simulate(scenario, policy=set_up.policy, overrides=overrides, episodes=EPISODES)
    delays_s = result["delay_percentiles_s"]
    return Figures(delays_s["p50"], delays_s["p95"], 1 - result["deadline_miss_rate"], result["places"]["local"])


def row(set_up, guess, truth, busy):
    delays = (
        f"{1000 * one:.1f}, {1000 * other:.1f} ({one / other - 1:+.0%})"
        for one, other in ((guess.p50_s, truth.p50_s), (guess.p95_s, truth.p95_s))
    )
    shares = f"{guess.in_time:.1%}, {truth.in_time:.1%}", f"{guess.local:.0%}, {truth.local:.0%}"
    return f"| {' | '.join([set_up.name, *delays, *shares, f'{busy:.0%}'])} |"


def compare(options, out):
    scenario = out / "fleet.yaml"
    measured = serve(options, MEASURED, out / "0")
    subprocess.run([*OFFRAMP, "calibrate", *measured[0], "--out", scenario], check=True, stdout=subprocess.DEVNULL)
    guesses = [predicted(scenario, set_up) for set_up in SET_UPS]
    print("| predicted, real | p50 ms | p95 ms | in time | run locally | CPUs busy |\n|---|---|---|---|---|---|")
    for number, (set_up, guess) in enumerate(zip(SET_UPS, guesses, strict=True)):
        folders, busy = measured if set_up is MEASURED else serve(options, set_up, out / str(number))
        print(row(set_up, guess, real(folders), busy), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--rate-hz", type=float, default=8)
    parser.add_argument("--deadline-s", type=float, default=0.15)
    parser.add_argument("--rate-bps", type=float, default=8e6)
    parser.add_argument("--round-trip-s", type=float, default=0.02)
    parser.add_argument("--vehicle-share", type=float, default=1, help="of a core, to slow each vehicle by a quota")
    parser.add_argument("--out", type=Path, help="a new folder in which to keep the records and the scenario")
    options = parser.parse_args()
    if options.out:
        options.out.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        compare(options, options.out or Path(scratch))


if __name__ == "__main__":
    main()
