"""Gives SQLite and PostgreSQL one asynchronous interface, with migrations.

`database` runs a plain function as one transaction on a worker thread. `engine` opens a URL, `schema` migrates one
service's tables, and `bulk` writes many rows at once. For PostgreSQL, `hosts` finds the primary, and `watchdog`
fails the calls that wait for a silent server, by what `activity` learns from it.

Invariants:

- A read sees one snapshot, and a write that has returned is durable.
- `DatabaseDownError` means try again, and a write may or may not be stored. `UnusableDatabaseError` means stop.
"""
