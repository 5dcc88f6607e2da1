#!/usr/bin/env bash
# Installs every dependency at exactly its lower bound, in a scratch environment, and runs the tests there.
# The arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Pinned, because a resolver that is asked for the lowest versions passes over a bound that cannot be installed.
.venv/bin/python - >"$scratch/bounds.txt" <<'END'
import tomllib

project = tomllib.load(open("pyproject.toml", "rb"))["project"]
extras = [one for name, ones in project["optional-dependencies"].items() if name != "dev" for one in ones]
for requirement in project["dependencies"] + extras:
    print(requirement.replace(">=", "=="))
END
.venv/bin/uv venv --quiet --python .venv/bin/python "$scratch/venv"
.venv/bin/uv pip install --quiet --compile-bytecode --python "$scratch/venv" --requirement "$scratch/bounds.txt" --editable '.[dev]'

"$scratch/venv/bin/python" -m offramp_testbed.launch.precompile
"$scratch/venv/bin/pytest" "$@"
