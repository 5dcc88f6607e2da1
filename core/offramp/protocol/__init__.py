"""What the services say to each other, and what a message must satisfy. It does no I/O.

`messages` names the types that members exchange, and `checks` refuses bad ones. A `briefing` gives a process its share
of an episode, and `network` draws the delay of each link. The definitions themselves are in protos/.
"""
