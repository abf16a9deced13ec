"""One file for each kind of request. `headend.operations.engine.handler` says what a handler is."""
