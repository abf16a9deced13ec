"""What is wrong with a cluster file, by line, column and field."""

from collections.abc import Sequence
from typing import NamedTuple

from headend.model.errors import InvalidError, Violation

FieldPath = tuple[str | int, ...]


class Position(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    line: int
    column: int

    @staticmethod
    def after(text: str) -> "Position":
        """Returns the position of the character that would follow `text`."""
        return Position(text.count("\n") + 1, len(text) - text.rfind("\n"))


class Problem(NamedTuple):
    """One thing that is wrong with a file, with its field and, if it is known, its position."""

    position: Position | None
    field: str
    message: str


class ClusterFileError(InvalidError):
    """A file cannot be used. `problems` says why, and `truncated` that there may be more than are listed."""

    def __init__(self, file: str, problems: Sequence[Problem], *, truncated: bool = False) -> None:
        super().__init__(Violation(problem.field, problem.message) for problem in problems)
        self.file = file
        self.problems = tuple(problems)
        self.truncated = truncated

    def __str__(self) -> str:
        lines = [
            ":".join(map(str, (self.file, *(problem.position or ())))) + f": {violation}"
            for problem, violation in zip(self.problems, self.violations, strict=True)
        ]
        if self.truncated:
            lines.append(f"{self.file}: stopped after {len(self.problems)} problems; there may be more")
        return "\n".join(lines)


class MalformedError(Exception):
    """The text is not a document at all, so nothing more can be said about it."""

    def __init__(self, position: Position | None, message: str, path: FieldPath = ()) -> None:
        super().__init__(message)
        self.problem = Problem(position, format_path(path), message)


def format_path(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def file_error(file: str, message: str, place: str = "") -> ClusterFileError:
    """Builds the error for a single problem that has no line and column."""
    return ClusterFileError(file, [Problem(None, place, message)])
