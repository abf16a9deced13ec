"""Writes the secrets that an export takes out of its cluster file."""

import os
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from headend.cli.edits.saving import save_private
from headend.cli.exits import BAD_INPUT, CommandError
from headend.clusterfile.references import extract_secrets


def secret_mover(folder: str | None, variables: str | None, output: str) -> Callable[[dict[str, Any]], None] | None:
    """Returns what moves a document's secrets to the place that the flags name, or None if they name none."""
    if folder is not None and variables is not None:
        raise CommandError("give --secrets-dir or --secrets-env, not both", BAD_INPUT)
    if (place := variables if folder is None else folder) is None:
        return None
    if place in ("", "-") or os.path.realpath(place) == os.path.realpath(output):
        raise CommandError("the secrets need a path of their own, apart from --output", BAD_INPUT)
    return partial(_to_folder, folder=place, output=output) if folder else partial(_to_variables, path=place)


def _to_folder(document: dict[str, Any], folder: str, output: str) -> None:
    """Writes a file for each secret, with references from the folder of `output`."""
    start = os.curdir if output == "-" else Path(output).absolute().parent.resolve()
    relative = Path(os.path.relpath(Path(folder).resolve(), start))
    secrets = extract_secrets(document, lambda name: {"file": (relative / name).as_posix()})
    try:
        if not Path(folder).is_dir():
            Path(folder).mkdir(0o700, parents=True)
            Path(folder, ".gitignore").write_text("*\n")
    except OSError as error:
        raise CommandError(f"cannot make the folder {folder}: {error.strerror}") from None
    for name, secret in secrets.items():
        save_private(f"{secret}\n".encode(), str(Path(folder, name)))


def _to_variables(document: dict[str, Any], path: str) -> None:
    """Writes the secrets as a file for a shell to source."""
    secrets = extract_secrets(document, lambda name: {"env": name})
    save_private("".join(f"export {name}={shlex.quote(secret)}\n" for name, secret in secrets.items()).encode(), path)
