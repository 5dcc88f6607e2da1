"""What servers, the BS and vehicles agree on about the list of servers: its pace, its limits and its checks."""

import re
from collections.abc import Iterable

from offramp.errors import InputError
from offramp.protocol.checks import BadMessage
from offramp.serving.offers import check_id, checked_position
from offramp.serving.specs import ModelSpec
from offramp.wire.v1.serving_station_pb2 import ListedModel, ServerListing, ServerReport, VehicleReport

PERIOD_S = 1.0
"""Between a server's reports, and between broadcasts."""
CHECK_IN_S = 5.0
"""The longest time between a vehicle's calls to the BS."""
CALL_S = 2.0
MAX_SERVERS = 500
MAX_LISTED_MODELS = 32
LONGEST_TEXT = 200

_FINGERPRINT_LENGTH = 16
_MAX_REPORT_BYTES = 4000
_ADDRESS = re.compile(r"(?P<host>[\w.-]{1,253}|\[[\w:.%]{2,60}\]):(?P<port>\d{1,5})", re.ASCII)
# gRPC would take `unix:1` for the socket file `1`, and not for a host and a port.
_GRPC_SCHEMES = ("dns", "fd", "google-c2p", "ipv4", "ipv6", "unix", "unix-abstract", "vsock", "xds")


def short_fingerprint(spec: ModelSpec) -> str:
    """Return enough of a fingerprint to choose servers by. The link compares the whole."""
    return spec.fingerprint[:_FINGERPRINT_LENGTH]


def list_models(report: ServerReport, specs: Iterable[ModelSpec]) -> None:
    """Add as many of the models to the report as it has room for, and note if any is left out."""
    for spec in specs:
        model = ListedModel(name=spec.name, fingerprint=short_fingerprint(spec))
        # Half is kept for the rest of the report.
        if len(report.models) < MAX_LISTED_MODELS and report.ByteSize() + model.ByteSize() <= _MAX_REPORT_BYTES // 2:
            report.models.append(model)
        else:
            report.may_have_others = True


def check_vehicle_report(report: VehicleReport) -> None:
    if max(len(report.fingerprint), len(report.failure)) > LONGEST_TEXT:
        raise BadMessage(f"a fingerprint or a failure may have {LONGEST_TEXT} characters at most")
    try:
        check_id(report.id)
    except InputError as error:
        raise BadMessage(str(error)) from None


def check_report(report: ServerReport) -> None:
    """Raise BadMessage unless a vehicle can safely act on the report."""
    if report.ByteSize() > _MAX_REPORT_BYTES or len(report.models) > MAX_LISTED_MODELS:
        raise BadMessage(f"a report may have {_MAX_REPORT_BYTES:,} bytes and {MAX_LISTED_MODELS} models at most")
    parts = _ADDRESS.fullmatch(report.address)
    if not parts or not 0 < int(parts["port"]) <= 65535 or parts["host"].lower() in _GRPC_SCHEMES:
        raise BadMessage(f"`{report.address[:LONGEST_TEXT]}` is not a server's HOST:PORT")
    checked_position(report)


def check_listing(listing: ServerListing) -> None:
    if len(listing.servers) > MAX_SERVERS:
        raise BadMessage(f"it lists over {MAX_SERVERS} servers")
    for report in listing.servers:
        check_report(report)
