"""coop: one small network scores each open place, and is trained on the fleet's cost in scenarios of every kind.

`plays` plays each episode several times in compiled code, with choices drawn from the `scorer`. `credit` says how much
dearer the tasks around each choice were than in the other plays, and `learner` takes a policy-gradient step on that.
`worlds` says which scenarios are played.
"""
