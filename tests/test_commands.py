"""What each command loads, and the command line's own wiring."""

import importlib.util
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp_testbed.cli import COMMANDS, app

HEAVY = {"aiohttp", "grpc", "jinja2", "matplotlib", "networkx", "numba", "numpy", "onnx", "onnxruntime", "pandas"}
HEAVY |= {"prometheus_client", "ray", "redis", "rich", "scipy", "torch", "yaml"}


def heavy_libraries_after(*commands):
    code = f"""
import sys
from offramp_testbed.cli import app
for words in {commands}:
    assert app(words.split(), standalone_mode=False) == 0
print(*sys.modules, file=sys.stderr)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    return HEAVY & set(ended.stderr.split())


def test_the_lists_of_commands_and_the_version_load_no_heavy_library():
    assert heavy_libraries_after("--help", "cell --help", "--version") == set()


@pytest.mark.parametrize(
    ("service", "used"),
    [
        ("vehicle", {"grpc", "numpy"}),
        ("rsu", {"grpc", "numpy", "redis"}),
        ("bs", {"grpc", "numpy", "redis", "yaml", "rich"}),
        ("cell devices", {"grpc", "numpy", "yaml", "rich"}),
    ],
)
def test_a_service_loads_only_what_it_uses(service, used):
    assert heavy_libraries_after(f"{service} --help") <= used


def test_every_command_loads_without_an_extra_or_a_compiler():
    loaded = heavy_libraries_after(*(f"{words} --help" for words in COMMANDS))
    assert "matplotlib" in loaded
    assert not loaded & {"torch", "ray", "numba", "onnxruntime"}


@pytest.mark.parametrize(
    "words", ["train dcom --out new", "cell compare", "export run --out new.onnx", "reproduce --out new"]
)
def test_a_missing_extra_names_its_install_command(words, monkeypatch, tmp_path):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "torch" else find_spec(name, *more)
    )
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"-m pip install 'offramp\[train\]'"):
        app(words.split(), standalone_mode=False)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("words", ["--help", "cell --help"])
def test_the_list_of_commands_cuts_no_sentence_short(words):
    assert "..." not in CliRunner().invoke(app, words).output.partition("Commands:")[2]


@pytest.mark.parametrize(("command", "study"), [("compare", "comparison"), ("suite", "suite"), ("sweep", "sweep")])
def test_the_help_names_the_policies_that_are_played_by_default(command, study):
    *others, last = importlib.import_module(f"offramp_testbed.studies.{study}").SHIPPED
    assert f"are {', '.join(others)} and {last}." in COMMANDS[command][1]


def test_the_examples_replace_no_folder(tmp_path):  # scripts/check_package.sh copies them out of a wheel.
    (tmp_path / "city.yaml").write_text("mine")
    with pytest.raises(InputError, match="name a new folder"):
        app(["examples", str(tmp_path)], standalone_mode=False)
    assert (tmp_path / "city.yaml").read_text() == "mine"


def test_the_help_names_every_plain_policy():
    assert ", ".join(PLAIN_POLICIES) in " ".join(CliRunner().invoke(app, ["simulate", "--help"]).output.split())


def test_a_shared_option_is_also_read_from_its_variable():
    ended = CliRunner().invoke(app, ["rsu"], env={"OFFRAMP_LOG_FORMAT": "xml"})
    assert ended.exit_code == 2
    assert "--log-format" in ended.output
