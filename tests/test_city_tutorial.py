"""The city tutorial from its scenario on, in a made-up town that stands in for what SUMO's tools make of a map."""

import gzip
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from maps import blocks, grid_net
from support import ROOT, run

PAGE = ROOT / "docs/tutorials/city.md"
STREETS = 9
BLOCK_M = 200
# Given last, so they replace the page's own values.
SHORTER = ["--episodes=1", "--seeds=1", "--set=slots=1"]


def traffic():
    """Half an hour of 90 vehicles, each of which creeps along one street."""
    steps = []
    for time_s in range(0, 1801, 10):
        vehicles = []
        for number in range(90):
            street_m = BLOCK_M * (number % STREETS)
            along_m = 5 * number + 0.5 * time_s
            x_m, y_m = (along_m, street_m) if number % 2 else (street_m, along_m)
            vehicles.append(f'<vehicle id="{number}" x="{x_m}" y="{y_m}" speed="0.5"/>')
        steps.append(f'<timestep time="{time_s}">{"".join(vehicles)}</timestep>')
    return f"<fcd-export>{''.join(steps)}</fcd-export>"


@pytest.mark.slow
def test_the_page_leads_from_a_towns_files_to_the_late_tasks_for_each_number_of_rsus(tmp_path):
    text = PAGE.read_text()
    (tmp_path / "city.net.xml").write_text(grid_net(STREETS, BLOCK_M))
    (tmp_path / "city.poly.xml").write_text(blocks(STREETS, BLOCK_M))
    (tmp_path / "city.fcd.xml.gz").write_bytes(gzip.compress(traffic().encode()))
    (tmp_path / "city.yaml").write_text(re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])

    for command in re.findall(r"^offramp (.+)", text, re.MULTILINE):
        result = run(*shlex.split(command), *SHORTER * command.startswith("sweep"), cwd=tmp_path)
        assert result.returncode == 0, f"{command}: {result.stderr}"
    code = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)

    late = pd.read_csv(tmp_path / "sizing/sweep.csv").groupby("rsus.count").overall_deadline_miss_rate.mean()
    assert late[10] > late[60]
    assert {path.name for path in tmp_path.glob("*.png")} == {"coverage.png", "sizing.png"}
