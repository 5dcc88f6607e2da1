"""The vehicles: RVs, which have the tasks, and SVs, which lend their computers.

A `request_vehicle` asks for an outlook in `decisions`, and has its `decider` choose an action, or asks the BS with one
of `due_decisions`. The model's compiled `kernels` start it. Its `dispatcher` turns that action's `route` into messages,
an upload may wait for the `radio`, and `offloads` follows the answers. `fallbacks` has what it must run itself after
all, `failures` takes failed tasks off the servers, and the `recorder` tells the BS. `pipeline_vehicle` adds real
tensors to that, and users' tasks enter by `job_service` and `intake`. A `service_vehicle` is a server of parts, with a
lease. None of those does I/O: `rv_shard` and `sv_shard` host them behind gRPC.
"""
