import aiohttp

from headend.v1.inventory_pb2 import ListStreamersRequest
from headend.v1.renderer_pb2 import LocateStreamRequest
from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames, pushing


async def test_viewers_and_encoders_are_sent_to_where_the_stream_is(tmp_path):
    async with (
        running_up(tmp_path) as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", server) as ingest,
        Agent(tmp_path, "e", server) as edge,
        aiohttp.ClientSession(f"http://{server.http}") as web,
    ):

        async def answer(path):
            async with web.get(path, allow_redirects=False) as response:
                return response.headers.get("Location", response.status)

        streams = [
            {"name": "site/cam", "sources": [camera.rtsp], "play_token": "t0ken"},
            {"name": "studio", "sources": ["publish://"]},
            {"name": "nowhere", "sources": [camera.rtsp], "namespace": "empty"},
        ]
        await declare(server, [{"name": "a"}], streams)
        await ingest.live("site/cam")
        revision = (await server.inventory.ListStreamers(ListStreamersRequest())).revision
        await server.renderer.LocateStream(LocateStreamRequest(name="site/cam", min_revision=revision))
        assert await answer("/play/site/cam?protocol=rtsp") == ingest.rtsp("site/cam")

        await edge.online()
        revision = await declare(server, [{"name": "e", "kind": "KIND_EDGE"}])
        key = (
            await server.renderer.LocateStream(LocateStreamRequest(name="studio", publish=True, min_revision=revision))
        ).publish_key
        assert await answer("/play/site/cam") == edge.hls("site/cam")
        await has_frames(f"http://{server.http}/play/site/cam?token=t0ken")
        assert not await decoded_frames(f"http://{server.http}/play/site/cam")

        assert key not in await answer("/publish/studio")
        with pushing(tmp_path, await answer(f"/publish/studio?token={key}"), "flv"):
            await ingest.live("studio")

        refused = ("/play/missing", "/play/nowhere", "/publish/site/cam", "/play/studio?protocol=ftp", "/play/a%0d%0ab")
        assert [await answer(path) for path in refused] == [404, 503, 409, 400, 404]
