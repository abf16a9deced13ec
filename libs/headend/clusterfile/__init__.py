"""Reads, edits and writes the cluster file, which lists streamers, streams and a previous layout in YAML or JSON.

Reading has two steps. `json_tree` or `yaml_tree` parses the text into a tree in which numbers are still text. Then
`schema` walks the tree by tables of fields, gives each value its type, and has the model validate each record. If there
are problems, the text is parsed again to find their lines and columns. `editing` applies `--set` pairs and JSON patches
through the same schema, and `sheets` imports CSV and M3U files through `editing`. `secrets` reads the passwords that
a file refers to, `references` takes them out of one that is written, and `differences` compares settings.

Invariants:

- A file gives either a valid cluster or a `ClusterFileError` that lists its problems, up to a limit.
- No message repeats a value that may be a password or a key.
- Size, nesting and the expansion of aliases are limited by `headend.model.bounds`.
- What `writing` writes reads back as the same settings.
"""

from headend.clusterfile.errors import ClusterFileError, Position, Problem
from headend.clusterfile.reading import parse_cluster, read_cluster

__all__ = ["ClusterFileError", "Position", "Problem", "parse_cluster", "read_cluster"]
