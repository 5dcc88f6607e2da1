"""The Open Inference Protocol (KServe's v2), which a vehicle's clients and an RSU's backends speak.

`grpc_messages` and `json_messages` read and write its two forms, and `contents` has what they share.
"""

SERVICE = "inference.GRPCInferenceService"
