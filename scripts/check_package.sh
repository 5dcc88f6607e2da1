#!/usr/bin/env bash
# Installs offramp outside the checkout, from a wheel and then from this repository's git URL. Each must run
# `offramp up` with no PyTorch and no Redis at hand.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/pip wheel --quiet --no-deps --wheel-dir "$scratch" .
.venv/bin/python -m venv "$scratch/venv"
cd "$scratch"

runs() {
    PATH=$scratch/venv/bin offramp up --set slots=1 --out "$1" --json >"$1.json"
    venv/bin/python - "$1" <<'EOF'
import importlib.resources, importlib.util, json, pathlib, sys

name = sys.argv[1]
summary = json.loads(pathlib.Path(f"{name}.json").read_text())
assert summary["finished"] == summary["released"] == 20, summary
assert "<canvas" in pathlib.Path(name, "report.html").read_text()
assert importlib.resources.files("offramp").joinpath("py.typed").is_file()
assert importlib.resources.files("offramp").joinpath("scenario/suite/grid-city.fcd.xml.gz").is_file()
assert not importlib.util.find_spec("torch")
print(f"From the {name}, offramp up finished every task.")
EOF
}

venv/bin/pip install --quiet --no-compile offramp-*.whl
runs wheel
venv/bin/offramp examples
diff --recursive --exclude __pycache__ examples "$checkout/examples"
venv/bin/pip uninstall --quiet --yes offramp
venv/bin/pip install --quiet --no-compile "git+file://$checkout"
runs repository
