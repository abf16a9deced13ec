"""Converts between the model's values and the API's protobuf messages, so that the pure cores need no protobuf.

`*_to_proto` writes a value, and `*_from_proto` reads a message that Headend wrote itself. Any other message goes
through `checked_*`, which also validates it and raises InvalidError.

A value that is written and read back is equal to the original. A field that is not set gets the model's default. Enums
are paired by name, so a member that the protos lack fails at import.
"""
