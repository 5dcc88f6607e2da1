"""The RSUs and the cloud, put together from their parts. They do no I/O."""

from offramp.model.resource import Resource
from offramp.model.throughput import span_of
from offramp.protocol.briefing import ShardWorld
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.background import add_background
from offramp.runtime.server.cancels import Cancels
from offramp.runtime.server.computing import Computing
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import OrderBook
from offramp.runtime.server.reminders import Reminders
from offramp.runtime.server.timer_executor import TimerExecutor
from offramp.runtime.server.uploads import Uploads
from offramp_rsu.decision_relay import DecisionRelay
from offramp_rsu.downlink import Downlink
from offramp_rsu.executes import Executes, Returns
from offramp_rsu.gatherings import Gatherings
from offramp_rsu.neighbourhood import Neighbourhoods
from offramp_rsu.outlooks import Outlooks
from offramp_rsu.outputs import Outputs
from offramp_rsu.reports import Reports
from offramp_rsu.wires import Wires


def new_rsus(world: ShardWorld) -> dict[str, Server]:
    """Return a process's RSUs, by their ids."""
    neighbourhoods = Neighbourhoods(world)
    servers = {}
    for name in world.members:
        site = world.rsus[world.rsu_rows[name]]
        computer = Resource(units=site.cores, discipline=site.discipline, cpu_hz=site.cpu_hz, capacity=site.capacity)
        servers[name] = _new_wired_server(world, name, computer, neighbourhoods)
    return servers


def new_cloud(world: ShardWorld) -> dict[str, Server]:
    """Return the cloud by its id, if it is among the process's members."""
    constants = world.constants
    computer = Resource(
        units=constants.cloud_cores,
        discipline=constants.cloud_discipline,
        cpu_hz=constants.cloud_cpu_hz,
        capacity=constants.cloud_capacity,
    )
    return {name: _new_wired_server(world, name, computer, None) for name in world.members}


def _new_wired_server(
    world: ShardWorld, name: str, computer: Resource, neighbourhoods: Neighbourhoods | None
) -> Server:
    """Return an RSU or, without `neighbourhoods`, a server that has no radio."""
    server = Server(world, name)
    agenda = server.add(Agenda(server, computer))
    executor = server.add(TimerExecutor(server, agenda))
    orders = server.add(OrderBook(server))
    reminders = server.add(Reminders(server, orders, executor, lambda: None))
    gatherings = server.add(Gatherings(agenda, orders, reminders))
    wires = server.add(Wires(server, agenda, orders, reminders, gatherings))
    outputs = server.add(Outputs(server, gatherings, wires))

    uploads = None
    outlooks = None
    downlink = None
    if neighbourhoods:
        site = world.rsus[world.rsu_rows[name]]
        up = agenda.add_link(
            Resource(units=site.uplink_channels, discipline=site.uplink_discipline), span_of(site, True)
        )
        down = agenda.add_link(
            Resource(units=site.downlink_channels, discipline=site.downlink_discipline), span_of(site, False)
        )
        uploads = server.add(Uploads(server, agenda, up, orders, reminders))
        outlooks = server.add(Outlooks(server, agenda, executor, uploads, down.resource, wires, neighbourhoods))
        downlink = server.add(Downlink(server, agenda, down, orders, reminders, gatherings, outlooks))
        server.add(DecisionRelay(server, agenda, outlooks))

    returns = server.add(Returns(server, wires, outputs, downlink))
    computing = server.add(Computing(server, agenda, executor, orders, reminders, returns.send_back))
    server.add(Executes(server, agenda, orders, uploads, gatherings, wires, computing))
    server.add(Cancels(server, agenda, orders, outputs.free))
    server.add(Reports(server, executor, wires, outputs, outlooks))
    add_background(server, agenda, executor)
    return server
