"""The names of the orphans that wait for an operator, kept across restarts."""

import json
import logging
from pathlib import Path

from headend.agent.control.data_folder import write_private

_VERSION = 1
log = logging.getLogger(__name__)


def load_hold(path: Path) -> frozenset[str] | None:
    """Return the held orphans' names, or None if the file cannot be understood, so that any may have been held."""
    try:
        match json.loads(path.read_bytes()):
            case {"version": version, "held": list(names)} if version == _VERSION:
                return frozenset(map(str, names))
    except FileNotFoundError:
        return frozenset()
    except (OSError, ValueError):
        pass
    log.warning("%s is damaged or from a later version; every unaccounted orphan will wait for approval", path)
    return None


def save_hold(path: Path, held: frozenset[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, json.dumps({"version": _VERSION, "held": sorted(held)}).encode(), durable=True)
