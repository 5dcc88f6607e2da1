"""Fetch ResNet-18 from huggingface.co, and write resnet18.onnx and imagenet-labels.txt into the current folder."""

import logging
import sys
import warnings
from pathlib import Path

try:
    import onnxscript  # noqa: F401 - PyTorch's exporter needs it
    import timm
    import torch
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
except ImportError as error:
    sys.exit(f"error: this example needs {error.name}; run `{sys.executable} -m pip install 'offramp[example]'`")

MODEL = "resnet18.a1_in1k"
MODEL_FILE, LABELS_FILE = Path("resnet18.onnx"), Path("imagenet-labels.txt")

if MODEL_FILE.exists():
    sys.exit(f"error: {MODEL_FILE} exists; split that, or remove it first")
try:
    model = timm.create_model(MODEL, pretrained=True).eval()
except (HfHubHTTPError, LocalEntryNotFoundError) as error:
    sys.exit(f"error: cannot reach timm/{MODEL} on huggingface.co: {error}")

# The exporter talks of its own insides.
logging.getLogger("torch.onnx").setLevel(logging.ERROR)
warnings.simplefilter("ignore", FutureWarning)
exported = torch.onnx.export(
    model, (torch.zeros(1, 3, 224, 224),), input_names=["image"], output_names=["logits"], verbose=False
)
classes = timm.data.ImageNetInfo()
LABELS_FILE.write_text("".join(f"{classes.index_to_description(at)}\n" for at in range(1000)), encoding="utf-8")
exported.save(MODEL_FILE)
print(f"Wrote {MODEL_FILE} and {LABELS_FILE}. Next: offramp split {MODEL_FILE} --stages 4 --out resnet")
