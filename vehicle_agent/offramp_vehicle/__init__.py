"""The vehicles: request vehicles (RVs), which have tasks, and service vehicles (SVs), which lend a CPU."""
