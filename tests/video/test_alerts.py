"""Real encoders stop, and the alerts and the metrics follow, with the default timing."""

import asyncio
import json
import signal
from datetime import UTC, datetime

import pytest

from tests.deploy.subscriber import subscribing
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, declare, decoded_frames, has_frames, pushing
from tests.support.waiting import eventually
from tests.telemetry.test_telemetry import scrape

pytestmark = pytest.mark.long

OUTAGE_SECONDS = 14
DVR = {"retention": "3600s"}


def told(subscriber, name):
    return [
        (event["type"], item) for event in subscriber.events for item in event["data"]["items"] if item["name"] == name
    ]


async def test_an_encoder_that_stops_for_14_s_gives_an_alert_and_a_metric(tmp_path):
    names = ("killed", "frozen", "steady")
    async with running_up(tmp_path) as server, Agent(tmp_path, "a", server) as agent, subscribing() as subscriber:
        client = "--server", server.address
        made = await run_headend("webhook", "create", "pager", subscriber.url, "--alerts", "stream.*,rec*", *client)
        assert made.returncode == 0, made.stderr
        await declare(server, streamers=[{"name": "a"}])
        await agent.online()
        pushed = {"sources": ["publish://"], "publish_key": "k", "dvr": DVR}
        await declare(server, streams=[{"name": name, **pushed} for name in names])
        await eventually(lambda: agent.status("steady"))

        def encoder(name):
            return pushing(tmp_path, agent.rtsp(name) + "?token=k")

        async def counted(down, outages):
            metrics = await scrape(server)
            sums = [
                sum(value for (name, *_), value in metrics.items() if name == f"headend_{wanted}")
                for wanted in ("streams_down", "streams_not_recorded", "stream_outages_total")
            ]
            return ("headend_disks_nearly_full",) in metrics and sums == [down, down, outages]

        with encoder("steady"):
            with encoder("killed") as killed, encoder("frozen") as frozen:
                await asyncio.gather(*map(agent.live, names), *(has_frames(agent.rtsp(name)) for name in names))
                await eventually(lambda: counted(down=0, outages=0))
                stopped, outage = datetime.now(UTC), asyncio.create_task(asyncio.sleep(OUTAGE_SECONDS))
                killed.kill()
                frozen.send_signal(signal.SIGSTOP)  # its connection stays open
                await agent._reaches("killed", lambda status: not status.bitrate_kbps)
                assert await decoded_frames(agent.rtsp("killed"), timeout=5) == 0
                await outage
            with encoder("killed"), encoder("frozen"):
                await asyncio.gather(*(has_frames(agent.rtsp(name)) for name in names))
                await eventually(lambda: counted(down=0, outages=2))
                try:
                    await eventually(lambda: len(told(subscriber, "killed") + told(subscriber, "frozen")) >= 8, 70)
                finally:
                    print(stopped, *(json.dumps(event) for event in subscriber.events), sep="\n")
                listed = await run_headend("alerts", "--type", "stream.*", "--name", "kil*", *client)
                assert (await scrape(server))["headend_alerts_total", "alert.stream.down"] == 2

    assert not told(subscriber, "steady")
    for name in ("killed", "frozen"):
        items = dict(told(subscriber, name))
        assert [kind for kind, _ in told(subscriber, name)] == [
            *("alert.stream.down", "alert.recording.stopped"),
            *("alert.stream.up", "alert.recording.resumed"),
        ]
        assert items["alert.stream.down"]["cause"] in ("interrupted", "ingest_failing")
        assert items["alert.recording.stopped"]["cause"] == "no_video"
        up = items["alert.stream.up"]
        assert stopped < datetime.fromisoformat(up["since"]) < datetime.fromisoformat(up["until"])
        assert (up["streamer"], up["resolution"]) == ("a", "recovered")
    assert listed.stdout.startswith("2 alerts\n")
    assert "1 stream down: killed" in listed.stdout
