"""`offramp suite`, and its scenarios by name."""

import hashlib
import json
import re
from statistics import geometric_mean

import pandas as pd
import pytest

import offramp
from drawn import assert_shows_its_summary
from offramp.defaults import DEFAULT_SUITE_EPISODES
from offramp.scenario import load_scenario
from offramp.scenario.shipped import SUITE_VERSION, suite_files
from support import ROOT, run, run_json


def test_the_scenarios_are_many_and_none_overloads_greedy():
    assert len(suite_files()) >= 10
    assert load_scenario("suite:paper").keys() == load_scenario().keys()
    for name in suite_files():
        summary = offramp.simulate(f"Suite:{name.upper()}", "greedy", 20)
        assert not summary["overloaded"] and not summary["inputs"].get("idle_keys"), name


def test_a_version_of_the_suite_never_changes():
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(suite_files()["paper"].parent.iterdir())))
    assert SUITE_VERSION == 2
    assert DEFAULT_SUITE_EPISODES == 100
    assert digest.hexdigest()[:12] == "0719aaf095cf"


def test_the_list_says_what_each_is_and_where_its_file_lies():
    scenarios = run_json("suite", "--list")["scenarios"]
    assert list(scenarios) == list(suite_files())
    assert load_scenario(scenarios["city"]["file"]).keys() == load_scenario("suite:city").keys()
    assert re.search("crowd +A jam", run("suite", "--list").stdout)


def test_an_unknown_scenario_is_refused_with_the_names():
    with pytest.raises(offramp.InputError, match="no scenario `town`; give one of suite:paper, "):
        offramp.simulate("suite:town")


def test_the_command_gives_a_table_a_figure_and_the_ratios_that_simulate_gives(tmp_path):
    mine = f"{ROOT}/examples/polite.py"
    result = run("suite", "--policy", mine, "--policy=priced", "--episodes=1", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert f"Suite version {SUITE_VERSION}" in result.stdout and "not the defaults" in result.stdout
    policy = json.loads((tmp_path / "summary.json").read_text())["policies"][mine]
    ratios = policy["scenarios"]
    assert list(ratios) == list(suite_files())
    assert policy["geometric_mean"] == geometric_mean(ratios.values())
    assert policy["worst"] == max(ratios.values())
    for name, reference in (("city", "greedy"), ("slow-link", "greedy"), ("actions", "tuned")):
        own, other = (offramp.simulate(f"suite:{name}", one)["mean_cost"] for one in (mine, reference))
        assert ratios[name] == pytest.approx(own / other)
        assert re.search(rf"{name} +{ratios[name]:.3f}", result.stdout)
    assert_shows_its_summary(tmp_path / "suite.png")
    assert len(pd.read_csv(tmp_path / "suite.csv")) == 4 * len(ratios)
    assert run("report", tmp_path).returncode == 0
    assert all(part in (tmp_path / "report.html").read_text() for part in ("suite.png", "geometric mean"))


def test_the_manual_has_the_figures_of_priced():
    page = (ROOT / "docs/results/suite.md").read_text()
    rows = dict(re.findall(r"^\| `([a-z0-9-]+)` \|.*\| ([\d.]+) \| [\d.]+ \|$", page, re.M))
    ratios = offramp.suite("priced")["policies"]["priced"]["scenarios"]
    assert {name: float(ratio) for name, ratio in rows.items()} == pytest.approx(ratios, abs=0.002)
