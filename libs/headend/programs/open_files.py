"""The limit on open files, which is often 1,024 unless a program asks for more."""

import resource


def allow_many_open_files() -> None:
    """Up to the hard limit. Every connection takes one."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
