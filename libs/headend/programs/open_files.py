"""The limit on open files, which is often 1,024 unless a program asks for more."""

import resource


def allow_many_open_files() -> None:
    """Raise the limit on open files to the hard limit, since every connection takes one."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
