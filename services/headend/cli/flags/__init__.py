"""The flags and arguments that several commands share.

A group of flags is a dataclass or a function, and `options.with_flags` adds its parameters to a command. Every flag is
made by `options.option`, which gives it a HEADEND_* variable. A bad value ends the command with exit code 2.
"""
