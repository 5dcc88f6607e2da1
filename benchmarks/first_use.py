"""A newcomer's first commands: the wall time of each with nothing compiled yet, beside its time once all is.

python benchmarks/first_use.py [WORD …]     # the rows in whose name one of these stands
"""

import os
import subprocess
import sys
import tempfile
import time

OFFRAMP = [sys.executable, "-m", "offramp_testbed"]
AN_EPISODE = """
import offramp
env = offramp.env.gym_env()
env.reset(seed=0)
while not env.step(0)[2]:
    pass
"""
COMMANDS = {
    "`simulate`: an episode of `coop`": [*OFFRAMP, "simulate"],
    "`compare --episodes 1 --set slots=2`": [*OFFRAMP, "compare", "--episodes=1", "--set=slots=2"],
    "an episode of `gym_env`": [sys.executable, "-c", AN_EPISODE],
    "`simulate --policy greedy --episodes 100`": [*OFFRAMP, "simulate", "--policy=greedy", "--episodes=100"],
    "`compare`: 100 episodes of six policies": [*OFFRAMP, "compare"],
    "`up`, until its episode plays": [*OFFRAMP, "up", "--set=slots=1"],
}
PLAYING = "playing episode"


def wall_s(command, folder):
    """Until it ends, or says that a live episode is playing."""
    variables = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}
    began_s = time.monotonic()
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=variables, **pipes) as process:
        lines = [(time.monotonic(), line) for line in process.stderr]
    if process.returncode:
        sys.exit("".join(line for _, line in lines))
    return next((at_s for at_s, line in lines if PLAYING in line.lower()), time.monotonic()) - began_s


def main():
    words = sys.argv[1:] or [""]
    print("| | just installed, s | compiled, s |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as compiled:
        firsts_s = {}
        for name, command in COMMANDS.items():
            if any(word in name for word in words):
                with tempfile.TemporaryDirectory() as fresh:
                    firsts_s[name] = wall_s(command, fresh)
        wall_s([sys.executable, "-m", "offramp_testbed.launch.precompile"], compiled)
        wall_s([sys.executable, "-c", AN_EPISODE.replace("gym_env()", "gym_env({'slots': 30})")], compiled)
        for name, first_s in firsts_s.items():
            print(f"| {name} | {first_s:.1f} | {wall_s(COMMANDS[name], compiled):.1f} |", flush=True)


if __name__ == "__main__":
    main()
