"""The generated reference is that of the code, and leaves nothing out."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import offramp
import offramp.env
from offramp.scenario.schema import Scenario
from offramp_testbed.cli import COMMANDS, load_command

ROOT = Path(__file__).parent.parent
REFERENCE = ROOT / "docs/reference"


def page(name):
    return (REFERENCE / name).read_text(encoding="utf-8")


def dotted_keys(section, prefix=""):
    for key, value in section.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from dotted_keys(value, f"{prefix}{key}.")


def test_the_committed_pages_are_those_of_the_code(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_reference.py", tmp_path], check=True)
    generated = {path.name: path.read_text(encoding="utf-8") for path in tmp_path.iterdir()}
    assert generated.keys() == {"keys.md", "commands.md", "python-api.md"}
    for name, text in generated.items():
        assert page(name) == text, "run `make generated`"
        assert not re.search(rf"{re.escape(str(ROOT))}/|\bat 0x", text)


def test_every_key_has_a_description():
    schema = Scenario.model_json_schema()
    sections = {"Scenario": schema, **schema["$defs"]}
    undescribed = [
        f"{name}.{key}"
        for name, section in sections.items()
        for key, value in section["properties"].items()
        if not value.get("description")
    ]
    assert not undescribed


def test_every_key_of_the_default_scenario_has_a_row():
    text = page("keys.md")
    for key in dotted_keys(Scenario().model_dump()):
        row = key.replace("downlink.", "uplink.")  # Those two share a table.
        assert f"| `{row}` |" in text


def test_a_row_has_the_range_and_the_default():
    assert "| `rsus.cpu_hz` | drawn number, 1000 to 1e18 | `[4e9, 8e9]` |" in page("keys.md")
    assert "| `rsus.count` | whole number, 1 to 2000 | `3` |" in page("keys.md")


@pytest.mark.parametrize(("count", "is_valid"), [(0, False), (1, True), (2000, True), (2001, False)])
def test_editors_know_the_range_of_a_count(count, is_valid):
    validator = jsonschema.Draft202012Validator(json.loads((ROOT / "scenario.schema.json").read_text()))
    assert validator.is_valid({"rsus": {"count": count}}) == is_valid


def test_every_option_stands_under_its_command():
    sections = dict(part.split("\n", 1) for part in page("commands.md").split("\n## offramp ")[1:])
    assert sections.keys() == COMMANDS.keys()
    for words, section in sections.items():
        shown = [parameter for parameter in load_command(words).params if not parameter.hidden]
        assert section.count("\n| `") == len(shown), words


def test_every_export_has_a_heading():
    text = page("python-api.md")
    for module in (offramp, offramp.env):
        for name in module.__all__:
            assert f"### `{module.__name__}.{name}`\n" in text
