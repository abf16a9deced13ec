"""The audit log, as inventory serves it. `storage.audit_log` stores it.

`writes` describes inventory's own writes, `intake` takes the records of other processes, `listing` reads the log, and
`origins` finds the act behind a change of the layout.
"""
