"""Reads the standard OTEL_* variables. If none names a collector nothing is sent, unlike the SDK's default."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal


class Protocol(StrEnum):
    """The OTLP transports, spelled as in OTEL_EXPORTER_OTLP_PROTOCOL."""

    GRPC = "grpc"
    HTTP = "http/protobuf"


def protocol_for(signal: Literal["TRACES", "METRICS"], variables: Mapping[str, str]) -> Protocol | None:
    """Returns the protocol by which to send a signal, or None if it is not to be sent.

    A ValueError names the variable that is wrong. It never quotes the value, which may hold a key.
    """

    def otlp(setting: str) -> tuple[str, str]:
        names = (f"OTEL_EXPORTER_OTLP_{signal}_{setting}", f"OTEL_EXPORTER_OTLP_{setting}")
        return next(((name, value) for name in names if (value := variables.get(name, "").strip())), ("", ""))

    if variables.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    exporters = set(variables.get(f"OTEL_{signal}_EXPORTER", "").lower().replace(",", " ").split())
    known = ["otlp", "none", *(["prometheus"] if signal == "METRICS" else [])]
    if exporters.difference(known):
        raise ValueError(f"OTEL_{signal}_EXPORTER must be {' or '.join(known)}")
    endpoint_name, endpoint = otlp("ENDPOINT")
    if not ("otlp" in exporters if exporters else endpoint):
        return None
    protocol_name, text = otlp("PROTOCOL")
    try:
        protocol = Protocol(text.lower() or Protocol.HTTP)
    except ValueError:
        raise ValueError(f"{protocol_name} must be {' or '.join(Protocol)}") from None
    if protocol is Protocol.HTTP and endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise ValueError(f"{endpoint_name} must begin with http:// or https://")
    return protocol
