"""The `headend` command: the client commands, and the process that hosts the services.

`main` registers one function from `commands` for each command. A client command reads its flags (`flags`), calls the
services (`remote`), gets plain dictionaries back, and prints them as a table or as JSON (`terminal`). `edits` holds the
steps that commands which change settings share. `hosting` builds the services for `up` and `serve`.

Invariants:

- Commands, flags, their variables, exit codes and JSON fields are public (docs/compatibility.md).
- gRPC, protobuf, SQL and Kafka are imported inside the command that needs them, so that `--help` starts quickly.
- Results go to standard output. Errors, questions and progress go to standard error.
- An expected failure is a `CommandError`. It ends the command with one message and no traceback.
"""
