"""What `offramp inspect` tells people of each kind of file."""

import json
import shutil
from pathlib import Path

import pytest

from offramp.errors import InputError
from offramp.model.resource import DISCIPLINES
from offramp_testbed.cli.inspect import inspect
from support import ROOT

RELEASED = ROOT / "tests/released/0.1.0"
CITY = ROOT / "examples/grid-city.fcd.xml.gz"


@pytest.fixture
def said(capsys):
    def said(file, *overrides, **options):
        inspect(file, overrides=list(overrides), **options)
        return capsys.readouterr().out

    return said


@pytest.mark.parametrize(
    ("file", "words"),
    [
        (CITY, "Vehicles: 62, with 4,983 positions."),
        (CITY, "RSUs: by default, 3 roadside units"),
        (ROOT / "examples/city-sites.csv", "centre at x 300.0 m, y 390.0 m"),
        (ROOT / "examples/perception.dot", "The longest path has 5 subtasks."),
        (ROOT / "examples/perception.yaml", "- The trace: Positions are in m."),
        (RELEASED / "coop.onnx", "Training: coop."),
        (RELEASED / "fleet.onnx", "1 actor, one for each RV"),
        (RELEASED / "cell-training/actor.onnx", "it schedules 4 devices"),
        (RELEASED / "simulated", "for a cost of 0.1099"),
        (RELEASED / "cell-live", "26.13 mJ a slot"),
    ],
)
def test_each_kind_of_file_is_told_in_words(said, file, words):
    assert words in said(file)


def test_a_log_of_round_trips_has_its_outages_told(said, tmp_path):
    (tmp_path / "link.csv").write_text("time,rtt_ms\n0,20\n1,30\n2,\n4,25\n")
    assert "25 ms at the median" in (text := said(tmp_path / "link.csv"))
    assert "The longest lasts 2 s." in text


def test_a_graph_whose_edges_have_sizes_says_that_they_carry_nothing_unless_data_flows(said, tmp_path):
    graph = tmp_path / "a.dot"
    graph.write_text("digraph { a -> b [bytes=500] }")
    assert "`tasks.data: flows`" in said(graph)
    assert "`tasks.data: flows`" not in said(graph, "tasks.data=flows")


def test_a_comment_above_json_is_refused_as_that(said, tmp_path):
    graph = tmp_path / "a.json"
    graph.write_text('// Mine\n{"nodes": [{"id": "a"}], "links": []}')
    with pytest.raises(InputError, match=r"\A\S*a.json: line 1: not JSON"):
        said(graph)


def test_rsus_that_are_asked_for_are_placed_on_a_trace(said):
    sites = json.loads(said(CITY, "rsus.count=2", as_json=True))["sites"]
    assert [site["id"] for site in sites] == ["rsu-0", "rsu-1"]
    text = said(CITY, "rsus.count=2", "slots=1", vehicle="11")
    assert "Only the part that" in text
    assert "120 s at x 391.8 m, y 198.4 m" in text


@pytest.mark.parametrize("discipline", DISCIPLINES)
def test_every_discipline_has_words(said, discipline):
    assert "and serves " in said(ROOT / "examples/city.yaml", f"rsus.discipline={discipline}")


def test_a_damaged_summary_is_named(said, tmp_path):
    folder = tmp_path / "run"
    shutil.copytree(RELEASED / "simulated", folder)
    (folder / "summary.json").write_text('{"policy": "x"}')
    with pytest.raises(InputError, match="is not as offramp writes it"):
        said(folder)


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("rsus={range_m: 5000}", "An RSU's range is 5,000 m, which covers an RV for about 100% of its time."),
        ("rsus.uplink={channels: 2, discipline: fifo, rate_bps: 5e6}", "2 channels of 5 Mbit/s, and serves in order"),
        ("rsus.downlink.channels=unlimited", "An RSU's downlink has unlimited channels."),
        ("cloud={cores: 1, background: {rate_hz: 2, cycles: 1e9}}", "ask for 20% of the cloud's cycles"),
        ("rsus={capacity: [3, 5], cores: {one_of: [1, 4]}}", "its most jobs: 3 to 5 at an RSU."),
        ("tasks.on_deadline=drop", "Failures: A task is dropped at its deadline."),
        ("tasks.probability=0.3", "in each slot, with a chance of 30%."),
        ("radio={fading: rician, rician_k: 4}", "Rician fading with a K of 4."),
        ("execution=immediate", "decides even while its radio is busy"),
    ],
)
def test_the_keys_of_a_study_are_told_in_words(said, override, words):
    assert words in said(Path("suite:paper"), override)
