"""Protects the web port, and serves health on it.

A request passes `limits`, then `auth_middleware`, which applies the same table of rules as gRPC. `origins` refuses
requests that other sites make through a browser. The services bring their own routes.

Invariants:

- A route that has no rule is denied.
- A health probe is never rate-limited, and only a reader sees the problems.
"""
