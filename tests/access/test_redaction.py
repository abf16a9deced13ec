import re

import pytest
from aiohttp.test_utils import TestClient, TestServer

from headend.cli.flags.serving import Hosting
from headend.cli.hosting.web_port import web_app, web_routes
from headend.model.urls import redacted_source, valid_source
from headend.v1 import inventory_pb2 as api
from headend.v1 import renderer_pb2 as configs
from headend.v1.operations_pb2 import GetOperationRequest, SubmitOperationRequest, WatchOperationRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from headend.v1.stream_pb2 import Dvr, Stream
from headend.v1.streamer_pb2 import Endpoints, Hardware
from headend.web.auth_middleware import by_keyring
from tests.access.rig import ADMIN, serving
from tests.support.inventory import refusal
from tests.support.waiting import eventually

SOURCES = ["rtsp://hush1:hush2@cam:554", "rtsp://cam/hush3", "srt://cam:9000?passphrase=hush4", "rtsp://cam:1/hush5@x"]
CAMERA = Stream(
    source_options={"referer": "https://me:hush8@tv/?session=hush9"},
    name="cam",
    sources=[*SOURCES, "publish://"],
    play_token="hush6",
    publish_key="hush7",
    dvr=Dvr(),
)


async def answers(stubs):
    return [
        await stubs.GetStream(api.GetStreamRequest(name="cam")),
        await stubs.ListStreams(api.ListStreamsRequest()),
        await stubs.GetConfig(configs.GetConfigRequest(streamer="a")),
        await stubs.WatchConfig(configs.WatchConfigRequest(streamer="a")).read(),
        await stubs.LocateStream(configs.LocateStreamRequest(name="cam", publish=True)),
        await stubs.LocateArchive(configs.LocateArchiveRequest(name="cam")),
    ]


async def test_no_secret_reaches_a_read_only_caller_or_a_viewer_and_none_is_overwritten_by_its_mask(tmp_path):
    async with serving(tmp_path) as port:
        admin = (await port.ready()).using(ADMIN)
        reader = port.using((await port.token("READ_ONLY")).secret)
        own = port.using((await port.token("STREAMER", "a")).secret)
        await admin.Apply(iter([api.ApplyRequest(streamers=[{"name": "a"}])]))
        endpoints = Endpoints(rtsp_url="rtsp://127.0.0.1:1", archive_url="http://127.0.0.1:2")
        await own.ReportStatus(
            api.ReportStatusRequest(streamer="a", hardware=Hardware(archive_disks=1), endpoints=endpoints)
        )
        await admin.CreateStream(api.CreateStreamRequest(stream=CAMERA))

        async def configured():
            return (await own.GetConfig(configs.GetConfigRequest(streamer="a"))).streams

        (config,) = await eventually(configured)
        assert (config.sources, config.source_options) == (CAMERA.sources, CAMERA.source_options)
        assert all((config.peer_key, config.archive_key))
        secret = re.compile("|".join(map(re.escape, ["hush", config.peer_key, config.archive_key])))

        assert all(secret.search(str(answer)) for answer in await answers(admin))
        seen = [*await answers(reader), await reader.ListAssignments(ListAssignmentsRequest())]
        assert not secret.search(str(seen))
        assert seen[0].stream.sources[:2] == ["rtsp://***@cam:554", "rtsp://cam/***"]
        assert not (await reader.ListStreams(api.ListStreamsRequest(filter="hush"))).total_size
        await refusal(reader.ListStreams(api.ListStreamsRequest(filter="sources:hush")), "INVALID_ARGUMENT")

        async with TestClient(
            TestServer(web_app(Hosting(), by_keyring(port.keyring), web_routes(port.services)))
        ) as viewer:
            for path in ("/play/cam", "/publish/cam"):
                response = await viewer.get(path, allow_redirects=False)
                assert (response.status, response.headers["Location"]) == (307, "rtsp://127.0.0.1:1/cam")
                assert not secret.search(f"{response.headers}{await response.text()}")

        for field in ("sources", "play_token", "publish_key", "source_options"):
            back = api.UpdateStreamRequest(stream=seen[0].stream, update_mask={"paths": [field]})
            assert "read-only answer" in await refusal(admin.UpdateStream(back), "INVALID_ARGUMENT")


@pytest.mark.parametrize("source", SOURCES)
def test_a_redacted_source_is_never_taken_for_a_real_one(source):
    with pytest.raises(ValueError, match="read-only answer"):
        valid_source(redacted_source(valid_source(source)))


def test_a_password_may_hold_stars():
    assert valid_source("rtsp://user:***@cam/a***") == "rtsp://user:***@cam/a***"


async def test_a_signed_url_in_a_response_is_for_admins_alone(tmp_path):
    (tmp_path / "store/clips").mkdir(parents=True)
    (tmp_path / "store/clips/a.mp4").write_bytes(b"video")
    async with serving(tmp_path) as port:
        admin, reader = (await port.ready()).using(ADMIN), port.using((await port.token("READ_ONLY")).secret)
        data = '{"operationContext": {}, "blobUri": "store://local/clips/a.mp4", "secToLive": 60}'
        await admin.SubmitOperation(
            SubmitOperationRequest(id="x", event_type="request.blob.sas-url.create", data_json=data)
        )
        for stubs, sees in ((admin, True), (reader, False)):
            updates = [each async for each in stubs.WatchOperation(WatchOperationRequest(id="x"))]
            for told in (updates, await stubs.GetOperation(GetOperationRequest(id="x"))):
                assert ("sas-url.success" in str(told), "signature=" in str(told)) == (True, sees)
