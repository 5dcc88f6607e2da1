"""Helm, for the chart's tests."""

import os
import shutil
import subprocess

import pytest

from support import ROOT

CHART = ROOT / "deploy/offramp"


def environment(kubeconfig):
    """Helm's own variables could name another cluster than that file does."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBERNETES_"))}
    return kept | {"KUBECONFIG": str(kubeconfig)}


def helm(*arguments, kubeconfig=os.devnull):
    if not (program := shutil.which("helm") or shutil.which(ROOT / ".cache/helm/bin/helm")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Helm is not installed")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, env=environment(kubeconfig), capture_output=True, text=True, check=False)


def output(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
