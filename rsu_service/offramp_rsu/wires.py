"""The wire legs that bring data to a wired server.

Data is announced as it sets off, with the time at which the wire has it there. Its receiver holds it until then.
"""

import math

from offramp.protocol.checks import check_transfer
from offramp.runtime.server.member import Server
from offramp.wire.v1.offloading_pb2 import Transfer
from offramp_rsu.gatherings import UPLOAD, Gatherings, Piece


class Wires:
    def __init__(self, server: Server, gatherings: Gatherings) -> None:
        self._server = server
        self._gatherings = gatherings
        server.on(Transfer, self._take_transfer, lambda transfer: check_transfer(server.world, transfer))

    def send(self, piece: Piece, destination: str, size_bytes: float) -> None:
        """Send on a piece that is here at its `arrives_s`. The destination may be this server itself."""
        server = self._server
        if destination == server.name:
            self._gatherings.take(piece, piece.arrives_s if piece.source == UPLOAD else -math.inf)
            return
        world = server.world
        wire_s = world.wire_s(world.wired_rows[server.name], world.wired_rows[destination], size_bytes)
        fields = piece._replace(arrives_s=piece.arrives_s + wire_s)._asdict()
        server.outbox.append(
            Transfer(episode=world.episode, sender=server.name, receiver=destination, size_bytes=size_bytes, **fields)
        )

    def _take_transfer(self, transfer: Transfer) -> None:
        piece = Piece(*(getattr(transfer, name) for name in Piece._fields))
        self._gatherings.take(piece._replace(arrives_s=transfer.arrives_s + transfer.passage.delay_s))
