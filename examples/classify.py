"""Classify a picture through a live testbed, which this script starts and stops.

python examples/fetch_resnet.py
offramp split resnet18.onnx --stages 4 --out resnet
python examples/classify.py photo.jpg
"""

import argparse
import contextlib
import json
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import offramp

# How this ResNet-18 was trained to see a picture.
SIDE, RESIZED_SIDE = 224, 235
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def tensor_of(path):
    with Image.open(path) as picture:
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    square = ImageOps.fit(upright, (RESIZED_SIDE, RESIZED_SIDE), Image.Resampling.BICUBIC)
    edge = (RESIZED_SIDE - SIDE) // 2
    pixels = np.asarray(square, np.float32)[edge : edge + SIDE, edge : edge + SIDE] / 255
    return np.ascontiguousarray(((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None])


def takes_files(pipeline):
    """Return whether it was split with `--image image`, and so decodes pictures itself."""
    manifest = json.loads(Path(pipeline, "pipeline.json").read_bytes())
    return "picture" in manifest["inputs"].get("image", {})


@contextlib.contextmanager
def testbed(pipeline, policy, settings):
    """One vehicle on the paper's road, with no tasks but ours. Gives the run's folder."""
    keys = [f"tasks.pipeline={json.dumps(pipeline)}", "tasks.arrivals=none", "request_vehicles.count=1", *settings]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        folder = Path(scratch, "run")
        command = [sys.executable, "-m", "offramp_testbed", "up", "--forever", "--policy", policy, "--out", folder]
        command += ["--dashboard=off", "--rsu-processes=1", "--sv-processes=1", *(f"--set={key}" for key in keys)]
        with subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process:
            try:
                while not (folder / "run.json").exists():
                    if process.poll() is not None:
                        log.seek(0)
                        sys.exit(log.read().strip())
                    time.sleep(0.1)
                yield folder
            finally:
                process.send_signal(signal.SIGINT)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", nargs="+", metavar="PICTURE")
    parser.add_argument("--pipeline", default="resnet", help="the folder that `offramp split` wrote")
    parser.add_argument("--labels", type=Path, default="imagenet-labels.txt")
    parser.add_argument("--policy", default="greedy")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for `offramp up`")
    options = parser.parse_args()
    if not options.labels.is_file():
        sys.exit(f"error: there is no {options.labels}; `python examples/fetch_resnet.py` writes it")
    labels = options.labels.read_text(encoding="utf-8").splitlines()
    if not Path(options.pipeline, "pipeline.json").is_file():
        sys.exit(f"error: {options.pipeline} is not a pipeline's folder; `offramp split` makes one")
    as_files = takes_files(options.pipeline)
    tensors = [np.fromfile(path, np.uint8) if as_files else tensor_of(path) for path in options.pictures]

    print("Starting the testbed. The first time, it compiles for about a minute.", file=sys.stderr)
    with (
        testbed(options.pipeline, options.policy, options.set) as folder,
        offramp.connect(folder, vehicle="rv-0") as vehicle,
    ):
        for path, tensor in zip(options.pictures, tensors, strict=True):
            done = vehicle.run({"image": tensor}, deadline_s=1.0)
            logits = done.outputs["logits"][0]
            chance = 1 / np.exp(logits - logits.max()).sum()
            print(f"{path}: {labels[logits.argmax()]} ({chance:.0%}), in {done.delay_s * 1e3:.0f} ms")
            for stage, place in enumerate(done.places):
                print(f"  stage s{stage} ran on {place}")


if __name__ == "__main__":
    for stop in (signal.SIGTERM, signal.SIGHUP):  # As Ctrl-C, so that the testbed is stopped too.
        signal.signal(stop, signal.default_int_handler)
    try:
        main()
    except (OSError, Image.DecompressionBombError, offramp.InputError, offramp.RunError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
