"""What the README and the tutorial tell a newcomer to do, and the files that editors read."""

import json
import re
import shlex
import shutil
import subprocess

import jsonschema
import pytest
import yaml

from support import CASES, FEW_PROCESSES, ROOT, case, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SCHEMA = ROOT / "scenario.schema.json"

# Given last, so they replace the page's own values.
SHORTER = {
    "offramp up": f"--set=slots=1 {' '.join(FEW_PROCESSES)}",
    "offramp compare": "--set=slots=2 --episodes=10 --replays=5",
    "offramp suite": "--episodes=1",
    "offramp loadtest": "--seconds=0.3 --rate=50 --limit-ms=0.001",
    "offramp train": "--set=training.updates=2 --set=training.validation_episodes=1",
    "offramp reproduce": "--help",  # test_sweeps.py runs it.
    "offramp cell up": "--slots=2",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorials/first-study.md", "docs/how-to/rules.md", "docs/how-to/own-study.md"]
)
def test_every_command_of_the_page_runs(tmp_path, page):
    text, folders = (ROOT / page).read_text(), []
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for name, code in re.findall(r"`(\w+\.\w+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(code)
    lines = filter(None, "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines())
    for words in (shlex.split(command, comments=True) for line in lines for command in line.split(" && ")):
        if words[0] == "offramp":
            more = next((more for start, more in SHORTER.items() if shlex.join(words).startswith(start)), "")
            result = run(*words[1:], *more.split(), cwd=tmp_path)
            assert result.returncode == 0, f"{words}: {result.stderr}"
            folders += re.findall("Run folder: (.+)", result.stdout) if "loadtest" in words else []
        elif words[0] == "make":  # `make test-all` runs this, and so cannot be run from it.
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        else:  # test_compose.py runs Compose.
            assert words in (["docker", "compose", "up"], [".", ".venv/bin/activate"])
    for folder in folders:
        assert run("report", folder, cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], path


def test_the_committed_schema_is_current_and_takes_what_offramp_takes():
    assert run("schema").stdout == SCHEMA.read_text(), "run `make generated`"
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))
    for name in CASES:
        validator.validate(json.loads(case(name)[0].read_text()))
    for path in ROOT.glob("examples/*.yaml"):  # As YAML 1.2 reads them, where 1e9 is a number.
        validator.validate(yaml.safe_load(re.sub(r"\b[\d.]+e\d+", lambda one: f"{float(one[0]):f}", path.read_text())))
    validator.validate({"$schema": "x", "rsus": {"cpu_hz": 4e9}, "tasks": {"subtasks": [2, 3], "files": "a.dot"}})
    for wrong in ({"slot": 1}, {"delay_weight": 2}, {"rsus": {"cpu_hz": [1e9]}}, {"rsus": {"cpu_hz": 1}}):
        assert not validator.is_valid(wrong)
