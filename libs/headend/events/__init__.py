"""Defines the two core topics, and reads them one whole write at a time.

`topics` names the topics and their keys. A write is some records followed by a checkpoint, and `commits` holds records
back until their checkpoint arrives. `validation` decides whether a record is intact, and `damage` finds those that the
writer must write again. `leadership` keeps a process standing for election as a topic's writer.
`encrypted` encrypts the secrets in a record.

Invariants:

- A reader never sees part of a write.
- A damaged record never replaces an intact one, and never counts as a deletion.
- A topic in a newer format raises `NewerFormatError`, and is not guessed at.
"""
