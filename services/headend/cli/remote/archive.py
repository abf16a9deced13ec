"""Finding a stream's archive."""

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import renderer_client
from headend.model.names import HIDDEN
from headend.v1.renderer_pb2 import LocateArchiveRequest, LocateArchiveResponse
from headend.v1.renderer_pb2_grpc import RendererServiceStub


async def locate_archive(servers: Servers, stream: str) -> LocateArchiveResponse:
    request = LocateArchiveRequest(name=stream)
    async with renderer_client(servers) as client:
        stub = RendererServiceStub(client.channel)
        located: LocateArchiveResponse = await client.call(lambda: stub.LocateArchive(request))
    if located.archive_key == HIDDEN:
        raise CommandError("reading an archive needs its key, which a read-only token is not given: use an admin token")
    if located.absent_streamers and not located.peers:
        raise CommandError(f"no machine with an archive of {stream} is online: {', '.join(located.absent_streamers)}")
    if not located.peers:
        raise CommandError(
            f"no machine serves an archive of {stream}: it does not record, is disabled, or its machines are offline."
            " `headend layout` shows where it is assigned."
        )
    return located
