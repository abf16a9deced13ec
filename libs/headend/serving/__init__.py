"""Serves gRPC for any of Headend's services.

`server` puts services (`service`) on one port. Each call passes through `auth_interceptor`, which bounds the request
(`entries`), identifies the caller, checks the rule and the throttle, runs the handler and redacts its answer. Handlers
share `filters`, `paging`, `parts` and `progress`.

Invariants:

- No handler of a service runs before its caller is admitted.
- The text of an unexpected exception goes to the log and never to the caller.
- A streaming call ends when its token is revoked.
"""
