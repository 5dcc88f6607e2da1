"""What a service is made of: members without I/O, and the clock and process that drive them.

A `member` takes a time and a message, and returns what to send. `delays` and `faults` wrap one in the scenario's
network and silences, and the `driver` wakes it by the `clock`. A `server` is a member made of parts, and an `executor`
does its computing.
"""
