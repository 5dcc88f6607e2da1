"""The services' I/O: gRPC, Redis and TLS.

`transport` sets up servers and channels. A process joins a base station by `joining`, and the station takes it in by
`admitting`. A `shard` is a joined process that plays episodes. Its members' messages travel on the streams in `links`,
and snapshots and events on the Redis `bus`. Users' programs reach a run through `finding` and `caller`.
"""
