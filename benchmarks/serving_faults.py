"""Serving under faults, overload and a long drive, over a real link. It needs root on Linux.

    python benchmarks/serving_faults.py resnet-jpeg pictures/ faults
    python benchmarks/serving_faults.py resnet-jpeg pictures/ overload
    python benchmarks/serving_faults.py mobilenet-jpeg pictures/ drive --minutes 30

The model is a pipeline that takes a picture.
"""

import argparse
import signal
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from serving_in_time import DEADLINE_S, frame_cpu_s
from serving_lab import Lab

TENTHS = 10


def faults(options):
    """Frames at 30 Hz with no deadline, which all want the server."""
    with Lab() as lab:
        rsu = lab.rsu(options.flag, "--id=rsu")
        vehicle = lab.vehicle(options.flag, f"--rsu={rsu.address}", "--policy=mec")

        def restart():
            nonlocal rsu
            rsu = lab.rsu(options.flag, "--id=rsu", address=rsu.address)

        troubles = {
            "frozen": (lambda: rsu.send_signal(signal.SIGSTOP), lambda: rsu.send_signal(signal.SIGCONT)),
            "killed": (lambda: rsu.kill(), restart),
            "cut off": (lambda: lab.cut(True), lambda: lab.cut(False)),
        }
        for name, (begin, end) in troubles.items():
            for for_s in (0.5, 3, 6.3):
                rows = lab.camera(vehicle, "camera", options.pictures, for_s + 7, 30, None, warm_up_s=0)
                time.sleep(2.5)
                begin()
                time.sleep(for_s)
                end()
                back_s = time.monotonic()
                rows = rows()
                answered_s = [row["sent_monotonic_s"] + row["took_s"] for row in rows if row.get("places") == "rsu"]
                print(
                    f"{name} for {for_s} s: {sum('error' in row for row in rows)} of {len(rows)} failed, the longest "
                    f"took {max(row['took_s'] for row in rows):.2f} s, and the server answered again after "
                    f"{min(at_s for at_s in answered_s if at_s > back_s) - back_s:.2f} s",
                    flush=True,
                )


def watch(lab, processes, seconds, rate_hz, pictures, folder=None):
    """Film, and print the outcomes with the memory and the records' size at each tenth."""
    rows = lab.camera(processes["vehicle"], "camera", pictures, seconds, rate_hz, DEADLINE_S, warm_up_s=0)
    sizes_mb = {}
    for _ in range(TENTHS):
        time.sleep(seconds / TENTHS)
        for name, process in processes.items():
            sizes_mb.setdefault(name, []).append(psutil.Process(process.pid).memory_info().rss / 1e6)
        if folder:
            sizes_mb.setdefault("records", []).append(sum(path.stat().st_size for path in folder.rglob("*")) / 1e6)
    rows = rows()
    answers_s = [row["took_s"] for row in rows if "error" not in row]
    ranks_ms = [1000 * rank for rank in statistics.quantiles(answers_s, n=100)]
    print(
        f"{dict(Counter(row.get('error') or row['places'] for row in rows))}; "
        f"{sum(took_s > DEADLINE_S for took_s in answers_s)} answers came after their deadline; "
        f"p50 {ranks_ms[49]:.0f}, p99 {ranks_ms[98]:.0f} and at most {1000 * max(answers_s):.0f} ms"
    )
    tenths = [rows[at * len(rows) // TENTHS : (at + 1) * len(rows) // TENTHS] for at in range(TENTHS)]
    longest_ms = [round(1000 * max(row["took_s"] for row in tenth)) for tenth in tenths]
    print(f"  the longest call, ms: {' '.join(map(str, longest_ms))}")
    for name, tenths_mb in sizes_mb.items():
        print(f"  {name}, MB: {' '.join(f'{size_mb:.1f}' for size_mb in tenths_mb)}", flush=True)


def overload(options):
    rate_hz = 3 / frame_cpu_s(options.model)
    print(f"{rate_hz:.0f} frames a second, for one core")
    with Lab() as lab:
        watch(lab, {"vehicle": lab.vehicle(options.flag, "--cores=1")}, 30, rate_hz, options.pictures)
        rsu = lab.rsu(options.flag, "--id=rsu", "--cores=1")
        vehicle = lab.vehicle("--remote-only=camera", f"--rsu={rsu.address}")
        watch(lab, {"vehicle": vehicle, "rsu": rsu}, 30, rate_hz, options.pictures)


def drive(options):
    """Frames at 30 Hz, placed at random so that both places work."""
    with tempfile.TemporaryDirectory() as folder, Lab() as lab:
        rsu = lab.rsu(options.flag, "--id=rsu")
        vehicle = lab.vehicle(options.flag, f"--rsu={rsu.address}", "--policy=random", f"--out={folder}", "--keep-mb=5")
        watch(lab, {"vehicle": vehicle, "rsu": rsu}, 60 * options.minutes, 30, options.pictures, Path(folder))


if __name__ == "__main__":
    trials = {trial.__name__: trial for trial in (faults, overload, drive)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("trial", choices=trials)
    parser.add_argument("--minutes", type=float, default=30)
    given = parser.parse_args()
    given.flag = f"--model=camera={given.model}"
    trials[given.trial](given)
