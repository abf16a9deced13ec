"""Takes an operation from its acceptance to its result.

`admission` checks a request and stores it. `worker` leases due operations, up to the free slots of each lane, and
renews the leases. `run` calls the handler once. `results` and `retries` turn what it returned or raised into a `Change`
for storage. `cluster` and `scratch` give handlers the other services and a folder to work in.

Invariants: a run stops when its lease cannot be renewed in time. A waiting operation holds no slot. A bug in a handler
fails its operation, never the worker. A running operation is reported as canceled only after its handler has stopped.
"""
