"""The audit log's records, for every process that makes them. Inventory stores them all.

`calls` says which RPCs are recorded and what of each, and `records` builds a record. Inventory commits its own with the
change. Operations commits its own to a queue in its database. The other processes have no database, and use a
`sender`. A record takes only values that are listed for it, so a new secret field is left out with no code.
"""
