"""`offramp loadtest`: decision latency under an open-loop load, beside a bare baseline."""
