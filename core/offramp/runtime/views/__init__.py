"""From an RSU's outlook to an open decision, by the same compiled rules as in the simulator.

An RV's process does this for its own policy, and the BS for a joint one. `opener` has the tables, and is the way in.
`loads` and `sv_readings` write what an outlook says into them, and `kernels` lists the places. `user_tasks` adds a task
that no briefing had.
"""
