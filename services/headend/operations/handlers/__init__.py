"""One file for each kind of request. `headend.operations.handler` says what a handler is."""
