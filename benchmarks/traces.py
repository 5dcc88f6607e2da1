"""Reading a large floating-car file, beside bare passes of the XML parser over it. Each runs in its own process.

python benchmarks/traces.py --megabytes 500
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

VEHICLES = 1000
VEHICLE = (
    '        <vehicle id="flow{0}.{1}" x="{2:.2f}" y="{3:.2f}" angle="90.00" type="DEFAULT_VEHTYPE" speed="13.89" '
    'pos="{2:.2f}" lane="road{0}_0" slope="0.00"/>\n'
)
EXPAT = "from xml.parsers import expat; parser = expat.ParserCreate()"
OFFRAMP = "from offramp.inputs.traces import TraceSource, read_trace"
PASSES = {
    "expat, with a handler that does nothing": (
        f"{EXPAT}; parser.StartElementHandler = lambda name, attributes: None",
        "parser.ParseFile(open(path, 'rb'))",
    ),
    "ElementTree.iterparse": (
        "from xml.etree.ElementTree import iterparse",
        "[e.clear() for _, e in iterparse(path) if e.tag == 'timestep']",
    ),
    "expat, with no handler, which gives no data": (EXPAT, "parser.ParseFile(open(path, 'rb'))"),
    "offramp, the whole file": (OFFRAMP, "read_trace(TraceSource(trace=path))"),
    "offramp, ten slots from the start": (OFFRAMP, "read_trace(TraceSource(trace=path), 20)"),
    "offramp, ten slots near the end": (OFFRAMP, "read_trace(TraceSource(trace=path, start_s=steps - 60), 20)"),
}
TIMED = """
import time
path, steps = {path!r}, {steps}
{prepare}
began_s = time.process_time()
{work}
print(time.process_time() - began_s, *[line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line])
"""


def write_trace(path, megabytes):
    """Each vehicle drives for 200 steps, and another takes its place."""
    with path.open("w") as file:
        file.write("<fcd-export>\n")
        step = 0
        while file.tell() < megabytes * 1e6:
            ages = ((at, *divmod(step + at, 200)) for at in range(VEHICLES))
            rows = (VEHICLE.format(at, lap, 13.89 * age, 3.2 * at) for at, lap, age in ages)
            file.write(f'    <timestep time="{step:.2f}">\n{"".join(rows)}    </timestep>\n')
            step += 1
        file.write("</fcd-export>\n")
    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500)
    with tempfile.TemporaryDirectory() as scratch:
        path, first_s = Path(scratch) / "large.fcd.xml", None
        steps = write_trace(path, parser.parse_args().megabytes)
        print(f"{path.stat().st_size / 1e6:.0f} MB, {steps * VEHICLES:,} positions")
        for name, (prepare, work) in PASSES.items():
            code = TIMED.format(path=str(path), steps=steps, prepare=prepare, work=work)
            took_s, peak_kib = map(float, subprocess.check_output([sys.executable, "-c", code]).split())
            first_s = first_s or took_s
            print(
                f"{name}: {took_s:.1f} CPU-s, {took_s / first_s:.2f} ×, at most {peak_kib * 1024 / 1e6:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
