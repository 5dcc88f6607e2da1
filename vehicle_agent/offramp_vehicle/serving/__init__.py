"""`offramp serve vehicle`: takes inference requests, and places their stages by measured times.

The fronts turn a client's call into a `requests.Request`. `vehicle` admits it and sees that it ends once. A `race` has
up to three `walks` through a model's stages: the policy's, a rescue and a fallback. `placer` asks the policy, from what
each `server_link` has measured. None of that does I/O, which is in `service` and `dialling`.
"""
