"""The cluster file, in YAML or JSON: streamers, streams and a previous layout."""

from headend.clusterfile.errors import ClusterFileError, Position, Problem
from headend.clusterfile.reading import parse_cluster, read_cluster

__all__ = ["ClusterFileError", "Position", "Problem", "parse_cluster", "read_cluster"]
