"""`headend publish-urls`: where an encoder is to push a stream."""

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.terminal.output import print_json


@client_command
async def publish_urls(servers: Servers, stream: StreamName, as_json: AsJson = False) -> None:
    """Show where an encoder is to push, and its key. With a standby there are two places, and it pushes to both."""
    from headend.cli.remote.client import inventory_client, renderer_client
    from headend.cli.remote.inventory import latest_revision
    from headend.v1.renderer_pb2 import LocateStreamRequest
    from headend.v1.renderer_pb2_grpc import RendererServiceStub

    async with inventory_client(servers) as inventory:
        request = LocateStreamRequest(name=stream, publish=True, min_revision=await latest_revision(inventory))
    async with renderer_client(servers) as client:
        first = await client.call(lambda: RendererServiceStub(client.channel).LocateStream(request))
    places = [
        {"streamer": place.streamer, "rtmp": place.rtmp_url, "rtsp": place.rtsp_url, "srt": place.srt_url}
        for place in ([first, first.standby] if first.HasField("standby") else [first])
    ]
    if as_json:
        print_json({"key": first.publish_key, "places": places})
        return
    for rows in (*places, {"key": first.publish_key}):
        print("\n".join(f"{label:<9} {value}" for label, value in rows.items() if value))
