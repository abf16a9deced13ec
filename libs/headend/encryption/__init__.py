"""Encrypts stored values under the keys of a key file.

`cipher` encrypts and decrypts one value. `key_file` reads and edits the file, and follows it while a server runs.
`headend.sql.encrypted` applies a cipher to columns, and `headend.events.encrypted` to the records of inventory's topic.

Invariants:

- A value says whether it is encrypted and under which key, so plain values and those of any keys may lie side by side.
- A value that cannot be decrypted raises `MissingKeyError`. It is never taken for an empty or a damaged one.
- No error or log line holds a key. A key's id is no secret.
"""
