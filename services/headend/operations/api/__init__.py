"""Takes requests from Kafka, HTTP and gRPC, and lets callers read and cancel operations.

Each transport parses its input into a `Request` and passes it to `engine.admission.accept`.

Invariants: a request is confirmed, by a reply or a committed offset, only after it is stored. A batch is stored whole
or not at all. A Kafka record that cannot be parsed becomes a dead letter, and does not hold up the rest.
"""
