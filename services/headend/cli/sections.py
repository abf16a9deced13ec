"""The sections into which `headend --help` sorts the commands."""

from enum import StrEnum
from typing import Any

from typer.core import TyperGroup


class Section(StrEnum):
    """A heading in `headend --help`."""

    ASK = "Ask"
    SETTINGS = "Change settings"
    MACHINES = "Look after machines"
    VIEWING = "Let people watch"
    ARCHIVE = "Recordings"
    OPERATIONS = "Workflows"
    RUN = "Run Headend"


class SectionedGroup(TyperGroup):
    """Lists the commands under their headings, as plain text.

    Typer draws sections only through Rich, which would read the brackets in help texts as markup.
    """

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for section in Section:
            rows = [
                (name.ljust(width), command.get_short_help_str(limit=200))
                for name, command in self.commands.items()
                if getattr(command, "rich_help_panel", None) == section
            ]
            if rows:
                with formatter.section(section):
                    formatter.write_dl(rows)
