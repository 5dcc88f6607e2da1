"""The standard gRPC health check."""

from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from offramp.net.tls import Tls

_TIMEOUT_S = 3.0
_OPTIONS = [("grpc.enable_http_proxy", 0)]


def is_serving(address, tls_folder=None):
    if tls_folder:
        channel = Tls(Path(tls_folder)).channel(grpc.secure_channel, address, _OPTIONS)
    else:
        channel = grpc.insecure_channel(address, _OPTIONS)
    with channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_S)
        except grpc.RpcError:
            return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)
