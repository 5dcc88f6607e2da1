"""Many trainings and simulations at once: `offramp sweep` and `offramp reproduce`."""
