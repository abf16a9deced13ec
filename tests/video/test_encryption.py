"""TLS on a streamer's ports, and SRT's passphrase, on decoded frames."""

import asyncio
import json
import socket

import psutil
import pytest
import trustme

from tests.archive.test_fleet import seconds, timeline_with
from tests.support.certificates import Authority
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames, pushing
from tests.support.waiting import eventually

TLS_PORTS = (0, 1, 2, 4, 7)


async def shown(agent, context):
    """The certificates that the agent's ports show."""
    found = set()
    for offset in TLS_PORTS:
        _, writer = await asyncio.open_connection("127.0.0.1", agent.ports[offset], ssl=context)
        found.add(writer.get_extra_info("ssl_object").getpeercert(binary_form=True))
        writer.transport.abort()
    return found


def began(segment):
    return int(segment.name.partition("-")[0])


def listeners(agent):
    processes = [psutil.Process(agent.popen.pid), *agent.children("mediamtx")]
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr.port for each in sockets if each.status in (psutil.CONN_LISTEN, psutil.CONN_NONE)}


async def test_a_plain_machine_records_from_one_with_tls_whose_certificate_is_then_renewed(tmp_path):
    files = Authority(tmp_path)
    first = files.renew(trustme.KeyType.RSA)
    async with (
        running_up(tmp_path) as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", server, *files.flags, archive=False) as secure,
        Agent(tmp_path, "b", server, "--media-ca", files.ca) as plain,
    ):
        streamers = [
            {"name": "a", "private_url": f"rtsp://127.0.0.1:{secure.ports[0]}"},
            {"name": "b", "kind": "KIND_DVR"},
        ]
        await declare(server, streamers, [{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
        await secure.live("cam")
        assert await shown(secure, files.context) == {first}
        assert listeners(secure) <= set(secure.ports)
        assert await decoded_frames(secure.rtsp("cam")) == 0
        await plain.live("cam", ingest="a")

        programs, renewed = secure.children("mediamtx"), files.renew()

        async def all_renewed():
            return await shown(secure, files.context) == {renewed}

        await eventually(all_renewed, interval=0.3)
        assert secure.children("mediamtx") == programs
        assert await decoded_frames(plain.segments("cam")[0]) == 5


@pytest.mark.long
async def test_every_protocol_and_every_reader_of_the_archive_checks_the_certificate(tmp_path, monkeypatch):
    files = Authority(tmp_path)
    files.renew()
    async with (
        running_up(tmp_path) as server,
        Agent(tmp_path, "a", server, *files.flags) as a,
        Agent(tmp_path, "edge", server, archive=False) as doubter,
    ):
        cam = {"name": "cam", "sources": ["publish://"], "publish_key": "push-key", "transcode": {}, "dvr": {}}
        streamers = [{"name": "a"}, {"name": "edge", "kind": "KIND_EDGE"}, {"name": "b"}]
        await declare(server, streamers, [cam])
        await eventually(lambda: a.status("cam"))
        endpoints = (await a.reported()).endpoints
        monkeypatch.setenv("SSL_CERT_FILE", str(files.ca))  # for ffmpeg; the agents have started without it
        with pushing(tmp_path, f"{endpoints.rtmp_url}/cam/_in?token=push-key", "flv"):
            await a.live("cam")
            urls = f"{endpoints.rtsp_url}/cam", f"{endpoints.rtmp_url}/cam", f"{endpoints.hls_url}/cam/index.m3u8"
            assert [url.partition(":")[0] for url in urls] == ["rtsps", "rtmps", "https"]
            for url in urls:
                await has_frames(url, 30)
            monkeypatch.delenv("SSL_CERT_FILE")

            assert await decoded_frames(doubter.rtsp("cam")) == 0
            assert "--media-ca" in (await doubter.failing("cam", "is not trusted")).error
            refused = await run_headend("timeline", "cam", "--server", server.address)
            assert "is not trusted" in refused.stdout + refused.stderr

            monkeypatch.setenv("HEADEND_MEDIA_CA", str(files.ca))
            part = (await timeline_with(server, "cam", "a"))["stretches"][0]
            span = "--from", part["start"], "--to", part["end"]
            done = await run_headend("clip", "cam", *span, "-o", tmp_path / "c.mp4", "--server", server.address)
            assert done.returncode == 0, done.stderr
            assert await decoded_frames(tmp_path / "c.mp4", None) >= 8 * seconds(part)

            async with Agent(tmp_path, "b", server, *files.flags) as backup:
                await declare(server, streamers, [cam | {"dvr": {"backups": 1}}])
                await backup.live("cam", ingest="a")

                def healed():
                    return any(began(each) <= began(a.segments("cam")[0]) + 1 for each in backup.segments("cam"))

                await eventually(healed, 90)
                assert await decoded_frames(backup.segments("cam")[0]) == 5


@pytest.mark.long
async def test_srt_needs_the_passphrase_and_a_taken_webrtc_port_is_only_a_warning(tmp_path):
    (phrase := tmp_path / "phrase").write_bytes(b"\xef\xbb\xbfcorrect-horse\r\n")
    async with running_up(tmp_path) as server, Camera(tmp_path) as camera:
        a = Agent(tmp_path, "a", server, "--srt-passphrase-file", phrase)
        with socket.create_server(("127.0.0.1", a.ports[7])):
            async with a:
                read = f"srt://127.0.0.1:{a.ports[3]}?streamid=read:cam"
                sources = {"cam": camera.rtsp, "with": f"{read}&passphrase=correct-horse", "without": read}
                sources["pushed"] = "publish://"
                await declare(server, [{"name": "a"}], [{"name": n, "sources": [s]} for n, s in sources.items()])
                await a.live("with")
                await has_frames(a.rtsp("with"))
                await a.failing("without")
                assert await decoded_frames(a.rtsp("without")) == 0
                paths = json.loads((a.data / "mediamtx" / "mediamtx.yml").read_text())["paths"]
                assert paths["pushed"]["srtPublishPassphrase"] == "correct-horse"
                assert (await a.reported()).endpoints.whep_url == ""
                assert "going on without WebRTC" in a.output()
