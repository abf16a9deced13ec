"""Has MediaMTX trust `--media-ca` when it pulls from a peer."""

import ssl
from pathlib import Path

from headend.agent.mediamtx.reserved_file import replace_in_reserve


def trust_environment(authority: Path | None, folder: Path) -> dict[str, str]:
    """Return the variables for MediaMTX, and write the file that they name. Raises OSError.

    The variable takes the place of the system's file, which cameras may need, so the new file holds both.
    """
    if authority is None:
        return {}
    bundle = folder / "authorities.pem"
    files = filter(None, (ssl.get_default_verify_paths().cafile, str(authority)))
    texts = (Path(file).read_text(encoding="utf-8-sig", errors="replace") for file in files)
    replace_in_reserve(bundle, "\n".join([*texts, ""]).encode())
    return {"SSL_CERT_FILE": str(bundle)}
