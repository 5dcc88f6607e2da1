"""The vehicles: RVs, which have the tasks, and SVs, which lend their computers.

A `request_vehicle` has its `decider` choose an action, by the model's compiled `kernels`. Its `dispatcher` turns that
action's `route` into messages, `offloads` follows the answers, and the `recorder` tells the BS. `pipeline_vehicle` adds
real tensors to that, and users' tasks enter by `job_service` and `intake`. A `service_vehicle` is a server of parts,
with a lease. None of those does I/O: `rv_shard` and `sv_shard` host them behind gRPC.
"""
