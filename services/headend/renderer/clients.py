"""Sends each viewer and encoder to a streamer: `admission` says whether, `locating` which may, `balancing` which."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

import grpc

from headend.access.keyring import Keyring
from headend.links import Range, Refusal, Scope
from headend.model import stream as model
from headend.renderer import locating
from headend.renderer.admission import Client, identify, is_open
from headend.renderer.balancing import Balancer
from headend.renderer.channel_list import channel_page
from headend.renderer.entries import RenderContext
from headend.renderer.fleet import Fleet
from headend.renderer.inputs import Layout
from headend.renderer.viewed_state import viewed_stream
from headend.rpc.refusal import RefusalError, invalid, unavailable
from headend.v1 import clients_pb2 as pb
from headend.v1.clients_pb2 import ListChannelsRequest, ListChannelsResponse, LocateClientRequest, LocateClientResponse
from headend.v1.renderer_pb2 import LocateStreamResponse
from headend.v1.stream_pb2 import Stream

# Of the link that stands in for an API token. An HLS player presents it for as long as it plays.
PLAYING_LIFETIME = timedelta(hours=4)
SNAPSHOT_LIFETIME = timedelta(minutes=5)

_PROTOCOLS = ("hls", "rtsp", "rtmp", "srt")
_TOO_OLD = "none of its streamers serves that to viewers, so their agents need an upgrade"
_DEFAULT_KBPS = model.Stream("").bitrate_kbps
_LATEST_SECONDS = 250 * 10**9  # within the years that Python has

_Found = tuple[Stream, Layout, RenderContext]


class Clients:
    """Answers the calls that locate a stream, from the fleet as it is at that moment."""

    def __init__(self, fleet: Fleet, keyring: Keyring, clock: Callable[[], float]) -> None:
        self._fleet, self._keyring, self._clock = fleet, keyring, clock
        self._balancer = Balancer()

    def viewer_location(
        self, found: _Found, protocol: str = "", *, by_link: bool = False, names_machine: bool = True
    ) -> LocateStreamResponse:
        """Returns where to watch live, and counts a viewer there. Raises RefusalError if there is no such place."""
        stream, _, context = found
        if names := locating.live_streamers(*found, protocol, by_link=by_link):
            return locating.viewer_location(stream.name, self._send_viewer(names, stream), context)
        if not stream.disabled and (ingests := locating.online_ingests(*found)):
            machine = ingests[0] if names_machine else "a streamer"
            raise unavailable(f"the stream {stream.name!r} is assigned to {machine}, which has not applied it")
        raise _off_air(stream)

    def encoder_location(self, found: _Found) -> LocateStreamResponse:
        """Returns where to push. Raises RefusalError if there is no such place."""
        stream = found[0]
        if not locating.is_pushed(stream):
            raise _precondition(f"the stream {stream.name!r} cannot be pushed to: add publish:// to its sources")
        if location := locating.locate_encoder(*found):
            return location
        raise _off_air(stream)

    def locate(self, request: LocateClientRequest, now: datetime) -> LocateClientResponse:
        """Serves `LocateClient`. Raises RefusalError only for a client that may know of the stream."""
        name, purpose = request.name, request.purpose
        client = identify(request.credential, self._keyring, self._fleet.keys, now)
        wanted = _range(request) if purpose == pb.CLIENT_PURPOSE_ARCHIVE else Scope.LIVE
        found = self._fleet.stream(name) if client.caller.may_see(name) else None
        stream = found[0] if found else None
        if purpose == pb.CLIENT_PURPOSE_PUBLISH:
            refusal = client.push_refusal(name, stream)
        else:
            refusal = client.refusal(name, stream, wanted)
        if found is None:
            return _refused(refusal)
        if purpose == pb.CLIENT_PURPOSE_PLAYER:
            return self._for_player(found, client, refusal)
        if purpose in (pb.CLIENT_PURPOSE_UNSPECIFIED, pb.CLIENT_PURPOSE_LIVE):
            return self._for_live(found, client, refusal, request.protocol)
        if refusal:
            return _refused(refusal)
        if purpose == pb.CLIENT_PURPOSE_PUBLISH:
            places = self.encoder_location(found)
            place = locating.place_for_output(places, name, found[2], second=request.second_output)
            return _response(place, client.passed_on_to_push(found[0]))
        if not isinstance(wanted, Range):
            view_url, lifetime = self._snapshot_url(found), SNAPSHOT_LIFETIME
        elif wanted.start == wanted.end:  # one picture
            view_url, lifetime = self._archive_url(found, watches=False), SNAPSHOT_LIFETIME
        else:
            view_url, lifetime = self._archive_url(found, watches=True), PLAYING_LIFETIME
        return LocateClientResponse(view_url=view_url, credential=client.passed_on(found[0], wanted, lifetime))

    def list_channels(self, request: ListChannelsRequest, now: datetime) -> ListChannelsResponse:
        return channel_page(self._fleet, request, identify(request.credential, self._keyring, self._fleet.keys, now))

    def _for_live(self, found: _Found, client: Client, refusal: Refusal | None, protocol: str) -> LocateClientResponse:
        """A play token is the streamer's to check, since a player may give it there as a password."""
        stream = found[0]
        if refusal and (stream.private or protocol == "whep"):
            return _refused(refusal)
        response = self._live(found, client.passed_on(stream, Scope.LIVE, PLAYING_LIFETIME), protocol)
        if not refusal:
            response.stream.CopyFrom(viewed_stream(*found))
        return response

    def _live(self, found: _Found, credential: str, protocol: str) -> LocateClientResponse:
        stream, _, context = found
        by_link = not is_open(stream) and credential not in ("", stream.play_token)
        response = _response(self.viewer_location(found, protocol, by_link=by_link, names_machine=False), credential)
        if whep := context.machines[response.streamer].view.whep:
            response.urls["whep"] = f"{whep}/{stream.name}/whep"
        return response

    def _for_player(self, found: _Found, client: Client, live_refusal: Refusal | None) -> LocateClientResponse:
        stream, _, _ = found
        link = client.link(stream.name)
        if live_refusal and not link:
            return _refused(live_refusal)
        wanted = link.scope if link else Scope.ARCHIVE if client.makes_links else Scope.LIVE
        credential = client.passed_on(stream, wanted, PLAYING_LIFETIME)
        response = LocateClientResponse(credential=credential)
        if not live_refusal and locating.live_streamers(*found, "hls"):
            response = self._live(found, credential, "hls")
        viewed = response.stream
        viewed.CopyFrom(viewed_stream(*found))
        if live_refusal:
            viewed.live_refusal = live_refusal.message
        if isinstance(wanted, Range) and wanted.end:
            viewed.start_time.FromDatetime(wanted.start)
            viewed.end_time.FromDatetime(wanted.end)
        elif refusal := client.refusal(stream.name, stream, Scope.ARCHIVE):
            told = "the archive needs a link that was made with `headend link --archive`"
            viewed.archive_refusal = told if refusal.status == 404 else refusal.message
        viewed.archive_incomplete = not viewed.archive_refusal and locating.archive_is_incomplete(*found)
        if link or client.makes_links:
            viewed.expire_time.FromDatetime(link.expires if link else client.link_expiry(PLAYING_LIFETIME))
        if names := self._archive_streamers(found) or locating.snapshot_streamers(*found)[:1]:
            response.view_url = self._fleet.machines[self._least_loaded(names, stream)].view.view
        return response

    def _archive_url(self, found: _Found, *, watches: bool) -> str:
        stream = found[0]
        if not stream.HasField("dvr"):
            raise _precondition(f"the stream {stream.name!r} does not record, so it has no archive")
        if not (names := self._archive_streamers(found)):
            why = "no streamer that holds it is online" if not locating.online_peers(*found) else _TOO_OLD
            raise unavailable(f"the archive of {stream.name!r} cannot be played: {why}")
        return self._fleet.machines[(self._send_viewer if watches else self._least_loaded)(names, stream)].view.view

    def _archive_streamers(self, found: _Found) -> list[str]:
        return locating.archive_streamers(*found, self._fleet.edges_with_entry(found[0].name))

    def _snapshot_url(self, found: _Found) -> str:
        if names := locating.snapshot_streamers(*found):
            return self._fleet.machines[self._least_loaded(names, found[0])].view.view
        if found[0].disabled or not locating.online_ingests(*found):
            raise _off_air(found[0])
        raise unavailable(f"the stream {found[0].name!r} has no snapshot: {_TOO_OLD}")

    def _send_viewer(self, names: Sequence[str], stream: Stream) -> str:
        name = self._least_loaded(names, stream)
        self._balancer.note_viewer(name, _kbps(stream), self._clock())
        return name

    def _least_loaded(self, names: Sequence[str], stream: Stream) -> str:
        return self._balancer.choose(names, self._fleet.machines, _kbps(stream), self._clock())


def _kbps(stream: Stream) -> int:
    return stream.bitrate_kbps or _DEFAULT_KBPS


def _range(request: LocateClientRequest) -> Range:
    for field in ("start_time", "end_time"):
        if not 0 <= getattr(request, field).seconds < _LATEST_SECONDS or not 0 <= getattr(request, field).nanos < 10**9:
            raise invalid(field, "is out of range")
    end = request.end_time.ToDatetime(UTC) if request.HasField("end_time") else None
    return Range(request.start_time.ToDatetime(UTC), end)


def _response(location: LocateStreamResponse, credential: str) -> LocateClientResponse:
    urls = {protocol: url for protocol in _PROTOCOLS if (url := getattr(location, f"{protocol}_url"))}
    return LocateClientResponse(streamer=location.streamer, urls=urls, credential=credential)


def _refused(refusal: Refusal | None) -> LocateClientResponse:
    assert refusal is not None
    return LocateClientResponse(refusal_status=refusal.status, refusal=refusal.message)


def _off_air(stream: Stream) -> RefusalError:
    why = "is disabled" if stream.disabled else "runs on no streamer that is online"
    return unavailable(f"the stream {stream.name!r} {why}")


def _precondition(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message)
