"""A user's function: `--policy FILE.py:FUNCTION`."""

import importlib
import math
import shutil
import sys

import pytest
from hypothesis import given

import offramp
from offramp.policies import load_policy
from offramp.policies.kept import keep_policy
from strategies import drawn_scenarios
from support import ROOT, listed, run, run_json, saved, subtask, subtask_rows, task
from virtual_clock import VirtualTestbed

GREEDY = """
def choose(decision):
    print("talk that must not reach the JSON")
    w = decision.delay_weight
    return min(decision.places, key=lambda p: w * p.expected_delay_s + (1 - w) * p.expected_energy_j)
"""


def greedy(decision):
    return min(decision.places, key=lambda place: place.expected_cost)


def any_place(decision):
    return decision.places[int(decision.random * len(decision.places))].name


@given(drawn_scenarios())
def test_functions_give_exactly_the_results_of_the_plain_policies(scenario):
    for function, name in ((greedy, "greedy"), (any_place, "random")):
        mine = offramp.simulate(scenario, function, episodes=2, tasks=True)
        assert mine | {"policy": name} == offramp.simulate(scenario, name, episodes=2, tasks=True)


def test_a_decision_says_the_same_in_the_simulator_and_live():
    graph = [subtask("a"), subtask("b", 1e3, 2e6, after=["a"]), subtask("c", after=["a"])]
    scenario = listed(svs=[80], tasks=[task("t", "rv-0", *graph, release_s=0.5, deadline_s=2)])
    simulated = []
    live = []
    offramp.simulate(scenario, lambda decision: simulated.append(decision) or "sv-0")
    VirtualTestbed(scenario, lambda decision: live.append(decision) or "sv-0").play()
    assert live == simulated

    first, second, _ = simulated
    assert first.time_s == 0.5
    assert first.task.id == "t"
    assert first.task.deadline_s == 2
    assert first.vehicle.x_m == 50
    assert first.subtask.successors == ("b", "c")
    assert ([part.id for part in first.remaining]) == ["b", "c"]
    assert second.subtask.id == "c"
    assert second.subtask.predecessors == ("a",)
    assert second.remaining[0].cycles == 2e6
    assert [(place.name, place.kind, place.server) for place in first.places] == [
        ("local", "local", None),
        ("mec", "mec", "rsu-0"),
        ("sv-0", "sv", "sv-0"),
    ]
    sv = first.places[2]
    later = second.places[2]
    assert sv.distance_m == 30
    assert sv.contact_s == math.inf
    assert sv.held is False
    assert later.held is True
    assert later.budget_left_j == pytest.approx(10 - 1e-27 * 3e9**2 * 90e6)


@pytest.mark.slow
def test_one_file_runs_in_every_command(tmp_path):
    (tmp_path / "rule.py").write_text(GREEDY)
    (tmp_path / "mine.py").write_text("from rule import choose as pick")
    options = ["--policy", "mine.py:pick", "--set=slots=1"]
    here = {"cwd": tmp_path}
    expected = offramp.simulate({"slots": 1}, "greedy")["mean_cost"]
    assert run_json("simulate", *options, **here)["mean_cost"] == expected
    assert run_json("compare", *options, "--episodes=10", **here)["policies"]["mine.py:pick"]["verdict"] == "identical"
    live = run_json("up", *options, "--out=run", **here)
    assert live["finished"] == 20
    assert live["ideal"]["mean_cost"] == expected
    assert {"mec", "sv"} <= set(subtask_rows(tmp_path / "run").place.str[:3].str.rstrip("-"))
    assert run_json("loadtest", *options, "--rate=100", "--seconds=0.3", **here)["decisions"] == 30


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (
            "def choose(d):\n    return 1 / 0",
            r"failed on subtask `a` of task `t` .* ZeroDivisionError.*mine.py, line 2",
        ),
        (
            "def choose(d): return 'sv-9'",
            r"picked `sv-9`, which is not open, on subtask `a` of task `t`.*: local, mec$",
        ),
        ("def choose(d): pass", "picked None, which is no place"),
        ("def choose(d): raise SystemExit(0)", "failed on subtask `a`"),
        ("def choose(): pass", "TypeError"),
        ("def choose(d:", "cannot be loaded: SyntaxError"),
        ("\nimport no_such_module", r"cannot be loaded: ModuleNotFoundError.*line 2"),
        ("choose = 3", "has no function `choose`"),
    ],
)
def test_a_wrong_function_is_named_with_its_decision(tmp_path, source, cause):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(offramp.InputError, match=rf"mine\.py.*{cause}"):
        offramp.simulate(listed(), f"{tmp_path}/mine.py:choose")


