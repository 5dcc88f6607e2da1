"""The base station: it admits shards, keeps the clock, broadcasts snapshots and collects task records.

`service` is the process, with gRPC and Redis. The logic behind it opens no socket: `run` keeps the folder and the
journal, `current_episode` and its `ledger` know which tasks are open, `aggregator` merges reports into snapshots (one
for each of the `regions` on a long road), and `health` tells who is up. `rollouts` takes in new policies, after a
`trial` in a process of its own. The `scheduler` runs a `joint_policy` on the decisions that `rounds` gathers.
"""
