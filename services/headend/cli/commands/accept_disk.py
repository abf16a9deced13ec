"""`headend accept-disk`: lets an agent record to a disk that is not the one it knew."""

from pathlib import Path
from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson
from headend.cli.terminal.output import print_json


def accept_disk(
    folder: Annotated[Path, typer.Argument(metavar="DIR", show_default=False)], as_json: AsJson = False
) -> None:
    """Let this machine's agent record to a new or emptied disk.

    Run it on the machine, once the disk is mounted. DIR is one of the agent's --archive folders. The agent stops
    reporting the disk that was there before, at once or when it next starts. Nothing is deleted by this command.
    """
    from headend.agent.archive.marks import ACCEPTANCE, mount_point_of

    if not folder.is_dir():
        raise CommandError(f"there is no folder {folder}: mount the new disk, and create the folder on it", BAD_INPUT)
    (folder / ACCEPTANCE).mkdir(exist_ok=True)
    mount_point = mount_point_of(folder.resolve())
    if as_json:
        print_json({"folder": str(folder), "mount_point": str(mount_point)})
    else:
        print(f"accepted {folder}, on the file system that is mounted at {mount_point}")
