"""Takes the secrets out of a cluster file that is being written, and leaves references to them."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from headend.model.logins import encoded_password, source_parts
from headend.model.urls import redacted_referer

# A key in a query or a path, and the /USER/PASSWORD/NUMBER of IPTV panels.
_SECRET_IN_REST = re.compile(
    r"(?:pass|pw|key|token|secret|auth|sig|session|streamid|hdn|policy)[\w-]{0,30}=|@|^(?:/live)?/[^/]+/[^/]+/\d+(?:\.\w+)?$",
    re.IGNORECASE,
)
_LONGEST_STEM = 120


def extract_secrets(document: dict[str, Any], reference: Callable[[str], dict[str, str]]) -> dict[str, str]:
    """Replaces each secret in `document` with `reference(NAME)`, and returns the secrets by name.

    A name is valid for a variable and for a file. It follows from the stream's name, so exports differ little.
    """
    streams = document.get("streams", [])
    stems = [re.sub(r"[^A-Z0-9]", "_", stream["name"].upper())[:_LONGEST_STEM] for stream in streams]
    uses = Counter(stems)
    secrets: dict[str, str] = {}
    for stream, stem in zip(streams, stems, strict=True):
        digest = "_" + hashlib.sha256(stream["name"].encode()).hexdigest()[:12].upper()

        def take(what: str, secret: str, stem: str = stem, digest: str = digest) -> dict[str, str]:
            name = f"STREAM_{stem}_{what}"
            name += digest if uses[stem] > 1 or name in secrets else ""
            secrets[name] = secret
            return reference(name)

        for index, url in enumerate(stream.get("sources", ())):
            stream["sources"][index] = _source(url, str(index + 1) if index else "", take)
        for key in ("play_token", "publish_key"):
            if key in stream:
                stream[key] = take(key.upper(), stream[key])
        options = stream.get("source_options", {})
        if (referer := options.get("referer", "")) != redacted_referer(referer):
            options["referer"] = take("REFERER", referer)
    return secrets


def _source(url: str, number: str, take: Callable[[str, str], dict[str, str]]) -> Any:
    """Returns the entry that reads back as exactly this URL, since any other spelling would restart the stream."""
    parts = source_parts(url)
    has_stream_key = parts.scheme.startswith("rtmp") and parts.rest
    user_is_key = parts.has_login and not parts.password and not parts.scheme.startswith("rtsp")
    if has_stream_key or user_is_key or (parts.password and not parts.user) or _SECRET_IN_REST.search(parts.rest):
        return take(f"SOURCE{number}", url)
    if not (parts.has_login and parts.password):
        return url
    plain, bare = unquote(parts.password), parts._replace(password=None).url()
    if plain.isprintable() and encoded_password(plain) == parts.password:
        return {"url": bare, "password": take(f"PASSWORD{number}", plain)}
    return {"url": bare, "encoded_password": take(f"PASSWORD{number}", parts.password)}
