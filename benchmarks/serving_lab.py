"""A vehicle and its servers on either side of a real link, for the serving benchmarks. It needs root on Linux.

The vehicles and the servers each get a network namespace, with a TUN device as its only way out. The kernel shapes the
vehicles' device with `tbf`, and this process holds each packet for half the round trip. A camera is a `tritonclient`
in the vehicles' namespace. Run as a program, this file is that camera.
"""

import asyncio
import contextlib
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from namespaces import HOSTS, OFFRAMP, hold_packets, make_host, namespace_of

VEHICLES, SERVERS = "rvs", "hub"
QUOTA_PERIOD_US = 10_000
LEAST_RATE_BPS = 8_000  # tbf takes no 0.
DISCARD_PORT = 9


def tbf_command(verb, device, rate_bps):
    """Its queue holds 256 kB, which is seconds on a slow link, as a modem's does."""
    burst_bytes = max(1600, int(rate_bps / 8 * 0.002))
    rate_bps = max(int(rate_bps), LEAST_RATE_BPS)
    return f"qdisc {verb} dev {device} root tbf rate {rate_bps}bit burst {burst_bytes} limit 256k"


class Lab(contextlib.ExitStack):
    """Leaving it ends all that it has started. There can be one in a process at a time."""

    def __init__(self, rate_bps=100e6, round_trip_s=0.04):
        super().__init__()
        self._rate_bps, self._round_trip_s = rate_bps, round_trip_s
        self._ports = itertools.count(8101)
        self.device = f"o{os.getpid()}{VEHICLES}"

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._devices = {HOSTS[host]: make_host(self, host) for host in (VEHICLES, SERVERS)}
            self._tc("add", self._rate_bps)
            loop = asyncio.new_event_loop()
            self._reachable = dict(self._devices)
            hold_packets(loop, self._reachable, self._round_trip_s / 2)
            thread = threading.Thread(target=loop.run_forever)
            thread.start()
            self.callback(thread.join)
            self.callback(loop.call_soon_threadsafe, loop.stop)
            on_failure.pop_all()
        return self

    def _tc(self, verb, rate_bps):
        subprocess.run(
            ["tc", "-n", namespace_of(VEHICLES), *tbf_command(verb, self.device, rate_bps).split()], check=True
        )

    def set_rate(self, rate_bps):
        self._tc("change", rate_bps)

    def cut(self, is_cut):
        """Lose every packet from now on, or none."""
        for address, device in self._devices.items():
            self._reachable[address] = None if is_cut else device

    def start(self, host, *command, **options):
        process = subprocess.Popen(["ip", "netns", "exec", namespace_of(host), *map(str, command)], **options)
        self.enter_context(process)
        self.callback(process.terminate)
        return process

    def _serve(self, host, address, ready, *options):
        log = self.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        process = self.start(host, *OFFRAMP, "serve", *options, "--insecure", stderr=log)
        process.address = address
        process.log = Path(log.name).read_text
        give_up_s = time.monotonic() + 300
        while not re.search(ready, process.log()):
            assert process.poll() is None and time.monotonic() < give_up_s, process.log()
            time.sleep(0.05)
        return process

    def rsu(self, *options, address=None):
        """Start a server, and return its process, which has an `address` and a `log()`."""
        address = address or f"{HOSTS[SERVERS]}:{next(self._ports)}"
        return self._serve(SERVERS, address, "listening on", "rsu", f"--listen={address}", *options)

    def vehicle(self, *options, host=VEHICLES):
        """Start a vehicle, and return its process once its decisions are compiled."""
        address = f"127.0.0.1:{next(self._ports)}"
        has_servers = any(str(option).startswith("--rsu") for option in options)
        ready = "decisions are compiled" if has_servers else "gRPC at"
        process = self._serve(host, address, ready, "vehicle", f"--grpc={address}", "--http=off", *options)
        process.host = host
        return process

    def slow_down(self, process, share):
        """Give a process that share of one core, by a quota in a control group below this process's own."""
        groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        controller = next((name for name in groups if "cpu" in name.split(",")), "")
        parent = Path("/sys/fs/cgroup", controller, groups[controller].lstrip("/"))
        group = parent / f"offramp-{process.pid}"
        group.mkdir()
        self.callback(group.rmdir)
        self.callback(process.wait)
        self.callback(process.terminate)
        quota_us = round(share * QUOTA_PERIOD_US)
        if controller:
            (group / "cpu.cfs_period_us").write_text(str(QUOTA_PERIOD_US))
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (group / "cpu.max").write_text(f"{quota_us} {QUOTA_PERIOD_US}")
        # The kernel enforces a quota only at its ticks. On two cores a process would overdraw twice as much at once.
        core = sorted(os.sched_getaffinity(0))[process.pid % len(os.sched_getaffinity(0))]
        for thread in Path(f"/proc/{process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), {core})
        (group / "cgroup.procs").write_text(str(process.pid))

    def camera(self, vehicle, model, pictures, seconds, rate_hz=10, deadline_s=0.3, rates=(), **more):
        """Start a camera, and return a function that waits for its frames' rows.

        A row has `sent_s`, `took_s` and, if it was answered, `places` and `model`. The first `warm_up_s` give no rows.
        From their end, the link follows the `rates`: pairs of a time and bits a second. `stream` names a stream.
        """
        orders = {"address": vehicle.address, "model": model, "pictures": str(pictures), "seconds": seconds}
        orders |= {"rate_hz": rate_hz, "deadline_s": deadline_s, "rates": list(rates), "device": self.device}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = self.start(vehicle.host, sys.executable, __file__, **pipes)
        process.stdin.write(json.dumps(orders | more) + "\n")
        process.stdin.flush()
        return lambda: json.loads(process.stdout.read())


async def follow_rates(device, rates, origin_s):
    if not rates:
        return
    tc = await asyncio.create_subprocess_exec("tc", "-batch", "-", stdin=subprocess.PIPE)
    with socket.socket(type=socket.SOCK_DGRAM) as nudger:
        nudger.setblocking(False)
        for (at_s, rate_bps), (_, before_bps) in zip(rates, [(0, None), *rates], strict=False):
            await asyncio.sleep(origin_s + at_s - time.monotonic())
            if rate_bps != before_bps:
                tc.stdin.write(f"{tbf_command('change', device, rate_bps)}\n".encode())
                await asyncio.sleep(0.003)
                # tbf looks at its new rate only when a packet comes, and could sleep on for seconds.
                with contextlib.suppress(OSError):
                    nudger.sendto(b"", (HOSTS[SERVERS], DISCARD_PORT))
    tc.stdin.close()
    await tc.wait()


def read_pictures(folder):
    return [path.read_bytes() for path in sorted(Path(folder).iterdir())]


async def film(address, model, pictures, seconds, rate_hz, deadline_s, rates, device, warm_up_s=3, stream=None):
    import numpy as np
    import tritonclient.grpc.aio as triton

    client = triton.InferenceServerClient(address)
    name = (await client.get_model_metadata(model)).inputs[0].name
    inputs = []
    for picture in read_pictures(pictures):
        inputs.append(triton.InferInput(name, [1], "BYTES"))
        inputs[-1].set_data_from_numpy(np.array([picture], object))
    parameters = {key: value for key, value in {"deadline_s": deadline_s, "stream": stream}.items() if value}
    origin_s = time.monotonic() + warm_up_s

    async def frame(number):
        sent_s = time.monotonic()
        row = {"sent_s": sent_s - origin_s, "sent_monotonic_s": sent_s}
        try:
            answer = await client.infer(model, [inputs[number % len(inputs)]], parameters=parameters)
            row |= {key: answer.get_response().parameters[key].string_param for key in ("places", "model")}
        except triton.InferenceServerException as error:
            row["error"] = error.status()
        return row | {"took_s": time.monotonic() - sent_s}

    shaping = asyncio.create_task(follow_rates(device, [one for one in rates if one[0] < seconds], origin_s))
    frames = {}
    for number in range(-round(warm_up_s * rate_hz), round(seconds * rate_hz)):
        await asyncio.sleep(origin_s + number / rate_hz - time.monotonic())
        frames[number] = asyncio.create_task(frame(number))
    await asyncio.gather(shaping, *frames.values())
    await client.close()
    return [task.result() for number, task in frames.items() if number >= 0]


if __name__ == "__main__":
    print(json.dumps(asyncio.run(film(**json.loads(sys.stdin.readline())))))
