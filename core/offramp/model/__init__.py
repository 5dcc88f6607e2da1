"""The rules of the offloading model, each written once for the simulator and the services.

An `episode` has the vehicles, servers and tasks, and `work` what changes while it is played. A subtask goes this way:

1. `tasks` says when its RV decides on it, and the engine fills the RV's `view` of its surroundings.
2. `places` lists the open places. For each, `routes` lists the `legs` that lead there and back, and `estimate` adds
   them up.
3. A policy answers with an `action`, which `subtasks.start_subtask` carries out: it stores that place's route.
4. The engine walks the route. Each leg is a job at a `resource`: a computer, a radio link or a wire.
5. `cost` weighs the task's delay and energy. `failures` says when it ends before its last result.

A rule is a plain function of records. A record is a dataclass in ordinary Python and a row of a table (`tables`) in
compiled code (`jit`). Equation numbers are those of Geng et al. 2023, doi:10.1109/JIOT.2023.3247013.
"""
