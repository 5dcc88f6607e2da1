"""What the vehicle and the servers share when they serve real requests, with nothing emulated.

A model is described by a `specs.ModelSpec`, which `loading` reads from a user's files. Its `tensors` cross a `link`
in pieces, while a `meter` measures the link by their acknowledgements. `inference` is the protocol that clients and
backends speak, and `records` are the rows that a vehicle keeps of its requests.
"""
