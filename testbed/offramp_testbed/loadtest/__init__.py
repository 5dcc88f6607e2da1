"""`offramp loadtest`: decision latency under an open-loop load, beside a bare baseline.

`harness` starts the services. A `trial` then holds one rate against `vehicles`, which decide with the RV's own code, or
against the `baseline`. `ramp` searches for the highest rate that holds a limit.
"""
