"""The wired servers: RSUs and the cloud. `servers` puts each together from its parts, and `service` hosts them.

Beyond every server's parts (`offramp.runtime.server`), a wired one has these:

- `executes` takes an RV's Execute through its legs here.
- `gatherings` holds an order until all its data has come, and `wires` carries data and results to other wired servers.
- `outputs` keeps what was computed here, until its task ends.
- `reports` tells the BS how the server is.

An RSU has a radio too. Its `outlooks` answer RVs' requests, and its `downlink` sends inputs and results down.
Under a joint policy, its `decision_relay` is the RVs' way to the BS.
"""
