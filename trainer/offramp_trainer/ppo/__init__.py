"""PPO and MAPPO, on the public vector environment.

`learner` gathers a rollout and learns from it. `advantages` turns its late rewards into each decision's advantage.
"""
