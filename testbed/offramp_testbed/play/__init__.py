"""Plays episodes, and gives their outcomes. It neither judges nor prints them.

`engines` chooses between the compiled model and `protocol_engine`. `simulation` and `comparison` are jobs that play a
range of episodes. `scheduler` shares such a job's episodes among the processes of `pool`, and gives the results in
order. `sweeps` runs many whole jobs on the same pool or on Ray, and `cell` solves and trains the single cell.
"""
