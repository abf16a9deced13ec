"""The `filter` of a List call: terms that must all hold, such as `namespace = east AND labels:gpu AND lobby`."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from headend.model.errors import quoted
from headend.rpc.refusal import invalid

MAX_FILTER_LENGTH = 2_000
MAX_TERMS = 20
TEXT = ""  # the field of a bare word

_TERM = re.compile(r'(?:(?P<field>\w+)\s*[=:]\s*)?(?:"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<bare>[^\s"=:<>!()]+))(?:\s+|$)')


class Term(NamedTuple):
    """One condition of a filter."""

    field: str
    value: str


def parse_filter(text: str, fields: Mapping[str, Collection[str] | None]) -> list[Term]:
    """Parse a filter, or raise INVALID_ARGUMENT.

    `fields` maps each field, and TEXT if bare words are allowed, to its keywords, or to None for any text.
    """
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
            value = match["bare"] or re.sub(r"\\(.)", r"\1", match["quoted"])
            terms.append(_checked(match["field"] or TEXT, value, fields))
    if len(terms) > MAX_TERMS:
        raise invalid("filter", f"has more than {MAX_TERMS} terms")
    return terms


def literal(value: str) -> str:
    """`value` as it must be written in a filter to stay one piece of text."""
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _checked(field: str, value: str, fields: Mapping[str, Collection[str] | None]) -> Term:
    if field not in fields:
        raise invalid("filter", f"{quoted(field or value)} is not one of the fields {', '.join(filter(None, fields))}")
    keywords = fields[field]
    if keywords is None:
        return Term(field, value)
    keyword = value.lower().removeprefix(f"{field}_")
    if keyword not in keywords:
        raise invalid("filter", f"{field} must be one of {', '.join(keywords)}")
    return Term(field, keyword)
