"""`headend key-file`: makes and edits the file whose keys encrypt what the servers store. It calls no server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_json, say
from headend.encryption.cipher import NO_KEY, key_id

File = Annotated[Path, typer.Argument(metavar="FILE")]
KeyId = Annotated[str, typer.Argument(metavar="ID")]
Later = Annotated[
    bool, option("later", "The key encrypts nothing until `key-file use`: give all servers the file first.")
]


def create(file: File, later: Later = False, as_json: AsJson = False) -> None:
    """Make a key file with one key. Keep a copy of it, apart from the backups of the database."""
    from headend.encryption.key_file import new_key, write_keys

    key = new_key()
    with _refusing():
        write_keys(file, [None, key] if later else [key], replace=False)
    _tell(f"made {file} with the key {key_id(key)}", key_id(key), first=not later, as_json=as_json)


def rotate(file: File, later: Later = False, as_json: AsJson = False) -> None:
    """Add a key, under which the servers encrypt everything again. The old keys stay."""
    from headend.encryption.key_file import new_key, read_keys, write_keys

    key = new_key()
    with _refusing():
        keys = read_keys(file)
        write_keys(file, [*keys, key] if later else [key, *keys], replace=True)
    text = f"added the key {key_id(key)}" + ("" if later else ", which encrypts from now on")
    _tell(text, key_id(key), first=not later, as_json=as_json)


def use(file: File, key: KeyId, as_json: AsJson = False) -> None:
    """Encrypt everything under this key of the file. The ID `none` decrypts everything."""
    from headend.encryption.key_file import read_keys, write_keys

    with _refusing():
        keys = read_keys(file)
        first = _named(key, [*keys, None], file)
        write_keys(file, [first, *(each for each in keys if each and each != first)], replace=True)
    text = "nothing is encrypted from now on" if key == NO_KEY else f"the key {key} encrypts from now on"
    _tell(text, key, first=True, as_json=as_json)


def list_keys(file: File, as_json: AsJson = False) -> None:
    """Print the id of each key, and which of them encrypts."""
    from headend.encryption.key_file import read_keys

    with _refusing():
        ids = list(map(key_id, read_keys(file)))
    if as_json:
        print_json({"keys": [{"id": each, "first": each == ids[0]} for each in ids]})
        return
    for each in ids:
        print(f"{each:<8}  {'leaves values plain' if each == NO_KEY else 'encrypts' if each == ids[0] else 'decrypts'}")


def _tell(text: str, key: str, *, first: bool, as_json: bool) -> None:
    if as_json:
        print_json({"id": key, "first": first})
    else:
        say(text)


def _named(wanted: str, keys: list[bytes | None], file: Path) -> bytes | None:
    for key in keys:
        if key_id(key) == wanted:
            return key
    raise CommandError(f"{file} has no key of that id: `headend key-file list` prints them", BAD_INPUT)


@contextmanager
def _refusing() -> Iterator[None]:
    from headend.encryption.key_file import KeyFileError

    try:
        yield
    except KeyFileError as error:
        raise CommandError(str(error), BAD_INPUT) from None


KEY_FILE_COMMANDS: dict[str, Callable[..., None]] = {"create": create, "rotate": rotate, "use": use, "list": list_keys}
