"""The `heft` policy: its tables are in `plan`, the algorithm in `planner`, and what an RV makes of it in `policy`.

It plans subtasks whose inputs do not exist yet, so it has times of its own for them, and uses no routes.
"""
