"""One page of the channels that a viewer may watch, for `ListChannels`."""

import heapq
from datetime import timedelta
from hmac import compare_digest
from http import HTTPStatus

from headend.links import Scope
from headend.links.tokens import could_be_for
from headend.model.stream import Dvr
from headend.renderer.admission import Client, is_open
from headend.renderer.fleet import Fleet
from headend.rpc.tokens import TokenRole
from headend.serving import paging
from headend.v1.clients_pb2 import ListChannelsRequest, ListChannelsResponse, ListedChannel
from headend.v1.stream_pb2 import Stream

LINK_LIFETIME = timedelta(days=7)  # a set-top box reads its list again only now and then
_STREAMS_PER_PAGE = 1_000  # about a tenth of a second if each needs a link
_SCOPE = "ListChannels"
# A filter on a setting that a viewer is not shown would tell its value.
_NO_FILTER = "a viewer's token lists all of its streams: leave out namespace and label"


def channel_page(fleet: Fleet, request: ListChannelsRequest, client: Client) -> ListChannelsResponse:
    if (refusal := client.api_refusal) and refusal.status != HTTPStatus.FORBIDDEN:
        return ListChannelsResponse(refusal_status=refusal.status, refusal=refusal.message)
    if client.caller.role is TokenRole.VIEWER and (request.labels or request.HasField("namespace")):
        return ListChannelsResponse(refusal_status=HTTPStatus.BAD_REQUEST, refusal=_NO_FILTER)
    after, labels = paging.key_after(request.page_token, _SCOPE), set(request.labels)
    names = heapq.nsmallest(_STREAMS_PER_PAGE + 1, filter(after.__lt__, fleet.stream_names()))
    page = ListChannelsResponse()
    for stream, _, _ in filter(None, map(fleet.stream, filter(client.caller.may_see, names[:_STREAMS_PER_PAGE]))):
        in_namespace = not request.HasField("namespace") or stream.namespace == request.namespace
        on_air = stream.sources and not stream.disabled
        if on_air and in_namespace and labels.issubset(stream.labels) and (listed := _listed(stream, client)):
            page.channels.append(listed)
    if len(names) > _STREAMS_PER_PAGE:
        page.next_page_token = paging.page_token(names[_STREAMS_PER_PAGE - 1], _SCOPE)
    return page


def _listed(stream: Stream, client: Client) -> ListedChannel | None:
    """Returns the channel with the token that opens it, or None if the viewer may not watch it live."""
    listed, records = (
        ListedChannel(name=stream.name, title=stream.title, channel=stream.channel),
        stream.HasField("dvr"),
    )
    link = client.link(stream.name) if could_be_for(client.token, stream.name) else None
    if client.makes_links:
        listed.credential = client.passed_on(stream, Scope.ARCHIVE if records else Scope.LIVE, LINK_LIFETIME)
    elif (link and link.opens(Scope.LIVE)) or _has_play_token(stream, client):
        listed.credential = client.token
    elif not is_open(stream):
        return None
    if records and (client.makes_links or (link and link.opens(Scope.ARCHIVE))):
        listed.retention.FromTimedelta(stream.dvr.retention.ToTimedelta() or Dvr().retention)
    return listed


def _has_play_token(stream: Stream, client: Client) -> bool:
    return bool(stream.play_token) and compare_digest(client.token.encode(), stream.play_token.encode())
