"""Values that the Python functions and the command line share. It imports nothing, so `--help` stays quick."""

DEFAULT_POLICY = "dcom"
DEFAULT_COMPARED_EPISODES = 100
DEFAULT_SUITE_EPISODES = 100
DEFAULT_REPLAYS = 2000
DEFAULT_DEADLINE_S = 1.25
DEFAULT_HOST_HZ = 10e9
MAX_SEED = 2**63 - 1
ENGINES = MODEL, PROTOCOL = "model", "protocol"
DEFAULT_SWEEP_SEEDS = 3
