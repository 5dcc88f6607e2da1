"""Takes an Execute through its legs at a wired server.

Unless it `is_relayed`, it begins with a radio leg here. With a `relay_to`, a wire then takes it on. Without one, it is
computed here once all its data has come, and its result goes to the RSU that can hand it to its RV.
"""

from offramp.model.computing import add_incoming, remove_incoming
from offramp.model.coverage import way_back
from offramp.model.episode import NOBODY
from offramp.protocol.checks import BadMessage, check_execute
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.computing import Computing
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import Order, OrderBook, effective_s
from offramp.runtime.server.uploads import Uploads
from offramp.wire.v1.offloading_pb2 import Execute, Handover, Result
from offramp_rsu.downlink import Downlink
from offramp_rsu.gatherings import UPLOAD, Gatherings, Piece
from offramp_rsu.outputs import Outputs
from offramp_rsu.wires import Wires


class Executes:
    """Admits each Execute, and starts its first leg here. The cloud has no `uploads`."""

    def __init__(
        self,
        server: Server,
        agenda: Agenda,
        orders: OrderBook,
        uploads: Uploads | None,
        gatherings: Gatherings,
        wires: Wires,
        computing: Computing,
    ) -> None:
        self._server = server
        self._agenda = agenda
        self._orders = orders
        self._uploads = uploads
        self._gatherings = gatherings
        self._wires = wires
        self._computing = computing
        server.on(Execute, self._take, self._check)

    def _check(self, execute: Execute) -> None:
        check_execute(self._server.world, execute, self._server.now_s)
        if execute.HasField("onward"):
            raise BadMessage("only an SV sends an upload on by radio")
        if not self._uploads and not execute.is_relayed:
            raise BadMessage("the cloud has no radio; an RSU must relay the upload")

    def _take(self, execute: Execute) -> None:
        if not self._orders.is_fresh(execute):
            return
        self._agenda.catch_up(effective_s(execute))
        order = self._orders.admit(execute)
        if not order:
            return
        if not execute.relay_to:
            self._await_data(order, execute)
        if self._uploads and not execute.is_relayed and order in self._orders.open:
            self._uploads.start(order, execute, lambda at_s: self._pass_on(order, execute, at_s))

    def _await_data(self, order: Order, execute: Execute) -> None:
        computer = self._agenda.computer.resource
        cpu_hz = self._computing.speed_hz(execute)

        def compute(at_s: float) -> None:
            remove_incoming(computer, execute.cycles, cpu_hz)
            self._computing.start(order, execute, at_s)

        add_incoming(computer, execute.cycles, cpu_hz)
        order.undo.append(lambda: remove_incoming(computer, execute.cycles, cpu_hz))
        self._gatherings.gather(order, execute.far_inputs + 1, effective_s(execute), compute)

    def _pass_on(self, order: Order, execute: Execute, at_s: float) -> None:
        """Hand an upload that has ended to the server that computes it, which may be this one."""
        if execute.relay_to:
            self._orders.close(order)
        piece = Piece(execute.sender, execute.task, execute.number, UPLOAD, at_s, order.upload_s, order.hops)
        self._wires.send(execute, piece, execute.relay_to or self._server.name, execute.input_bytes)


class Returns:
    """Sends results back. The cloud has no `downlink`."""

    def __init__(self, server: Server, wires: Wires, outputs: Outputs, downlink: Downlink | None) -> None:
        self._server = server
        self._wires = wires
        self._outputs = outputs
        self._downlink = downlink

    def send_back(self, order: Order, result: Result) -> None:
        """Keep a subtask's output and hand its result to an RSU, or else tell its RV that it is lost."""
        server = self._server
        world = server.world
        execute = order.request
        assert isinstance(execute, Execute)
        rsu = self._way_back(order, execute, result.back_s)
        if rsu == NOBODY:
            result.is_lost = True
            server.outbox.append(result)
            return
        if execute.keeps_output:
            self._outputs.keep(execute)
        destination = world.rsu_ids[rsu]
        if self._downlink and destination == server.name:
            self._downlink.bring_down(result, execute.returned_bytes, execute)
            return

        def hand_over(arrives_s: float) -> None:
            result.timing.wire_s = arrives_s - result.back_s
            result.back_s = arrives_s
            handover = Handover(episode=world.episode, sender=server.name, receiver=destination, result=result)
            handover.destination = destination
            handover.size_bytes = execute.returned_bytes
            handover.key = execute.key
            handover.priority = execute.priority
            handover.due_s = execute.due_s
            server.outbox.append(handover)

        if waiting := self._wires.carry(execute, destination, execute.returned_bytes, result.back_s, hand_over):
            waiting.timing = result.timing

    def _way_back(self, order: Order, execute: Execute, at_s: float) -> int:
        """Return the RSU that hands a result to its RV, or NOBODY. An Execute may leave out its way."""
        world = self._server.world
        here = world.where(order.rv, at_s)
        _, covering = world.nearest_and_covering(here)
        way = world.rsu_rows.get(execute.way or execute.receiver, covering)
        return way_back(world.constants, world.rsus, way, covering, here)
