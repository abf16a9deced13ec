"""What the agent remembers of each archive disk, in its data folder, so that it can say what a lost one held."""

import json
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from headend.agent.control.data_folder import write_private

_VERSION = 1
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class KnownDisk:
    """A disk as it was last seen."""

    mark: str  # empty while the disk has had no room for one, or has been read-only
    mount_point: str
    # By stream: when its first recording began and its last was written, in seconds.
    streams: Mapping[str, tuple[int, int]] = field(default_factory=dict)


def load_known_disks(file: Path) -> dict[str, KnownDisk] | None:
    """Return the known disks by their folders, or None if the file cannot be understood."""
    try:
        saved = json.loads(file.read_bytes())
        if saved["version"] == _VERSION:
            return {
                root: KnownDisk(
                    str(disk["mark"]),
                    str(disk["mount_point"]),
                    {name: (int(start), int(end)) for name, (start, end) in disk["streams"].items()},
                )
                for root, disk in saved["disks"].items()
            }
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        pass
    log.warning("%s is damaged or from a later version; only disks that have a mark are recorded to", file)
    return None


def save_known_disks(file: Path, disks: Mapping[str, KnownDisk]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    content = {"version": _VERSION, "disks": {root: asdict(disk) for root, disk in disks.items()}}
    write_private(file, json.dumps(content).encode(), durable=True)
