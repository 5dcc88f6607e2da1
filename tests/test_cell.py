"""The single cell's mathematics, files and learners."""

import json

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from drawn import assert_shows_its_summary
from offramp import InputError
from offramp.cell import solver
from offramp.cell.actions import decode
from offramp.cell.files import load_cell
from offramp.cell.problem import local_energy_j
from offramp.cell.schedulers import load_scheduler
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.play import cell as results
from offramp_trainer.cell.settings import CellSettings
from offramp_trainer.cell.training import CellTraining
from single_cell import with_cvxpy
from support import ROOT, run, run_json

CASES = ROOT / "tests/cell_cases"
HEADER = "id,input_bits,cycles_per_bit,cpu_hz,energy_j_per_cycle,channel_gain"
TABLE = f"{HEADER}\na,120000.5,1000,5e8,1.5e-10,1e-6\nb,80000,700.25,9e8,1e-10,2e-7\n"
BRIEFLY = ["--set=training.rounds=3", "--set=training.steps=60", "--set=training.replay_size=100"]


@st.composite
def cells(draw):
    count = draw(st.integers(1, 25))
    keys = {"server_cycles": count * draw(st.floats(5e7, 3e8)), "deadline_s": draw(st.floats(0.05, 0.4))}
    keys["bandwidth_hz"] = count * draw(st.floats(2e5, 2e6))
    keys["devices"] = {"count": count, "channel_gain": [draw(st.sampled_from([1e-9, 1e-7, 1e-6])), 1e-6]}
    cell = load_cell(keys).slot(draw(st.integers(0, 2**32)))
    assume(not cell.why_infeasible())
    return cell


def assert_feasible(schedule):
    cell, bits = schedule.cell, schedule.offloaded_bits
    assert ((bits >= 0) & (bits <= cell.input_bits)).all()
    assert ((cell.input_bits - bits) * cell.cycles_per_bit / cell.cpu_hz <= cell.deadline_s * (1 + 1e-12)).all()
    assert bits @ cell.cycles_per_bit <= cell.server_cycles
    assert schedule.air_time_s.sum() <= cell.deadline_s
    sent = schedule.air_time_s * cell.bandwidth_hz * np.log2(1 + schedule.tx_power_w * cell.channel_gain / cell.noise_w)
    assert sent == pytest.approx(bits, rel=1e-6, abs=1e-3)


@pytest.mark.parametrize("path", sorted(CASES.glob("*.expected.json")), ids=lambda path: path.name.split(".")[0])
def test_the_solver_matches_the_case(path):
    expected, found = json.loads(path.read_text()), results.solve(load_cell(str(path).replace(".expected", "")).slot(0))
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-6)


@given(cells())
def test_the_optimum_is_feasible_and_is_cvxpys(cell):
    best, least = solver.optimal(cell), solver.minimum(cell)
    assert_feasible(best)
    assert_feasible(least)
    # Past 10 bit/s/Hz the power is a thousand times the noise's, and cvxpy's own answer loses digits.
    if cell.least_bits.sum() < 10 * cell.bandwidth_hz * cell.deadline_s:
        noise_j = 1e-7 * local_energy_j(cell, 0.0).sum()  # Its tolerance goes by the objective's largest terms.
        assert best.energy_j == pytest.approx(with_cvxpy(cell)[0], rel=1e-5, abs=noise_j + 1e-9)
    assert least.offloaded_bits == pytest.approx(cell.least_bits, rel=1e-12)


@given(cells(), st.data())
def test_every_action_decodes_to_a_feasible_schedule_that_is_no_better_than_the_optimum(cell, data):
    size = 2 * len(cell.ids)
    action = data.draw(st.lists(st.floats(-1, 1) | st.floats(), min_size=size, max_size=size))
    assert_feasible(schedule := decode(cell, np.reshape(action, (2, -1))))
    assert schedule.energy_j >= solver.optimal(cell).energy_j * (1 - 1e-9)


