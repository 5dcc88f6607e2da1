"""Mutual TLS: every process shows a certificate of one authority, and accepts only that authority's."""

import re
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import grpc

from offramp.errors import InputError

Channel = TypeVar("Channel")


class Tls:
    """The checked credentials in a `--tls` folder."""

    def __init__(self, folder: Path) -> None:
        authority, certificate, key = (folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
        try:
            self._authority = authority.read_bytes()
            self._certificate = certificate.read_bytes()
            self._key = key.read_bytes()
            # gRPC would take anything here, and fail only when a peer connects.
            ssl.create_default_context(cafile=authority).load_cert_chain(certificate, key, password="")
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else "they are damaged or do not match"
            raise InputError(f"--tls {folder} needs ca.pem, cert.pem and its unencrypted key.pem; {cause}") from None
        self._files = authority, certificate, key
        self._name_options = _name_options(folder / "server-name")

    def server_credentials(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self._key, self._certificate)], self._authority, require_client_auth=True)

    def server_context(self) -> ssl.SSLContext:
        """Return the same credentials for a server that is not gRPC's."""
        authority, certificate, key = self._files
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
        context.load_cert_chain(certificate, key, password="")
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def channel(self, opener: Callable[..., Channel], address: str, options: Sequence[tuple[str, Any]]) -> Channel:
        """Return a channel with these credentials. `opener` is gRPC's `secure_channel`, blocking or not."""
        credentials = grpc.ssl_channel_credentials(self._authority, self._key, self._certificate)
        return opener(address, credentials, [*options, *self._name_options])


def _name_options(path: Path) -> list[tuple[str, str]]:
    """Return the channel options that expect the host name in this file, if there is one, of every server.

    A pod's address is not known when its certificate is made, so all servers' may have one name in its place.
    """
    if not path.exists():
        return []
    name = path.read_bytes().strip()
    if not re.fullmatch(rb"[\w.-]{1,253}", name):
        raise InputError(f"{path} must hold one host name, which every server's certificate has")
    return [("grpc.default_authority", name.decode())]
