"""Gives a stream's sources a new password, which never has to stand on the command line."""

import getpass
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.terminal.interrupts import interruptible
from headend.clusterfile.secrets import secret_from_bytes, secret_from_env, secret_from_file
from headend.model.logins import encoded_password, source_hosts, source_parts
from headend.model.stream import Stream
from headend.serving.filters import Term


def read_password(file: str | None, variable: str | None) -> str | None:
    """Reads the password that the flags name, if they name one. On a terminal, the file `-` is typed twice, unseen."""
    if file is not None and variable is not None:
        raise CommandError("give --password-file or --password-env, not both", BAD_INPUT)
    try:
        if file is None:
            return None if variable is None else secret_from_env(variable)
        with interruptible():
            if file != "-":
                return secret_from_file(Path(file))
            if not sys.stdin.isatty():
                return secret_from_bytes(sys.stdin.buffer.read(2**20), "standard input")
            if (typed := getpass.getpass("New password: ")) != getpass.getpass("Again: "):
                raise ValueError("the two passwords differ")
            return secret_from_bytes(typed.encode(), "the password")
    except (ValueError, EOFError) as error:
        raise CommandError(f"nothing was changed: {str(error) or 'no password was typed'}", BAD_INPUT) from None


def with_password(stream: Stream, password: str, hosts: Sequence[Term]) -> Stream | None:
    """Sets the password of each source that names a user and is on one of `hosts`, if any are given.

    A fallback on another host thus keeps its own. Returns None if there is no such source.
    """
    sources, found = [], False
    for url in stream.sources:
        parts = source_parts(url)
        chosen = not hosts or any(term.matches(host) for term in hosts for host in source_hosts(url))
        if parts.has_login and chosen:
            sources.append(parts._replace(password=encoded_password(password)).url())
            found = True
        else:
            sources.append(url)
    return replace(stream, sources=tuple(sources)) if found else None
