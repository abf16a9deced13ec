"""What is typed in a search box, as a List call's filter."""

import re
from collections.abc import Awaitable, Collection, Iterator

import grpc

from headend.console.page_request import Json, PageRequest
from headend.rpc.refusal import RefusalError
from headend.serving.filters import pattern

STREAM_FIELDS = ("name", "namespace", "labels", "source_host", "disabled", "standby", "preemption", "state")
STREAMER_FIELDS = ("name", "namespace", "labels", "kind", "connection", "zone")

_KEYWORDS = ("kind", "connection", "disabled", "standby", "preemption", "state")
_FIELD = rf"(?:label|{'|'.join(sorted({*STREAM_FIELDS, *STREAMER_FIELDS}))})"
# Phones type curly quotes, and the closing one is missing while a phrase is being typed.
_VALUE = r'["“„](?P<quoted>[^"“”]*)["“”]?|(?P<bare>(?:signal\s+lost|off\s+(?:the\s+)?air)(?!\S)|\S+)'
_TERM = re.compile(rf"(?P<field>{_FIELD})\s*[:=](?:\s*(?!{_FIELD}\s*[:=])(?=\S)|(?P<empty>))|{_VALUE}", re.IGNORECASE)


def search_terms(typed: str, fields: Collection[str]) -> list[tuple[str, str]]:
    """Splits typed text into fields and values. The field of text to look for is empty.

    Raises RefusalError for a field that this list does not have.
    """
    terms = list(_terms(typed))
    for field, _ in terms:
        if field and field not in fields:
            place = "streams, on the Streams page" if field in STREAM_FIELDS else "streamers, on the Fleet page"
            raise RefusalError(grpc.StatusCode.INVALID_ARGUMENT, f"{field}: finds {place}")
    return terms


def as_filter(terms: Collection[tuple[str, str]]) -> str:
    return " ".join(f"{field}={pattern(value)}" if field else pattern(value) for field, value in terms)


def search_filter(typed: str, fields: Collection[str] = STREAM_FIELDS) -> str:
    """Turns typed text into a filter. `namespace:east` is a term, and any other word is text to look for."""
    return as_filter(search_terms(typed, fields))


async def or_search_problem(page_request: PageRequest, found: Awaitable[Json], nothing: Json) -> Json:
    """Returns what a search found or, if it cannot be read, `nothing` and why. So the page keeps its search box.

    A caller that does not ask for that, with `search_problem` in its query, gets the refusal.
    """
    try:
        return await found
    except RefusalError as error:
        unreadable = error.code is grpc.StatusCode.INVALID_ARGUMENT and not str(error).startswith("page_token")
        if not (unreadable and page_request.query("search_problem")):
            raise
        return nothing | {"total_size": 0, "next_page_token": "", "search_problem": str(error).removeprefix("filter: ")}


def _terms(typed: str) -> Iterator[tuple[str, str]]:
    field = ""
    for match in _TERM.finditer(typed):
        if match["field"]:
            field = "labels" if match["field"].lower() == "label" else match["field"].lower()
            if match["empty"] is None:
                continue
        value = match["quoted"] or match["bare"] or ""
        if field in _KEYWORDS:
            value = "_".join(word for word in re.split(r"[\s-]+", value.lower()) if word != "the")
        if field or value:
            yield field, value
        field = ""
