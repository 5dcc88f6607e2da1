"""What each kind of run shows: its sentences, tables, data frames, figures and terminal output.

Each `mode` in run.json has one subclass of `base.RunKind`, which `registry` finds. `offramp.Result`, the report page,
`offramp inspect` and the commands all ask that class, so none of them tests the mode. A new kind of run needs a module
here, and a line in `registry`.
"""
