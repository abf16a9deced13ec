"""The flags that narrow alerts, for a listing and for a webhook."""

from typing import Annotated

import typer

# No variable sets these: `HEADEND_NAME` and the like belong to the agent, and would silence alerts unseen.
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", metavar="NAME", help="Only alerts about this namespace. May be repeated."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="WORD", help="Only alerts about what has this label. May be repeated."),
]
Names = Annotated[
    list[str] | None,
    typer.Option("--name", metavar="PATTERN", help="Only alerts about names such as 'shops/12/*'. May be repeated."),
]


def type_patterns(given: list[str] | None) -> list[str]:
    """Splits the values of a flag at commas, and reads `all` as every type."""
    return ["*" if (part := each.strip()) == "all" else part for text in given or () for each in text.split(",")]
