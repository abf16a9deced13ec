"""The commands, each in the module of its name. `main` sorts them into the sections of `headend --help`.

A command is a function whose parameters are its flags and whose docstring is its help. Run `make docs` after changing
either. `--help` imports every module here, so a module imports heavy libraries only inside its functions.
"""
