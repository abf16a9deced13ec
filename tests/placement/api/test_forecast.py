"""A preview tells a change's own moves from those that come later, and from those that come anyway."""

import time

from headend.placement.scheduler.flap_backoff import RELIEF_HOLD_SECONDS
from headend.v1 import layout_pb2 as pb
from tests.placement.api.test_answers import after, layout, preview, started
from tests.placement.records import stream, streamer

CAMS = [f"cam{n}" for n in range(6)]


def moved_off(changes, name):
    return {each.stream for each in changes if each.action == pb.ACTION_REMOVE and each.streamer == name}


async def test_a_limit_lowered_during_the_hold_after_a_relief_previews_the_moves_that_come_when_it_ends(site):
    ahead = [0.0]

    def limited(kbps):
        return streamer("a", limits={"network_kbps": kbps})

    cams = (stream(name, bitrate_kbps=1000) for name in CAMS)
    stub = await started(site, streamer("a"), *cams, clock=lambda: time.time() + ahead[0])
    relieved = await layout(stub, await site.write(limited(5000), streamer("b")))
    assert not (await preview(stub, limited(5000))).later_changes

    told = await preview(stub, limited(3000))
    assert not told.changes
    assert len(moved_off(told.later_changes, "a")) == 2
    assert 0 < told.later_time.seconds - time.time() <= RELIEF_HOLD_SECONDS + 1
    assert await layout(stub, await site.write(limited(3000))) == relieved
    assert not (await preview(stub, stream("cam0", bitrate_kbps=1000, title="Gate"))).later_changes

    ahead[0] = RELIEF_HOLD_SECONDS + 1
    assert await layout(stub, await site.write()) == after(relieved, told.later_changes)


async def test_a_running_drain_is_not_put_down_to_an_unrelated_edit(site):
    live = dict.fromkeys(CAMS, 1000)
    stub = await started(site, streamer("a", live=live), *map(stream, CAMS), moves_in_flight=1)
    draining = streamer("a", live=live, draining=True)
    held = await layout(stub, await site.write(draining, streamer("b", live={})))
    to_come = {name for name, holder, _ in held if holder == "a"}
    assert len(to_come) == 5

    told = await preview(stub, stream("new"))
    assert [(each.stream, each.streamer) for each in told.changes] == [("new", "b")]
    assert moved_off(told.ongoing_changes, "a") == to_come
    asked_again = await preview(stub, draining)
    assert moved_off(asked_again.changes, "a") == to_come
    assert not asked_again.ongoing_changes


async def test_a_drains_preview_says_what_would_stay_and_an_edit_that_makes_room_owns_the_move(site):
    machine = {"labels": ["roof"], "archives": ["free"]}
    cams = stream("tied", labels=["required_roof"]), stream("free", dvr={})
    stub = await started(site, streamer("a", **machine), *cams)
    await layout(stub, await site.write(streamer("b")))
    draining = streamer("a", draining=True, **machine)

    told = await preview(stub, draining)
    [staying] = told.staying_roles
    assert (staying.stream, staying.streamer, staying.role) == ("tied", "a", pb.ROLE_INGEST)
    assert {each.reason for each in staying.reasons} == {pb.REASON_LABELS, pb.REASON_CORDONED}
    assert told.staying_archives == ["free"]

    await layout(stub, await site.write(draining))
    assert moved_off((await preview(stub, streamer("b", labels=["roof"]))).changes, "a") == {"tied"}
