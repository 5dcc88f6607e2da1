"""Generate the gRPC stubs from protos/, into core/ or the folder given."""

import os
import subprocess
import sys
from pathlib import Path

root = Path(__file__).resolve().parent.parent
out = sys.argv[1] if len(sys.argv) > 1 else root / "core"
protos = sorted((root / "protos").rglob("*.proto"))
with_services = [proto for proto in protos if "\nservice " in proto.read_text()]
# protoc looks for mypy-protobuf's plugins on the PATH.
environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={root / 'protos'}"]
subprocess.run([*protoc, f"--python_out={out}", f"--mypy_out=quiet:{out}", *protos], check=True, env=environment)
subprocess.run(
    [*protoc, f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}", *with_services], check=True, env=environment
)
