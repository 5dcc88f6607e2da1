"""`offramp serve rsu`: runs the stages that vehicles send.

A `server` has the models and the queue, and a `session` for each vehicle's link. Only `service` does I/O for them.
"""