def test_a_function_that_fails_only_live_ends_the_run_and_is_named(tmp_path):
    (tmp_path / "mine.py").write_text("import sys\ndef choose(d): return 'mec' if 'up' in sys.argv else d.nothing")
    result = run("up", saved(listed(), tmp_path), "--policy=mine.py:choose", cwd=tmp_path)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert "policy `mine.py:choose` failed on subtask `a` of task `t`" in result.stderr


def test_the_tutorials_policy_beats_greedy():
    result = offramp.compare(policies=[f"{ROOT}/examples/polite.py"], episodes=20)
    assert next(iter(result["policies"].values()))["verdict"] == "better"


def versions(tmp_path, source, module="params.py"):
    for version, place in (("v1", "mec"), ("v2", "local")):
        (tmp_path / version / module).parent.mkdir(parents=True)
        (tmp_path / version / module).write_text(f"PLACE = {place!r}".ljust(20))
        (tmp_path / version / "mine.py").write_text(source)
    return [f"{tmp_path}/{version}/mine.py" for version in ("v1", "v2")]


@pytest.mark.parametrize(
    ("module", "source"),
    [
        ("params.py", "import params\ndef choose(d): return params.PLACE"),
        ("params.py", "def choose(d):\n    import params\n    return params.PLACE"),
        ("params.py", "import importlib\nP = importlib.import_module('params')\ndef choose(d): return P.PLACE"),
        ("lib/params.py", "def choose(d):\n    from lib import params\n    return params.PLACE"),
        ("lib/__init__.py", "from lib import PLACE\ndef choose(d): return PLACE"),
        (
            "lib/params.py",
            "import sys\nsys.path.insert(0, __file__[:-7] + 'lib')\n"
            "def choose(d):\n    import params\n    return params.PLACE",
        ),
        (
            "params.txt",
            "text = open(__file__[:-7] + 'params.txt').read()\ndef choose(d): return text.split(chr(39))[1]",
        ),
    ],
)
def test_each_policy_has_its_own_neighbours_and_its_fingerprint_covers_them(tmp_path, module, source):
    v1, v2 = versions(tmp_path, source, module)
    result = offramp.compare({"slots": 1}, [v1, v2], 2)["policies"]
    assert [result[name]["mean_cost"] for name in (v1, v2)] == [result[name]["mean_cost"] for name in ("mec", "local")]
    assert not {"params", "lib"} & sys.modules.keys()

    assert load_policy(v1).fingerprint != load_policy(v2).fingerprint
    (tmp_path / "v1" / module).write_bytes((tmp_path / "v2" / module).read_bytes())
    assert load_policy(v1).fingerprint == load_policy(v2).fingerprint
    assert offramp.simulate({"slots": 1}, v1)["places"]["local"] == 1


def test_a_module_of_the_calling_program_is_neither_used_nor_lost(tmp_path, monkeypatch):
    v1, _ = versions(tmp_path, "import params\ndef choose(d): return params.PLACE")
    monkeypatch.syspath_prepend(tmp_path / "v2")
    own = importlib.import_module("params")
    try:
        assert offramp.simulate({"slots": 1}, v1)["places"]["mec"] == 1
    finally:
        assert sys.modules.pop("params") is own


def test_a_kept_policy_outlives_its_files(tmp_path):
    policy = load_policy(versions(tmp_path, "def choose(d):\n    import params\n    return params.PLACE")[0])
    kept = keep_policy(policy, tmp_path)
    shutil.rmtree(tmp_path / "v1")
    assert load_policy(kept).name == policy.name
    assert load_policy(kept).fingerprint == policy.fingerprint
    assert offramp.simulate({"slots": 1}, kept)["places"]["mec"] == 1


def test_a_file_that_a_policy_leaves_open_is_whole_after_the_command(tmp_path):
    code = "log = open('log.txt', 'w')\ndef choose(decision):\n    log.write('x')\n    return 'local'\n"
    (tmp_path / "mine.py").write_text(code)
    decisions = run_json("simulate", "--policy=mine.py", "--set=slots=1", cwd=tmp_path)["decisions"]
    assert (tmp_path / "log.txt").read_text() == "x" * decisions
