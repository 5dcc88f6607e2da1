"""The time that messages take on real links and on slow wires is counted, and is not taken for a dead server."""

import asyncio
import contextlib
import os

import pytest

import offramp
from offramp_testbed.launch.children import free_port
from support import listed, saved, started, subtask, subtask_rows, task

ONE_WAY_S = 0.008
STAGES = 10


def chain(place, **keys):
    stages = [subtask(f"s{at}", place=place, after=[f"s{at - 1}"] if at else []) for at in range(STAGES)]
    tasks = [task("t", "rv-0", *stages, release_s=0.3, deadline_s=999)]
    return listed([100, 300], tasks=tasks, cloud={}, backhaul={"reach": 1}, **keys)


async def behind_a_slow_link(port, server_port, observer):
    """Relay connections to the server, holding each piece back, until the observer has ended."""
    loop = asyncio.get_running_loop()

    async def carry(reader, writer):
        while data := await reader.read(65536):
            loop.call_later(ONE_WAY_S, writer.write, data)

    async def connect(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", server_port)
        await asyncio.gather(carry(client_reader, writer), carry(reader, client_writer), return_exceptions=True)
        writer.close()
        client_writer.close()

    with contextlib.closing(await asyncio.start_server(connect, "127.0.0.1", port)):
        return await asyncio.to_thread(observer.communicate, timeout=200)


def test_services_that_are_started_by_hand_hide_none_of_a_real_links_delay(tmp_path, redis_url):
    bs = f"127.0.0.1:{free_port()}"
    rsu_port = free_port()
    link_port = free_port()
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_REDIS": redis_url, "OFFRAMP_POLICY": "scripted"}}
    commands = [
        ["bs", saved(chain("mec"), tmp_path), "--listen", bs, "--out", tmp_path / "run", "--episodes=1"],
        ["rsu", f"--listen=127.0.0.1:{rsu_port}", f"--advertise=127.0.0.1:{link_port}"],
        ["cloud"],
        ["vehicle", "--role=request"],
        ["watch", "--outlast-bs"],
    ]
    with contextlib.ExitStack() as stack:
        *_, watch = (stack.enter_context(started(*command, **shared)) for command in commands)
        asyncio.run(behind_a_slow_link(link_port, rsu_port, watch))
    rows = subtask_rows(tmp_path / "run").query("place == 'mec'")
    there_s = rows.joined_s - rows.upload_s - rows.decided_s
    back_s = rows.finish_s - rows.compute_end_s
    # A busy machine can only add to each. The margin is for the services' clocks.
    assert there_s.median() > 0.6 * ONE_WAY_S
    assert back_s.median() > 0.6 * ONE_WAY_S


@pytest.mark.parametrize("place", ["rsu-1", "cloud"])
@pytest.mark.parametrize("delay_s", [0.7, 3, [0.5, 2], {"exponential": 0.5}], ids=str)
def test_a_slow_wire_is_no_dead_server(place, delay_s):
    summary = offramp.simulate(chain(place, network={"wired": {"delay_s": delay_s}}), "scripted")
    assert summary["fallbacks"] == 0
    assert summary["places"]["local"] == 0


def test_a_dead_server_behind_a_slow_wire_is_still_given_up():
    scenario = chain("cloud", network={"wired": {"delay_s": 1}}, faults=[{"stop": "cloud", "at_s": 0}])
    assert offramp.simulate(scenario, "scripted")["fallbacks"] == STAGES
