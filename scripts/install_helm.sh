#!/usr/bin/env bash
# Puts Helm where the tests look for it, unless it is on the PATH or there is no micromamba to install it with.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! command -v helm >/dev/null && [ ! -x .cache/helm/bin/helm ] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/.cache/helm" --channel conda-forge 'kubernetes-helm=4'
fi
