"""The client-master study's channel, energy and cost."""

import math

LONGEST_S = 1


def link_rate_bps(link):
    """Each device has a gain of its own, wherever it is."""
    snr_per_w = 10 ** (link.vehicle_attributes.gain_db / 10)
    return link.bandwidth_hz * math.log2(1 + link.tx_power_w * snr_per_w)


def compute_energy_j(job):
    """The study's energy has one factor of the speed, and not the usual two."""
    return 5e-27 * job.cpu_hz * job.cycles


def task_cost(task):
    """The mean of energy and delay. Time past the deadline counts twice, and time past a second not at all."""
    delay_s = min(task.delay_s, LONGEST_S)
    late_s = max(delay_s - task.deadline_s, 0)
    return (task.energy_j + delay_s + late_s) / 2
