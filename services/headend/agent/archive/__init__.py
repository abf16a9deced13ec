"""The recordings on a streamer's disks: finding them, deleting them when told to, and serving them."""

from headend.agent.archive.archives import Archives
from headend.agent.archive.retention import segment_duration

__all__ = ["Archives", "segment_duration"]
