"""Answers the RPCs of `InventoryService`.

`servicer` turns each call into one read or one write. `catalog` and `masks` edit single streams and streamers, `apply`
stores a whole cluster file, and `report_checks` validates reports.

Invariants:

- A refused request stores nothing, and an apply is stored whole or not at all.
- A retry with the same `request_id` gets the first answer and changes nothing.
"""
