"""A Redis for one run, on loopback and with nothing kept on disk. As a program, this is the stand-in."""

import shutil
import sys
from typing import Any

_CHUNK_BYTES = 1 << 20
_WRITE_TIMEOUT_S = 60.0


def redis_command(port: int) -> tuple[str, list[str]]:
    """Return the name of the server that is available, and the command that starts it."""
    for program in ("redis-server", "valkey-server"):
        path = shutil.which(program)
        if path:
            return program, [path, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--appendonly", "no"]
    description = "an embedded stand-in (fakeredis), since no redis-server or valkey-server is on the PATH"
    return description, [sys.executable, "-P", "-m", __name__, str(port)]


def _serve(port: int) -> None:
    from fakeredis import TcpFakeServer  # noqa: PLC0415

    server = TcpFakeServer(("127.0.0.1", port))

    class Handler(server.RequestHandlerClass):  # type: ignore[name-defined, misc]
        """fakeredis's own copies a value again at each newline in it, and hangs up when a reply fills the socket."""

        def setup(self: Any) -> None:
            super().setup()
            self.rfile.readline = lambda: self.rfile.read1(_CHUNK_BYTES) or b""
            with self.connection.dup() as patient:
                patient.settimeout(_WRITE_TIMEOUT_S)
                self.wfile = self.writer.writer = patient.makefile("wb")

    server.RequestHandlerClass = Handler
    server.serve_forever()


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
