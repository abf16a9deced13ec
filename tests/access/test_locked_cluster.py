"""Real processes, with mutual TLS and tokens."""

import asyncio
import json
import os
import ssl
import stat

import aiohttp

from headend.client import Target, Tls
from headend.rpc.channel import open_channel
from headend.v1 import inventory_pb2 as api
from headend.v1.stream_pb2 import Stream
from tests.access.rig import ADMIN, Stubs, certificates, ends_as, outcome
from tests.support.ports import free_ports
from tests.support.processes import Process, Server, run_headend
from tests.support.programs import require
from tests.support.waiting import eventually


async def test_an_agent_joins_a_locked_cluster_and_callers_without_a_token_are_refused(tmp_path):
    files = certificates(tmp_path)
    (files / "admin").write_text(f"{ADMIN}\n")
    ca, cert, key = files / "ca.pem", files / "client.pem", files / "client.key"
    locks = ("--tls-cert", files / "server.pem", "--tls-key", files / "server.key", "--tls-client-ca", ca)
    require("mediamtx")
    require("ffmpeg")
    async with (
        Server(tmp_path, "up", *locks, "--admin-token-file", files / "admin") as server,
        open_channel(Target(server.address, ADMIN, Tls(ca, cert, key))) as channel,
        aiohttp.ClientSession(f"https://{server.http}") as web,
    ):
        admin, place = Stubs(channel), ("--server", server.address)
        flags = (*place, "--tls-ca", ca, "--tls-cert", cert, "--tls-key", key)
        await ends_as("OK", lambda: admin.GetCluster(api.GetClusterRequest()))

        async def token(*arguments):
            done = await run_headend("token", *arguments, *flags, "--token-file", files / "admin")
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        for tls in (None, Tls(ca), Tls(ca, files / "stranger.pem", files / "stranger.key"), Tls(None, cert, key)):
            async with open_channel(Target(server.address, ADMIN, tls)) as refused:
                assert await outcome(Stubs(refused).GetCluster(api.GetClusterRequest())) == "UNAVAILABLE"
        join_token, plain, untrusting, tokenless = await asyncio.gather(
            token("create", "join"),
            run_headend("layout", *place),
            run_headend("layout", *place, "--tls-ca", files / "other-ca.pem"),
            run_headend("layout", *flags),
        )
        assert "If it serves TLS, give --tls-ca" in plain.stderr
        assert "Check that --tls-ca signed" in untrusting.stderr
        assert "--token-file" in tokenless.stderr

        async def joined():
            streamers = (await admin.ListStreamers(api.ListStreamersRequest(filter="connection = online"))).streamers
            return streamers and streamers[0]

        data, base_port = tmp_path / "agent", free_ports(10)[0]
        own = ("agent", "--name", "a", "--data", data, "--base-port", str(base_port), *flags)
        agent = Process(tmp_path, *own, env=os.environ | {"HEADEND_TOKEN": join_token})
        async with agent:
            before = await eventually(joined)
            assert not before.approved
            assert stat.S_IMODE((data / "token").stat().st_mode) == 0o600
            listed = {row["role"]: row for row in json.loads(await token("list", "--json"))["tokens"]}
            assert (listed["streamer"]["streamer"], listed["streamer"]["state"]) == ("a", "pending")
            approval = run_headend("approve", "a", *flags, "--token-file", files / "admin")
            approved, _ = await asyncio.gather(approval, token("revoke", listed["join"]["id"]))
            assert approved.returncode == 0, approved.stderr
            await admin.CreateStream(api.CreateStreamRequest(stream=Stream(name="cam", sources=["publish://"])))

            async def running():
                return [entry.name for entry in (await joined()).status.streams.entries] == ["cam"]

            await eventually(running)
            viewer = ssl.create_default_context(cafile=ca)

            async def located():
                async with web.get("/play/cam?protocol=rtsp", ssl=viewer, allow_redirects=False) as answer:
                    return answer.headers.get("Location")

            assert await eventually(located) == f"rtsp://127.0.0.1:{base_port}/cam"
            operator = ssl.create_default_context(cafile=ca)
            operator.load_cert_chain(cert, key)
            for context in (viewer, operator):
                async with web.get("/healthz", ssl=context, headers={"Authorization": f"Bearer {ADMIN}"}) as answer:
                    assert ("services" in await answer.json()) == (context is operator)

            await agent.stop()
            agent.start()

            async def back():
                streamer = await joined()
                return streamer and streamer.status.instance_id != before.status.instance_id and streamer.approved

            await eventually(back)
            await agent.stop()
        logs = agent.output() + server.output()
        assert not [text for text in (ADMIN, join_token, (data / "token").read_text().strip()) if text in logs]
