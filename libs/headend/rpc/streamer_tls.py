"""Whose certificates this process accepts from streamers: the system's authorities, and those that it is given.

Like the system's own list, this is one setting of the whole process, so that no reader of an archive can miss it.
"""

import ssl
from functools import cache
from pathlib import Path


@cache
def streamer_context() -> ssl.SSLContext:
    """Return the context for every TLS connection to a streamer. It checks the certificate and the host's name."""
    return ssl.create_default_context()


def trust_authority(file: str | Path) -> None:
    """Also accept the streamers' certificates that an authority in this PEM file signed. Raises ValueError."""
    try:
        streamer_context().load_verify_locations(file)
    except ssl.SSLError:
        raise ValueError(f"{file} holds no certificate in PEM form") from None
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None


def untrusted(place: str, error: BaseException) -> str:
    """Say why the certificate of the streamer at `place` was refused, and what cures it."""
    why = str(getattr(error, "verify_message", error)).rstrip(".")
    cure = "it must name the host by which it is reached" if "mismatch" in why else "check it, and --media-ca"
    return f"the certificate of {place} is not trusted ({why}): {cure}"
