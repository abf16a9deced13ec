"""Certificates and keys, checked when they are read. gRPC would fail later, and not say which file is at fault."""

import ssl
from pathlib import Path
from typing import NoReturn


class Tls:
    """`ca` signs the other side's certificates; `cert` and `key` are this side's. All are PEM files.

    A client without `ca` trusts the public authorities. A server with `ca` asks every client for a certificate.
    Raises ValueError.
    """

    def __init__(self, ca: str | Path | None = None, cert: str | Path | None = None, key: str | Path | None = None):
        if (cert is None) != (key is None):
            raise ValueError("a certificate and its key must be given together")
        self.ca, self.cert, self.key = _read(ca), _read(cert), _read(key)
        self.web_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if ca is not None:
            _trust(self.web_context, ca)
            # Viewers and probes have no certificate, so the web port asks for one route by route.
            self.web_context.verify_mode = ssl.CERT_OPTIONAL
        if cert is not None and key is not None:
            _present(self.web_context, cert, key)


def _read(file: str | Path | None) -> bytes | None:
    try:
        return None if file is None else Path(file).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None


def _trust(context: ssl.SSLContext, file: str | Path) -> None:
    try:
        context.load_verify_locations(file)
    except ssl.SSLError:
        raise ValueError(f"{file} holds no certificate in PEM form") from None


def _present(context: ssl.SSLContext, cert: str | Path, key: str | Path) -> None:
    def passphrase() -> NoReturn:
        raise ValueError(f"{key} has a passphrase: remove it with `openssl pkey`")

    _trust(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), cert)
    try:
        context.load_cert_chain(cert, key, passphrase)
    except ssl.SSLError as error:
        if error.reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            raise ValueError(f"{key} is not the key of {cert}") from None
        if error.reason and error.reason.endswith(("TOO_SMALL", "TOO_WEAK")):
            raise ValueError(f"{cert} has too weak a key or signature") from None
        raise ValueError(f"{key} holds no private key in PEM form") from None
