"""The base station: it admits shards, keeps the clock, broadcasts snapshots and collects task records."""
