"""A Redis for one run, on loopback and with nothing kept on disk. As a program, this is the stand-in."""

import shutil
import sys


def redis_command(port: int) -> tuple[str, list[str]]:
    """What will serve, in words, and the command that starts it."""
    for program in ("redis-server", "valkey-server"):
        if path := shutil.which(program):
            return program, [path, "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--appendonly", "no"]
    description = "an embedded stand-in (fakeredis), since no redis-server or valkey-server is on the PATH"
    return description, [sys.executable, "-P", "-m", __name__, str(port)]


if __name__ == "__main__":
    from fakeredis import TcpFakeServer

    TcpFakeServer(("127.0.0.1", int(sys.argv[1]))).serve_forever()
