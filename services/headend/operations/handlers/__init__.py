"""Holds the function that carries out each type of request. `headend.operations.handler` says how to write one.

Every module here is imported for the first request, and `@handles` registers its functions.

Invariants: a handler is safe to run again from the top. Its module and function name are sent to callers as
`eventHandlerClassName`, so neither may be renamed. Keys of `job.notes` are stored with open operations, so they stay
too.
"""
