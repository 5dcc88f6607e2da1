"""EdgeCloudSim's admission by utilisation, and its quality of experience (QoE)."""

CLOUD_HZ = 75e9

# Until it ends, a task holds a share of a virtual machine in proportion to its class's run time. This much fills one.
EDGE_FULL_S = 5
CLOUD_FULL_S = 20 * 10 / 3  # The cloud's twenty machines, as one


def admits(job):
    full_s = CLOUD_FULL_S if job.cpu_hz == CLOUD_HZ else EDGE_FULL_S
    return job.work_s + job.cycles / job.cpu_hz <= full_s + 1e-6


def run_s(job):
    """A task's real length is within a tenth of its class's."""
    return job.default * (0.9 + 0.2 * job.random)


def task_cost(task):
    """Minus the QoE. That is 100 for a task in time, and falls to 0 at twice the deadline."""
    if task.failed:
        return 0
    if not task.missed:
        return -100
    lateness = min(task.delay_s / task.deadline_s - 1, 1)
    return -100 * (1 - lateness) * (1 - task.attributes.sensitivity)
