"""Send frames to a serving vehicle at a steady rate, and print how long each took and where it ran.

It is a plain client of the Open Inference Protocol, over HTTP with binary tensors, and imports nothing of offramp.
Its frames are noise, in the shape that the model asks for.

    python camera.py --model tiny --rate-hz 10 --deadline-s 0.2
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
import sys
import time
from collections import Counter
from typing import Any

import aiohttp
import numpy as np

HEADER_LENGTH = "Inference-Header-Content-Length"
DTYPES = {"UINT8": np.uint8, "FP16": np.float16, "FP32": np.float32}
FAILURES = {409: "replaced by a newer frame", 429: "refused by a full queue", 504: "missed its deadline"}
STARTING_S = 30


async def model_input(session: aiohttp.ClientSession, url: str) -> dict[str, Any]:
    """Wait for the vehicle to start, and return the name, the datatype and the shape of the model's input."""
    give_up_s = time.monotonic() + STARTING_S
    while True:
        try:
            async with session.get(url) as response:
                response.raise_for_status()
                inputs = (await response.json())["inputs"]
            break
        except (aiohttp.ClientError, TimeoutError) as error:
            if time.monotonic() > give_up_s or getattr(error, "status", 503) != 503:
                sys.exit(f"no model at {url}: {error}")
            await asyncio.sleep(0.2)
    if len(inputs) != 1 or inputs[0]["datatype"] not in DTYPES:
        sys.exit(f"this camera needs a model with one input, of {' or '.join(DTYPES)}")
    return inputs[0] | {"shape": [1 if size < 0 else size for size in inputs[0]["shape"]]}


async def infer(session: aiohttp.ClientSession, url: str, tensor: dict[str, Any], deadline_s: float) -> str:
    """Send one frame, and return where it ran, or why it did not."""
    frame = np.random.default_rng().integers(256, size=tensor["shape"]).astype(DTYPES[tensor["datatype"]]).tobytes()
    request = {
        "inputs": [tensor | {"parameters": {"binary_data_size": len(frame)}}],
        # With a stream's name, a newer frame replaces one that is still waiting.
        "parameters": {"deadline_s": deadline_s, "stream": "camera"},
    }
    head = json.dumps(request).encode()
    try:
        async with session.post(f"{url}/infer", data=head + frame, headers={HEADER_LENGTH: str(len(head))}) as response:
            answer = await response.json()  # The scores are in its `outputs`.
    except (aiohttp.ClientError, TimeoutError):
        return "got no answer from the vehicle"
    if not response.ok:
        return FAILURES.get(response.status) or f"failed: {answer['error']}"
    return f"ran on {answer['parameters']['places']}"


async def film(options: argparse.Namespace, outcomes: Counter[str]) -> None:
    url = f"http://{options.vehicle}/v2/models/{options.model}"

    async def send(number: int) -> None:
        sent_s = time.monotonic()
        outcome = await infer(session, url, tensor, options.deadline_s)
        outcomes[outcome] += 1
        if number % options.print_every == 0:
            print(f"frame {number:5}  {1000 * (time.monotonic() - sent_s):5.0f} ms  {outcome}", flush=True)

    timeout = aiohttp.ClientTimeout(options.deadline_s + 5)
    async with aiohttp.ClientSession(timeout=timeout) as session, asyncio.TaskGroup() as frames:
        tensor = await model_input(session, url)
        due_s = time.monotonic()
        for number in itertools.islice(itertools.count(), options.frames):
            await asyncio.sleep(due_s - time.monotonic())
            frames.create_task(send(number))  # A camera does not wait for the last answer.
            due_s = max(due_s + 1 / options.rate_hz, time.monotonic())


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def count(text: str) -> int:
    return int(positive(str(int(text))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--vehicle", default="127.0.0.1:8000", metavar="HOST:PORT", help="the vehicle's --http")
    parser.add_argument("--model", default="tiny", metavar="NAME")
    parser.add_argument("--rate-hz", type=positive, default=10.0, metavar="X")
    parser.add_argument("--deadline-s", type=positive, default=0.2, metavar="X")
    parser.add_argument("--frames", type=count, metavar="N", help="how many to send; without it, until Ctrl-C")
    parser.add_argument("--print-every", type=count, default=1, metavar="N", help="print only every N-th frame")
    outcomes = Counter[str]()
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(film(parser.parse_args(), outcomes))
    print(f"Of {outcomes.total()} frames:", ", ".join(f"{times} {what}" for what, times in outcomes.most_common()))
