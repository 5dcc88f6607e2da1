"""The shares of a `reserved` resource, as its load travels."""

from offramp.model.resource import RESERVED, Load
from offramp.wire.v1.offloading_pb2 import Shares


def tell_shares(load: Load, shares: Shares) -> None:
    """Write a load's shares into a message's field. Under any other discipline, that is left out."""
    if load.discipline == RESERVED:
        shares.held = load.held_shares
        shares.waiting = max(load.waiting_shares, 0.0)  # Sums of shares may round below that.
        shares.incoming_spare = max(load.incoming_spare, 0.0)


def take_shares(shares: Shares, load: Load) -> None:
    load.held_shares = shares.held
    load.waiting_shares = shares.waiting
    load.incoming_spare = shares.incoming_spare
