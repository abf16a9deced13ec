"""The commands, each in the module of its name. `main` sorts them into the sections of `headend --help`."""
