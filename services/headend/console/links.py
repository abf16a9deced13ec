"""Makes links for the console's player: its own, and those that an operator copies."""

from datetime import UTC, datetime

import grpc
from pydantic import BaseModel, Field, ValidationError

from headend.console.page_request import Json, PageRequest
from headend.links import parse_range
from headend.model.duration import parse_duration
from headend.rpc.refusal import RefusalError, checked, invalid
from headend.v1.inventory_pb2 import GetClusterRequest
from headend.v1.renderer_pb2 import CreateLinkRequest

_OPENS = ("live", "archive", "range")


class _Wanted(BaseModel, extra="forbid", defer_build=True):
    """The body of a request for a link. `from` and `to` go with `opens: range`."""

    name: str
    opens: str = "live"
    expires: str = "1h"
    start: str | None = Field(None, alias="from")
    end: str | None = Field(None, alias="to")


async def link(page_request: PageRequest) -> Json:
    """Returns a new link's token, and when it expires."""
    try:
        wanted = _Wanted.model_validate_json(await page_request.http.read())
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid(".".join(map(str, first["loc"])) or "body", first["msg"]) from None
    if wanted.opens not in _OPENS:
        raise invalid("opens", f"must be one of {', '.join(_OPENS)}")
    request = CreateLinkRequest(name=wanted.name, archive=wanted.opens == "archive")
    request.lifetime.FromTimedelta(checked("expires", wanted.expires, parse_duration))
    if wanted.opens == "range":
        span = checked("range", wanted.end or "", lambda end: parse_range(wanted.start, end, datetime.now(UTC)))
        request.start_time.FromDatetime(span.start)
        request.end_time.FromDatetime(span.end or span.start)
    elif wanted.start or wanted.end:  # to ignore them would open more than was meant
        raise invalid("opens", "must be range when from or to is given")
    try:
        made = await page_request.call(request)
    except RefusalError as error:
        if error.code is not grpc.StatusCode.NOT_FOUND:
            raise
        # The stream may be so new that the renderer has yet to hear of it.
        request.min_revision = (await page_request.call(GetClusterRequest())).revision
        made = await page_request.call(request)
    return {"token": made.token, "expires": made.expire_time.ToJsonString()}
