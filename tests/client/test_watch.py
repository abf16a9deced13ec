import asyncio
from contextlib import aclosing

import pytest

from headend.client import Config, Target, Watch
from headend.client import watch as watch_module
from headend.serving.service import Health
from headend.v1.renderer_pb2 import WatchConfigResponse
from headend.v1.renderer_pb2_grpc import RendererServiceServicer, add_RendererServiceServicer_to_server
from tests.renderer.records import layout, merged, stream, streamer
from tests.renderer.rig import hosted, open_topics, running_renderer
from tests.support.waiting import eventually


@pytest.fixture
async def topics(tmp_path):
    async with open_topics(tmp_path / "log") as topics:
        settings = merged(streamer("a"), stream("x"), stream("y"))
        await topics.write(settings, layout("x", a="ingest") | layout("y", a="ingest"))
        yield topics


def summary(update):
    return sorted(update.config.streams), sorted(update.changed), sorted(update.removed)


async def first_update(watch):
    async with aclosing(aiter(watch)) as updates:
        return await anext(updates)


async def test_a_watch_gives_whole_configs_with_what_changed(topics):
    async with running_renderer(topics.log) as renderer, aclosing(aiter(Watch("a", renderer.target))) as updates:
        first = await anext(updates)
        await topics.write(stream("z"), layout("z", a="ingest") | layout("x"))
        assert summary(await anext(updates)) == (["y", "z"], ["z"], ["x"])
        assert summary(first) == (["x", "y"], ["x", "y"], [])
        assert "s3cret" not in repr(first)


async def test_a_watch_moves_to_another_replica_and_yields_only_what_changed_meanwhile(topics):
    async with running_renderer(topics.log) as survivor:
        async with running_renderer(topics.log) as doomed:
            await eventually(lambda: doomed.health().ready)
            watch = Watch("a", [doomed.target, survivor.target])
            updates = aiter(watch)
            await anext(updates)
        await topics.write(stream("y", play_token="t"), {})
        async with aclosing(updates):
            assert summary(await anext(updates)) == (["x", "y"], ["y"], [])
            assert (watch.problem, watch.config.revision) == ("", 2)


async def test_a_watch_starts_from_a_saved_config(topics):
    async with running_renderer(topics.log) as renderer:
        saved = Config.from_bytes((await first_update(Watch("a", renderer.target))).config.to_bytes())
        assert summary(await first_update(Watch("a", renderer.target, saved=saved))) == (["x", "y"], [], [])
    await topics.write({}, layout("x"))
    async with running_renderer(topics.log) as restarted:
        assert summary(await first_update(Watch("a", restarted.target, saved=saved))) == (["y"], [], ["x"])


async def test_a_saved_config_that_was_cut_short_anywhere_is_refused(topics):
    async with running_renderer(topics.log) as renderer:
        saved = (await first_update(Watch("a", renderer.target))).config.to_bytes()
    for length in range(len(saved)):
        with pytest.raises(ValueError, match="the saved config is"):
            Config.from_bytes(saved[:length])


async def test_a_watch_takes_no_config_from_another_cluster(topics):
    async with running_renderer(topics.log) as renderer:
        saved = Config(cluster_id="ours")
        watch = Watch("a", renderer.target, saved=saved)
        waiting = asyncio.create_task(first_update(watch))
        await eventually(lambda: "belongs to ours" in watch.problem)
        assert watch.wrong_cluster
        assert watch.config is saved
        assert waiting.cancel()


async def test_a_replica_that_lags_is_left_and_cannot_set_the_config_back(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(watch_module, "ANSWER_SECONDS", 0.2)
    await topics.write({}, {})
    async with open_topics(tmp_path / "behind") as behind:
        await behind.write(streamer("a"), {})
        async with running_renderer(behind.log) as lagging, running_renderer(topics.log) as current:
            await eventually(lambda: lagging.health().ready)
            saved = Config(revision=2, cluster_id="one")
            update = await first_update(Watch("a", [lagging.target, current.target], saved=saved))
            assert sorted(update.config.streams) == ["x", "y"]


class EndsHalfway(RendererServiceServicer):
    name = "headend.v1.RendererService"

    def register(self, server):
        add_RendererServiceServicer_to_server(self, server)

    async def run(self):
        pass

    def health(self):
        return Health(ready=True)

    async def WatchConfig(self, request, context):
        yield WatchConfigResponse(streams=[{"name": "half"}], version="v", snapshot=True, cluster_id="one")


async def test_half_a_snapshot_is_never_applied(topics):
    async with hosted(EndsHalfway()) as broken, running_renderer(topics.log) as renderer:
        assert summary(await first_update(Watch("a", [broken, renderer.target]))) == (["x", "y"], ["x", "y"], [])


def test_a_bad_name_or_no_address_is_refused_at_once():
    with pytest.raises(ValueError, match="not a streamer name"):
        Watch("a b", Target("127.0.0.1:1"))
    with pytest.raises(ValueError, match="at least one renderer"):
        Watch("a", [])
