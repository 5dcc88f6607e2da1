"""A live run over a link that really delays its packets, beside the same delay emulated. It needs root on Linux.

    python benchmarks/namespaces.py [--delay-s 0.01] [--slots 5]

The wired services, the RVs and the SVs each get a network namespace, with a TUN device as its only way out. This
process holds every IP packet between them for the delay.
"""

import argparse
import asyncio
import contextlib
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001
HOSTS = {"hub": "10.77.0.1", "rvs": "10.77.0.2", "svs": "10.77.0.3"}
OFFRAMP = [sys.executable, "-m", "offramp_testbed"]


def namespace_of(host):
    return f"offramp-{os.getpid()}-{host}"


def make_host(stack, host):
    """Return its device."""
    namespace, device = namespace_of(host), f"o{os.getpid()}{host}"
    subprocess.run(["ip", "netns", "add", namespace], check=True)
    stack.callback(subprocess.run, ["ip", "netns", "del", namespace], check=False)
    stack.callback(os.close, tun := os.open("/dev/net/tun", os.O_RDWR))
    fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH", device.encode(), IFF_TUN_NO_PI))
    subprocess.run(["ip", "link", "set", device, "netns", namespace], check=True)
    for words in (f"addr add {HOSTS[host]}/24 dev {device}", f"link set {device} up", "link set lo up"):
        subprocess.run(["ip", "-n", namespace, *words.split()], check=True)
    return tun


def hold_packets(loop, devices, delay_s):
    def hold(tun):
        packet = os.read(tun, 65536)
        if target := devices.get(socket.inet_ntoa(packet[16:20])):
            loop.call_later(delay_s, os.write, target, packet)

    for tun in devices.values():
        loop.add_reader(tun, hold, tun)


async def relay(devices, delay_s, observer):
    hold_packets(asyncio.get_running_loop(), devices, delay_s)
    return await asyncio.to_thread(observer.wait, 300)


def really_delayed(delay_s, overrides, folder):
    hub = HOSTS["hub"]
    settings = {"BS": f"{hub}:50050", "REDIS": "redis://127.0.0.1:6379", "POLICY": "greedy", "INSECURE": "true"}
    variables = os.environ | {f"OFFRAMP_{name}": value for name, value in settings.items()}
    with contextlib.ExitStack() as stack:
        devices = {HOSTS[host]: make_host(stack, host) for host in HOSTS}

        def start(host, *command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(["ip", "netns", "exec", namespace_of(host), *command], env=variables, **quiet)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        start("hub", "redis-server", "--save", "", "--bind", "127.0.0.1")
        start("hub", *OFFRAMP, "bs", f"--listen={hub}:50050", "--episodes=1", f"--out={folder}", *overrides)
        start("hub", *OFFRAMP, "rsu", f"--listen={hub}:50051")
        start("svs", *OFFRAMP, "vehicle", "--role=service", f"--listen={HOSTS['svs']}:50051")
        start("rvs", *OFFRAMP, "vehicle", "--role=request")
        asyncio.run(relay(devices, delay_s, start("hub", *OFFRAMP, "watch", "--dashboard=off")))
    return json.loads((folder / "summary.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--delay-s", type=float, default=0.01)
    parser.add_argument("--slots", type=int, default=5)
    options = parser.parse_args()
    slots, emulation = f"--set=slots={options.slots}", f"--set=network.radio.delay_s={options.delay_s}"
    with tempfile.TemporaryDirectory() as scratch:
        real = really_delayed(options.delay_s, [slots], Path(scratch, "real"))
        command = [*OFFRAMP, "up", "--policy=greedy", slots, emulation, f"--out={scratch}/emulated", "--json"]
        command += ["--rsu-processes=1", "--rv-processes=1", "--sv-processes=1"]
        emulated = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    runs = {
        "really delayed": real,
        "emulated": emulated,
        "its twin": emulated["simulated"],
        "no delay": real["simulated"],
    }
    for name, run in runs.items():
        print(f"{name}: cost {run['mean_cost']:.4f}, delay {run['mean_delay_s']:.4f} s, {run['fallbacks']} fallbacks")


if __name__ == "__main__":
    main()
