"""The memory that `report` and `gantt` need for one long episode, beside that of the run itself.

    python benchmarks/long_run.py            # 10,000 slots of the paper's setting
    python benchmarks/long_run.py 1000

Each figure is the peak of one new process.
"""

import argparse
import os
import tempfile

from interfaces import Case, measure

COMMANDS = {
    "simulate --out": "simulate --policy greedy --set slots={n} --out run-{n}",
    "report": "report run-{n}",
    "gantt of the folder": "gantt run-{n} --force",
    "gantt of the folder's last slot": "gantt run-{n} --slot {last} --force",
    "gantt of the scenario": "gantt --policy greedy --set slots={n} --force",
    "gantt of the scenario, two policies": "gantt --policy greedy --policy mec --set slots={n} --force",
}


def measured(slots):
    """Yield each command's name, CPU seconds and megabytes."""
    for name, words in COMMANDS.items():
        case = Case(name, "command", slots, "slots", words.replace("{last}", str(slots - 1)))
        cpu_s, _, peak_mb = measure(case, slots)
        yield name, cpu_s, peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slots", nargs="?", type=int, default=10_000)
    slots = parser.parse_args().slots
    print("| command | CPU s | MB | over the run's |")
    print("|---" * 4 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        list(measured(1))  # This compiles what they need.
        run_mb = None
        for name, cpu_s, peak_mb in measured(slots):
            run_mb = run_mb or peak_mb
            print(f"| {name} | {cpu_s:.1f} | {peak_mb:.0f} | {peak_mb / run_mb:.2f} |", flush=True)


if __name__ == "__main__":
    main()
