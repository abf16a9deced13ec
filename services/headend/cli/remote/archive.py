"""Finding a stream's archive."""

from datetime import datetime

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import renderer_client
from headend.model.names import HIDDEN
from headend.v1.renderer_pb2 import (
    ListArchivesRequest,
    ListArchivesResponse,
    LocateArchiveRequest,
    LocateArchiveResponse,
)
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.wire.unreadable import unreadable_text

_NO_KEY = "reading an archive needs its key, which a read-only token is not given: use an admin token"


async def locate_archive(
    servers: Servers, stream: str, export: tuple[datetime, datetime] | None = None
) -> LocateArchiveResponse:
    """Returns where an archive is. `export` is the range that is about to be exported, for the audit log."""
    request = LocateArchiveRequest(name=stream)
    if export:
        request.export_start_time.FromDatetime(export[0])
        request.export_end_time.FromDatetime(export[1])
    async with renderer_client(servers) as client:
        stub = RendererServiceStub(client.channel)
        located: LocateArchiveResponse = await client.call(lambda: stub.LocateArchive(request))
    if located.archive_key == HIDDEN:
        raise CommandError(_NO_KEY)
    if any(former.peers for former in located.former_archives):
        return located
    if located.unreadable_archives and not located.peers:
        raise CommandError(unreadable_text(stream, located.unreadable_archives))
    if located.absent_streamers and not located.peers:
        raise CommandError(f"no machine with an archive of {stream} is online: {', '.join(located.absent_streamers)}")
    if not located.peers:
        raise CommandError(
            f"no machine serves an archive of {stream}: it does not record, is disabled, or its machines are offline."
            " `headend layout` shows where it is assigned."
        )
    return located


async def list_archives(servers: Servers, namespace: str | None, labels: list[str]) -> list[ListArchivesResponse]:
    """Returns where the archives of all the matching streams are, from one call."""
    request = ListArchivesRequest(namespace=namespace, labels=labels)

    async def read() -> list[ListArchivesResponse]:
        return [chunk async for chunk in RendererServiceStub(client.channel).ListArchives(request)]

    async with renderer_client(servers) as client:
        listed = await client.call(read)
    if any(stream.archive_key == HIDDEN for chunk in listed for stream in chunk.streams):
        raise CommandError(_NO_KEY)
    return listed