def test_solve_gives_each_devices_grant_and_an_infeasible_cell_is_a_result():
    solved = run_json("cell", "solve", CASES / "unequal-gains.json")
    assert sum(one["energy_j"] for one in solved["devices"]) == pytest.approx(solved["optimal_energy_j"])
    assert list(solved["devices"][0]) == ["id", "offloaded_bits", "air_time_s", "tx_power_w", "energy_j"]
    result = run("cell", "solve", CASES / "paper-table-1.json", "--json")
    assert (result.returncode, json.loads(result.stdout)["feasible"], result.stderr) == (1, False, "")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace(",", ";").replace(".", ","),
        TABLE.replace(HEADER, HEADER + "\n,bit,cycles/bit,Hz,J/cycle,-") + "Total,1,1,1e9,0,1\n",
        "Devices of the lab\n\n" + TABLE.replace(HEADER, HEADER.upper().replace("_", " ")) + ",,,,,\n",
        TABLE.replace(",", "\t") + TABLE.splitlines()[1].replace(",", "\t"),
    ],
)
def test_a_table_of_devices_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "clean.csv").write_text(TABLE)
    (tmp_path / "saved.csv").write_text(text, newline="")
    (tmp_path / "cell.yaml").write_text("devices: saved.csv")
    assert load_cell(tmp_path / "cell.yaml") == load_cell(tmp_path / "clean.csv")
    assert load_cell(tmp_path / "clean.csv").slot(0).cycles_per_bit.tolist() == [1000, 700.25]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("cpu_hz", "speed"), "`cpu_hz` once"),
        (TABLE.replace(HEADER, HEADER + "\n,bit,-,GHz,-,-"), "line 2: `cpu_hz` is in ghz"),
        (TABLE.replace("80000", "-1"), "line 3: `input_bits` must be greater"),
        (TABLE.replace("80000", "80 kbit"), "line 3: `input_bits` must be a finite number"),
        (TABLE.replace("\nb", "\na"), "2 devices have the id `a`"),
        (f"{HEADER}\na,1,1,1e9,0,1".replace(",", ";").replace("a;1", "a;1,500"), "set `decimal`"),
        (
            f"{HEADER}\na,240.000,1,1e9,0,1".replace(",", ";"),
            "a point in `input_bits` could mark decimals or thousands",
        ),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "devices.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_cell(tmp_path / "devices.csv")


@pytest.mark.parametrize("algorithm", ["spbddpg", "reinforce"])
def test_a_learner_passes_a_threshold_that_its_untrained_network_fails(algorithm):
    file = load_cell({"devices": {"count": 6}})
    training = CellTraining(algorithm, file, 0, CellSettings(rounds=6, steps=500, replay_size=600))
    untrained = CellTraining(algorithm, file, 0, CellSettings(rounds=1, steps=2))
    for one in (training, untrained):
        results.learn(one)
    energies_j = {"trained": training.best["energy_j"], "untrained": untrained.best["energy_j"]}
    found = results.standings(results.solve(file.slot(0)), energies_j)["schedulers"]
    assert found["untrained"]["way_closed"] < 0.8 < found["trained"]["way_closed"]


@pytest.mark.slow
def test_a_trained_actor_is_exported_and_runs_live_on_its_own_cell_alone(tmp_path):
    few, actor = "--set=devices.count=4", tmp_path / "trained/actor.onnx"
    trained = run_json("cell", "train", "spbddpg", few, *BRIEFLY, "--out", actor.parent)
    schedule = load_scheduler(str(actor))(load_cell({"devices": {"count": 4}}).slot(0))
    assert schedule.energy_j == pytest.approx(trained["energy_j"], rel=1e-4)
    assert_shows_its_summary(actor.parent / "training.png")
    write_run_page(RunFolder(actor.parent))
    assert "spbddpg" in (actor.parent / "report.html").read_text()
    with pytest.raises(InputError, match="a single cell's actor"):
        load_policy(actor)
    live = run_json("cell", "up", few, "--scheduler", actor, "--slots=3", "--time-scale=10", "--out", tmp_path / "live")
    assert (live["finished"], live["fallbacks"], live["gap"] > 0.01) == (12, 0, True)
    result = run("cell", "up", "--scheduler", actor, cwd=tmp_path)
    assert (result.returncode, "trained without device `ue-4`" in result.stderr) == (2, True)


def test_compare_gives_all_four_schedulers_with_their_gaps():
    found = run_json("cell", "compare", CASES / "default-binding-capacity.json", *BRIEFLY)["schedulers"]
    assert list(found) == ["optimal", "spbddpg", "reinforce", "minimum"]
    for name, one in found.items():
        assert one["gap"] == pytest.approx(one["energy_j"] / found["optimal"]["energy_j"] - 1)
        assert (one["gap"] > 0) == (name != "optimal")
