"""The `filter` of a List call: terms that must all hold, such as `namespace = east AND labels:gpu AND lobby`.

In a value, `*` stands for any text, and `\\*` within quotes for a star.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from headend.model.errors import quoted
from headend.model.patterns import matches_pieces
from headend.rpc.refusal import invalid

MAX_FILTER_LENGTH = 2_000
MAX_TERMS = 20
TEXT = ""  # the field of a bare word

_TERM = re.compile(r'(?:(?P<field>\w+)\s*[=:]\s*)?(?:"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<bare>[^\s"=:<>!()]+))(?:\s+|$)')
_NAME_FIELDS = ("name", "stream", "streamer", "source_host")
_OTHER_PATTERNS = re.compile(r"[?{}%,|^$\\]|\[[^:]*\]")


class Term(NamedTuple):
    """One condition of a filter. `pieces` is the text around its wildcards, if it has any."""

    field: str
    value: str
    pieces: tuple[str, ...] = ()

    @property
    def is_pattern(self) -> bool:
        return bool(self.pieces)

    def matches(self, text: str) -> bool:
        return matches_pieces(self.pieces or (self.value,), text)

    def like(self) -> str:
        """The pattern for SQL's LIKE, with a backslash as the escape."""
        return "%".join(re.sub(r"([%_\\])", r"\\\1", piece) for piece in self.pieces)

    def written(self) -> str:
        """The term as a filter spells it."""
        value = "*".join(literal(piece)[1:-1] for piece in self.pieces or [self.value])
        return f'{self.field}{"=" if self.field else ""}"{value}"'


def parse_filter(text: str, fields: Mapping[str, Collection[str] | None]) -> list[Term]:
    """Parse a filter, or raise INVALID_ARGUMENT.

    `fields` maps each field, and TEXT if bare words are allowed, to its keywords, or to None for any text.
    """
    return [_checked(term, fields) for term in read_terms(text)]


def read_terms(text: str) -> list[Term]:
    """Split a filter into its terms, whatever their fields, or raise INVALID_ARGUMENT."""
    if len(text) > MAX_FILTER_LENGTH or "\0" in text:
        raise invalid("filter", f"must be text of at most {MAX_FILTER_LENGTH} characters")
    text, position, terms = unicodedata.normalize("NFC", text).strip(), 0, []
    while position < len(text):
        match = _TERM.match(text, position)
        if match is None or match[0].strip() in ("OR", "NOT"):
            # What is cut from a URL may no longer look like one.
            shown = "it" if "://" in text or "@" in text else repr(text[position:][:40])
            raise invalid("filter", f"cannot read {shown}: write `field = value`, joined by AND")
        position = match.end()
        if match[0].strip() != "AND":
            pieces = match["bare"].split("*") if match["bare"] else _unquoted_pieces(match["quoted"])
            if match["field"] == "source_host":
                pieces = [piece.lower() for piece in pieces]
            terms.append(Term(match["field"] or TEXT, "*".join(pieces), tuple(pieces) if pieces[1:] else ()))
    if len(terms) > MAX_TERMS:
        raise invalid("filter", f"has more than {MAX_TERMS} terms")
    return terms


def literal(value: str) -> str:
    """`value` as it must be written in a filter to stay one piece of text."""
    return '"' + re.sub(r'(["*\\])', r"\\\1", value) + '"'


def pattern(value: str) -> str:
    """Like `literal`, but each `*` stays a wildcard."""
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _unquoted_pieces(text: str) -> list[str]:
    pieces = [""]
    for character in re.findall(r"\\.|.", text, re.DOTALL):
        if character == "*":
            pieces.append("")
        else:
            pieces[-1] += character[-1]
    return pieces


def _checked(term: Term, fields: Mapping[str, Collection[str] | None]) -> Term:
    field, value, _ = term
    if field not in fields:
        raise invalid("filter", f"{quoted(field or value)} is not one of the fields {', '.join(filter(None, fields))}")
    keywords = fields[field]
    if keywords is None:
        # No name holds these, so the term would silently match nothing.
        if field in _NAME_FIELDS and _OTHER_PATTERNS.search(value):
            raise invalid("filter", f"{field} takes one name, in which only * stands for other text")
        return term
    keyword = value.lower().removeprefix(f"{field}_")
    if keyword not in keywords:
        raise invalid("filter", f"{field} must be one of {', '.join(keywords)}")
    return Term(field, keyword)
