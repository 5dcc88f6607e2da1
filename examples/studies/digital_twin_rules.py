"""The digital twin's error: the server is slower than the twin believes."""

ERROR_HZ = -0.2e9


def run_s(job):
    return job.default if job.is_local else job.cycles / (job.cpu_hz + ERROR_HZ)
