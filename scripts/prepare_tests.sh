#!/usr/bin/env bash
# Installs the programs that the tests use beyond Python's packages, as far as this machine allows.
set -euo pipefail
cd "$(dirname "$0")/.."

has() { command -v "$1" >/dev/null; }
can_install() { [ "$(id -u)" = 0 ] && has apt-get; }
install() { has "$1" || { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1" >/dev/null; }; }

# The tests start hundreds of processes, and each would compile the source anew where Python may not write bytecode.
.venv/bin/python -m compileall -q core/offramp ./*/offramp_*
# Once, and not by every worker at the same time.
.venv/bin/python -m offramp_testbed.launch.precompile
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
.venv/bin/offramp train coop --set slots=1 --set training.updates=1 --set training.varied_share=0 --set training.validation_episodes=1 --out "$scratch" >/dev/null &
.venv/bin/python -c 'import offramp; offramp.compare(None, "hindsight", 2, replays=1); env = offramp.env.vector_env(2); env.reset(); [env.step([0, 0]) for _ in range(99)]'
.venv/bin/offramp simulate --policy greedy --engine model --episodes 3 --set network.radio.delay_s=0.01 >/dev/null
wait $!

if can_install; then
    install redis-server
    install chromium
elif ! has redis-server && ! has valkey-server; then
    echo "No redis-server is on the PATH, so the tests will use the embedded stand-in." >&2
fi

scripts/install_helm.sh

[ "${1:-}" != --no-containers ] || exit 0
docker info >/dev/null 2>&1 || exit 0

if ! docker compose version >/dev/null 2>&1 && [ ! -x .cache/compose/bin/docker-compose ] && has micromamba; then
    # Version 2 builds images by itself; later ones need the buildx plugin.
    micromamba create --yes --quiet --prefix "$PWD/.cache/compose" --channel conda-forge 'docker-compose=2'
fi

if can_install && [ "${OFFRAMP_TEST_IMAGES:-}" != official ]; then
    install debootstrap
    scripts/make_stand_in_image.sh
fi
