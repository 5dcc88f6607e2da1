import subprocess
import sys

from support import ROOT


def test_the_committed_stubs_are_those_of_the_protos(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate_stubs.py", tmp_path], check=True)
    fresh, committed = (
        {path.relative_to(folder): path.read_text() for end in ("py", "pyi") for path in folder.rglob(f"*_pb2*.{end}")}
        for folder in (tmp_path, ROOT / "core")
    )
    assert fresh
    assert fresh == committed, "run `make generated`"
