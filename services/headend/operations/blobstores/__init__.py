"""Reads and writes blobs in a local folder, S3 and Azure Blob Storage through one interface.

`registry` resolves a URI to a `Blob` or a `Folder`. Their methods call the blocking `Store` of that kind (`local`, `s3`
or `azure`) in its own pool of threads.

Invariants: a URI outside the configured stores is refused. A blob appears under its name only when it is whole, and
replaces another writer's only with `overwrite`. The same names are valid in every store. No error message holds a key.
"""
