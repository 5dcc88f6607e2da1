"""A small job that finds nothing compiled runs as Python, with the same numbers."""

import json
import os
import subprocess
import sys

import pytest

from support import ROOT, run, run_json

# It prints a digest of each outcome's and observation's every bit.
DIGESTS = """
import hashlib, sys
import numpy as np
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.scenario.families import study
from offramp.simulator.batch import Batch

names = "coop", "dcom", "greedy", "heft", "tuned", "in-time", "priced", "random"
for number in range(int(sys.argv[1]), int(sys.argv[2])):
    rng = np.random.default_rng(number)
    keys = study(rng) | {"slots": 1}
    keys["request_vehicles"]["count"] = min(keys["request_vehicles"]["count"], 4)
    world = World(load_scenario(keys), number)
    if world.most_subtasks > 6000:
        continue
    name = names[number % len(names)]
    batch = Batch(world, [0])
    (outcome,) = batch.play(load_policy(name))
    parts = [outcome.cost, outcome.delay_s, outcome.energy_j, *batch.observations]
    print(number, name, hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16], outcome.cost.sum())
"""


def digests(first, end, **variables):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", DIGESTS, str(first), str(end)]
    return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()


@pytest.mark.slow
def test_python_and_compiled_code_agree_in_every_bit():
    compiled = digests(0, 24)
    assert len(compiled) > 16
    assert digests(0, 24, NUMBA_DISABLE_JIT="1") == compiled


@pytest.fixture
def just_installed(tmp_path):
    """The variables under which no kernel is found, and whether any has been compiled since."""
    return os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, lambda: any(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    "command",
    [
        ["simulate", "--set=slots=2", "--tasks"],
        ["simulate", "--set=slots=1", "--set=network.radio.delay_s=0.01", "--policy=greedy"],
        ["compare", ROOT / "examples/city.yaml", "--set=slots=1", "--set=request_vehicles.count=3", "--episodes=3"],
    ],
    ids=["simulate", "protocol", "compare"],
)
def test_a_small_job_compiles_nothing_and_prints_the_same(just_installed, command):
    variables, has_compiled = just_installed
    first = run(*command, "--json", env=variables)
    assert "is compiling" not in first.stderr
    assert not has_compiled()
    assert json.loads(first.stdout) == run_json(*command)


STEPS = """
import offramp
env = offramp.env.gym_env({"slots": 1})
_, info = env.reset(seed=0)
is_over = False
while not is_over:
    observation, reward, is_over, _, info = env.step(info["action_mask"].nonzero()[0][-1])
    print(reward, [part.tolist() for part in observation.values()])
print(info["summary"])
"""


def test_an_environment_begins_uncompiled_with_the_same_observations_and_rewards(just_installed):
    variables, has_compiled = just_installed
    first, compiled = (subprocess.check_output([sys.executable, "-c", STEPS], env=one) for one in (variables, None))
    assert not has_compiled()
    assert first == compiled


GROWING = """
import sys
from offramp.model import jit, uncompiled
from toy import answer
with uncompiled.Job(uncompiled.MOST_SUBTASKS):
    print(answer(), jit.is_compiled(answer))
    with uncompiled.Job(uncompiled.MOST_SUBTASKS + 1 if sys.argv[1] == "large" else 1):
        uncompiled.Job.spent_s += 99 * (sys.argv[1] == "long")
        print(answer(), jit.is_compiled(answer))
print(uncompiled.Job.spent_s > 0)
"""
TOY = "from offramp.model.jit import kernel\n@kernel\ndef answer(): return 7"


@pytest.mark.parametrize(("job", "compiles"), [("small", False), ("large", True), ("long", True)])
def test_a_large_or_long_job_compiles_and_later_small_ones_use_that(tmp_path, job, compiles):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(TOY)

    def lines(job):
        return subprocess.check_output([sys.executable, "-c", GROWING, job], cwd=tmp_path, text=True).splitlines()

    assert lines(job) == ["7 False", f"7 {compiles}", "True"]
    *_, has_run_as_python = lines("small")
    assert has_run_as_python == str(not compiles)


WHILE_ANOTHER_COMPILES = """
import subprocess, sys
from numba.core import event
from toy import answer

class StartsAnother(event.Listener):
    def on_start(self, _):
        global other
        other = subprocess.Popen([sys.executable, "-u", "-c", sys.argv[1]], stdout=-1, stderr=-2, text=True)
        print(other.stdout.readline(), end="")

    def on_end(self, _):
        pass

with event.install_listener("numba:compile", StartsAnother()):
    answer()
print(other.communicate()[0], end="")
"""
THE_OTHER = """
from offramp.model import jit
from toy import answer
print(answer(), len(jit._dispatcher(answer.__wrapped__).stats.cache_misses))
"""


def test_a_process_waits_for_the_kernel_that_another_is_compiling(tmp_path):
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(TOY)
    command = [sys.executable, "-c", WHILE_ANOTHER_COMPILES, THE_OTHER]
    waiting, afterwards = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert "is compiling" in waiting
    assert afterwards == "7 0"
