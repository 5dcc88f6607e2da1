"""The sample of a whole trace by which RSUs are placed, whichever part is played."""

import gzip

import pytest

from offramp.errors import InputError
from offramp.inputs.traces import TraceSource, read_trace, survey
from offramp_testbed.analysis.inspection import Inspection
from support import fcd

TRACKS = {f"v{at}": [(step, 9.5 * step, 40 * at) for step in range(20 * at, 20 * at + 300)] for at in range(12)}
TABLE = "t,id,x,y\n" + "".join(f"{t},{name},{x},{y}\n" for name, track in TRACKS.items() for t, x, y in track)
DEGREES = {name: [(t, 10 + x / 1e5, 50 + y / 1e5) for t, x, y in track] for name, track in TRACKS.items()}


def surveyed(folder, content, length_s=float("inf"), **keys):
    (folder / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(TraceSource(trace=folder / "trace", **keys), length_s, survey=True)


@pytest.mark.parametrize(
    ("content", "keys"),
    [(TABLE, {}), (fcd(TRACKS), {}), (fcd(DEGREES), {"units": "degrees"})],
    ids=["table", "fcd", "degrees"],
)
def test_any_part_has_the_sites_of_the_whole(tmp_path, content, keys):
    parts = [surveyed(tmp_path, content, 10, start_s=start_s, **keys) for start_s in (None, 100, 450)]
    whole = read_trace(TraceSource(trace=tmp_path / "trace", **keys))
    assert whole.survey_m is None
    for part in parts:
        assert len(part.samples) < len(whole.samples) / 2
        assert part.origin_degrees == whole.origin_degrees
        assert part.rsu_sites_m(3, 5).tolist() == whole.rsu_sites_m(3, 5).tolist()


def test_a_large_file_is_sampled_evenly_and_alike_for_any_part(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "MAX_SURVEYED_CHARACTERS", 30_000)
    monkeypatch.setattr(survey, "_CHUNK_CHARACTERS", 1000)
    content = gzip.compress(fcd(TRACKS).encode())
    whole = surveyed(tmp_path, content)
    assert sorted(set(whole.survey_m[:, 0] / 9.5)) == list(range(0, 520, 8))
    assert surveyed(tmp_path, content, 10, start_s=300).survey_m.tolist() == whole.survey_m.tolist()


def test_a_fault_outside_the_part_is_left_out(tmp_path):
    content = fcd(TRACKS).replace('x="3800.0"', 'x="nan"', 1).replace('time="401"', 'time="400"')
    content = content.replace('<timestep time="450">', '<timestep time="450"><broken')
    trace = surveyed(tmp_path, content[:-40], 10)
    assert 3500 < len(trace.survey_m) < 3600
    assert trace.survey_m[:, 0].max() > 9.5 * 500


def test_inspect_shows_the_sites_of_the_whole_and_refuses_far_ones(tmp_path):
    path = tmp_path / "trace"
    path.write_text(fcd(TRACKS))
    whole = Inspection(path, ["rsus.count=3"], None).facts["sites"]
    assert Inspection(path, ["rsus.count=3", "mobility.start_s=400", "slots=2"], None).facts["sites"] == whole
    (tmp_path / "sites.csv").write_text("id,x,y\nmast,500000,4000000\n")
    with pytest.raises(InputError, match="km from the traffic"):
        Inspection(path, [f"rsus={tmp_path / 'sites.csv'}"], None)
