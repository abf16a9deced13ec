"""A pattern such as `{Shop}/{Camera}`, which makes each entry's name from its columns or attributes."""

import re
from collections.abc import Callable

from headend.clusterfile.sheets.naming import slug
from headend.model.errors import InvalidError, Violation, quoted
from headend.model.names import valid_stream_name

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class NameTemplate:
    """Makes names from a pattern. `headings` are what it has between braces."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self.headings: list[str] = _PLACEHOLDER.findall(pattern)
        if not self.headings:
            raise InvalidError([Violation("--name", "needs a heading in braces, as in '{Shop}/{Camera}'")])
        try:
            valid_stream_name(_PLACEHOLDER.sub("x", pattern))
        except ValueError:
            advice = "may hold only ASCII letters, digits, '_', '.', '-' and single '/' between its headings"
            raise InvalidError([Violation("--name", advice)]) from None

    def name(self, value_of: Callable[[str], str]) -> str:
        """Returns one entry's name. Raises InvalidError for an empty value, which would run two names together."""

        def part(placeholder: re.Match[str]) -> str:
            if words := slug(value_of(placeholder[1])):
                return words
            raise InvalidError([Violation("--name", f"needs a letter or a digit in {quoted(placeholder[1])}")])

        return _PLACEHOLDER.sub(part, self._pattern)
