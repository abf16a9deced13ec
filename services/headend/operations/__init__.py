"""Carries out requests from workflow engines, and answers each with a sequence of events.

1. `api` reads a request from Kafka, HTTP or gRPC.
2. `engine` checks it, and `storage` stores it as an operation. Only then is it acknowledged.
3. A worker in `engine` leases the operation and runs its function in `handlers`, which may use `blobstores`, `media`
   and the other services.
4. `storage` writes each change of state in one transaction with the responses that report it.
5. `delivery` sends the stored responses to Kafka and to webhooks.

`service.py` wires these together. A handler is written with `handler.py`, `job.py`, `data.py` and `errors.py`.

Invariants:

- A source and an id name one operation. A duplicate request repeats neither work nor responses.
- An operation's responses are numbered from 1 with no gap, and exactly one of them is final.
- A handler may run more than once for one request, but only the holder of the latest lease can store anything.
- All shared state is in the database, so any number of workers can run, and any of them can crash.
"""
