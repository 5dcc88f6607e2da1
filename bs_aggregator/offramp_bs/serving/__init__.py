"""`offramp serve bs`: tells vehicles of the servers that report to it, and of the policies that are rolled out.

The `directory` has who is present, and `rollouts` has who gets which policy. Neither does I/O, which is in `service`,
`kept` and `trial`.
"""
