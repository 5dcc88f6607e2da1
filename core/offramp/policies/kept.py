"""A copy of a policy as it was when a live run began. Its processes load that, so an edit cannot reach the run."""

import json
from pathlib import Path

from offramp.files import write_json
from offramp.policies.best_response import BEST_RESPONSE, BestResponse
from offramp.policies.fleet import FleetPolicy
from offramp.policies.function import FunctionPolicy
from offramp.policies.mix import Mix
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.policy import Layer, PlainPolicy, Policy
from offramp.user_code import sources_from_text

KEPT_FILE = "kept-policy.json"


def keep_policy(policy: Policy, folder: Path) -> Path:
    """Save a copy of the policy in the folder, and return the path to give to `--policy`."""
    kept = {"name": policy.name} | policy.save(folder)
    if "layers" in kept:
        for position, layer in enumerate(policy.layers):
            layer_folder = folder / str(position)
            layer_folder.mkdir()
            keep_policy(policy.policies[layer.name], layer_folder)
    write_json(folder / KEPT_FILE, kept)
    return folder / KEPT_FILE


def load_kept_policy(path: Path) -> Policy:
    """Return the policy that `keep_policy` saved."""
    kept = json.loads(path.read_bytes())
    if "layers" in kept:
        layers = [Layer(*layer) for layer in kept["layers"]]
        policies = {}
        for position, layer in enumerate(layers):
            policies[layer.name] = load_kept_policy(path.parent / str(position) / KEPT_FILE)
        return Mix(layers, policies)
    if "sources" in kept:
        sources = sources_from_text(kept["sources"])
        return FunctionPolicy.from_file(Path(kept["file"]), kept["function"], kept["name"], sources)
    if "models" in kept:
        models = path.with_name(kept["models"])
        if models.is_dir():
            return FleetPolicy(models, kept["name"])
        return OnnxPolicy(models, kept["name"])
    return BestResponse() if kept["name"] == BEST_RESPONSE else PlainPolicy(kept["name"])
