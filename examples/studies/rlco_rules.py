"""Vehicular-RLCO's admission by a time horizon, and its penalties."""

HORIZON_S = 0.2
CLOUD_CORES = 100_000


def admits(job):
    """The cloud takes anything. Any other computer takes only what it will finish within the horizon."""
    wait_s = 0 if job.jobs < job.cores else job.work_left_s / job.cores
    return job.cores == CLOUD_CORES or wait_s + job.cycles / job.cpu_hz <= HORIZON_S


def task_cost(task):
    """1,000 for a rejected task. A late one costs 100, and 1 more for each millisecond."""
    if task.failed:
        return 1000
    return 100 + 1000 * (task.delay_s - task.deadline_s) if task.missed else 0
