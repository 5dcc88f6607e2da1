"""Every reader of users' text takes it in the encodings that editors, Excel and PowerShell save."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.cell.files import DEVICE_FIELDS, load_cell
from offramp.decoding import text_of, tidy
from offramp.inputs import opening
from offramp.inputs.graphs import read_graph
from offramp.scenario import load_scenario
from support import fcd
from test_trace_formats import read

ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
NAME = "Straße–é"
DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'


@pytest.fixture(params=ENCODINGS)
def saved(request, tmp_path):
    def save(text, name="file"):
        (tmp_path / name).write_bytes(text.replace("\n", "\r\n").encode(request.param))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text", [f"t,id,x,y\n0,{NAME},0,0\n1,{NAME},9,0\n", DECLARATION + fcd({NAME: [(0, 0, 0), (1, 9, 0)]})]
)
def test_a_trace(saved, text):
    trace = load_scenario({"mobility": {"trace": saved(text), "start_s": 1}}).trace
    assert trace.ids == [NAME]
    assert trace.samples["x_m"].tolist() == [0, 9]


def test_a_log_of_round_trips(saved):
    scenario = load_scenario({"network": {"radio": {"trace": saved("time;rtt (µs)\n0;20000\n")}}})
    assert scenario.link_traces["radio"].round_trips_s == pytest.approx([0.02])


def test_a_site_list(saved):
    assert load_scenario({"rsus": saved(f"id,x,y\n{NAME},1,2\n", "sites.csv")}).rsu_ids == [NAME]


@pytest.mark.parametrize(
    "text",
    [
        f'digraph {{ "{NAME}" }}',
        f'{{"nodes": [{{"id": "{NAME}"}}], "links": []}}',
        f'{DECLARATION}<adag><job id="{NAME}"/></adag>',
    ],
)
def test_a_task_graph(saved, text):
    assert list(read_graph(saved(text)).work) == [NAME]


def test_a_scenario(saved):
    assert load_scenario(saved(f"rsus: [{{id: {NAME}, x_m: 0}}]\n", "s.yaml")).rsu_ids == [NAME]


def test_a_cell_s_devices(saved):
    values = ["1e6" if field == "cpu_hz" else "1" for field in DEVICE_FIELDS]
    text = f"id,{','.join(DEVICE_FIELDS)}\n{NAME},{','.join(values)}\n"
    assert [device.id for device in load_cell(saved(text, "devices.csv")).devices] == [NAME]


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=30))
def test_valid_utf_8_is_always_utf_8(text):
    assert text_of(f"id: {text}".encode()) == tidy(f"id: {text}")


@pytest.mark.parametrize("word", ["ß", "München", "São Paulo", "°", "€5", "“x”", "Ærø", "m/s²", "ÉCOLE"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_one_word_is_enough_to_tell_the_encoding(word, encoding):
    assert text_of(f"id,x\n{word},1\n".encode(encoding)) == f"id,x\n{word},1\n"


@pytest.mark.parametrize("shift", range(3))
def test_a_letter_that_the_sample_cuts_in_two_is_still_utf_8(tmp_path, monkeypatch, shift):
    monkeypatch.setattr(opening, "_ENCODING_BYTES", 20 + shift)
    assert read(tmp_path, gzip.compress("t,id,x,y\n0,北京北京北京,0,0".encode())).ids == ["北京北京北京"]


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "gbk"])
def test_in_other_code_pages_the_numbers_are_right_and_the_ids_distinct(tmp_path, encoding):
    names = ["такси", "автобус"] if encoding == "cp1251" else ["東京", "北京"]
    text = "t,id,x,y\n" + "".join(f"{t},{name},{9 * t},{at}\n" for at, name in enumerate(names) for t in range(3))
    trace = read(tmp_path, text.encode(encoding))
    assert trace.sample_counts.tolist() == [3, 3]
    assert trace.samples["x_m"].tolist() == [0, 9, 18] * 2
