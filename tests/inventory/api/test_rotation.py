"""Which keys a renderer derives from what inventory publishes, as keys are rotated and streams come and go."""

import random

from headend.events.topics import CLUSTER_KEY, STREAM_PREFIX
from headend.inventory.storage import key_versions
from headend.renderer.keys import Keys, Purpose
from headend.v1.edits_pb2 import RenameStreamRequest, UndoRequest
from headend.v1.events_pb2 import ClusterRecord, StreamRecord
from headend.v1.inventory_pb2 import CreateStreamRequest, DeleteStreamRequest, GetStreamRequest, UpdateStreamRequest
from headend.v1.keys_pb2 import KeyVersions, RotateLinkKeyRequest, RotateStreamKeysRequest
from tests.support.inventory import published, refusal
from tests.support.waiting import eventually


async def keys_after(events, write=None):
    state = await published(events, (await write).revision if write else 0)
    records = dict(state.decoded(STREAM_PREFIX, StreamRecord))
    keys = Keys(versions_of=lambda name: (records.get(name) or StreamRecord()).key_versions)
    keys.take_cluster(ClusterRecord.FromString(state.values[CLUSTER_KEY]))
    return keys


def all_of(keys, name):
    return {keys.of(purpose, name) for purpose in Purpose}


def create(inventory, name, **settings):
    return inventory.CreateStream(CreateStreamRequest(stream={"name": name, **settings}))


def rotate(inventory, *names, seconds=None, **which):
    overlap = None if seconds is None else {"seconds": seconds}
    return inventory.RotateStreamKeys(RotateStreamKeysRequest(names=names, overlap=overlap, **which))


async def test_a_name_never_brings_keys_back_unless_its_loss_is_undone(inventory, events):
    keys = await keys_after(events, create(inventory, "cam"))
    first, of_release_1 = all_of(keys, "cam"), all_of(Keys(keys.secret), "cam")
    edit = inventory.UpdateStream(UpdateStreamRequest(stream={"name": "cam", "title": "Gate"}))
    assert all_of(await keys_after(events, edit), "cam") == first
    for loss in (
        lambda: inventory.DeleteStream(DeleteStreamRequest(name="cam")),
        lambda: inventory.RenameStream(RenameStreamRequest(name="cam", new_name="gate")),
    ):
        undo = inventory.Undo(UndoRequest(revision=(await loss()).revision))
        assert all_of(await keys_after(events, undo), "cam") == first

    await inventory.DeleteStream(DeleteStreamRequest(name="cam"))
    second = all_of(await keys_after(events, create(inventory, "cam")), "cam")
    await inventory.DeleteStream(DeleteStreamRequest(name="cam"))
    await create(inventory, "other")
    rename = inventory.RenameStream(RenameStreamRequest(name="other", new_name="cam"))
    third = all_of(await keys_after(events, rename), "cam")
    assert len(of_release_1 | first | second | third) == 4 * len(Purpose)


async def test_a_new_key_is_accepted_then_given_out_and_then_the_old_one_ends(inventory, events):
    await create(inventory, "was")
    before = await keys_after(events, inventory.RenameStream(RenameStreamRequest(name="was", new_name="cam")))
    etag = (await inventory.GetStream(GetStreamRequest(name="cam"))).stream.etag
    await inventory.RotateLinkKey(RotateLinkKeyRequest(overlap={"seconds": 600}))
    begun = await keys_after(events, rotate(inventory, "cam", seconds=600))
    for name in ("was", "cam"):
        assert begun.of(Purpose.ARCHIVE, name) == before.of(Purpose.ARCHIVE, name)
        assert len(begun.others(Purpose.ARCHIVE, name)) == 1
    assert begun.others(Purpose.PUBLISH, "cam") == [before.of(Purpose.PUBLISH, "cam")]
    assert (begun.link_keys[:1], len(begun.link_keys)) == (before.link_keys, 2)

    await inventory.RotateLinkKey(RotateLinkKeyRequest(overlap={"seconds": 1}))
    await keys_after(events, rotate(inventory, "cam", seconds=1))

    async def ended():
        keys = await keys_after(events)
        return len(keys.link_keys) == 1 and not any(keys.others(purpose, "cam") for purpose in Purpose) and keys

    after = await eventually(ended)
    assert after.link_keys[0] not in begun.link_keys
    assert all_of(after, "cam") & all_of(begun, "cam") == {
        before.of(Purpose.PEER, "cam"),
        before.of(Purpose.PLAY, "cam"),
    }
    assert after.of(Purpose.ARCHIVE, "was") != before.of(Purpose.ARCHIVE, "was")
    assert (await inventory.GetStream(GetStreamRequest(name="cam"))).stream.etag == etag


async def test_a_rotation_that_cannot_be_done_whole_does_nothing(inventory, events):
    await create(inventory, "cam")
    before = await keys_after(events, create(inventory, "own", publish_key="the-encoder-has-this"))
    assert "names" in await refusal(rotate(inventory), "INVALID_ARGUMENT")
    for seconds in (-1, 366 * 86_400):
        assert "overlap" in await refusal(rotate(inventory, "cam", seconds=seconds), "INVALID_ARGUMENT")
    await refusal(rotate(inventory, "cam", "absent"), "NOT_FOUND")
    assert "change it there" in await refusal(rotate(inventory, "cam", "own", publish=True), "FAILED_PRECONDITION")
    rotated = await rotate(inventory, "own", seconds=0)
    assert rotated.streams_with_own_key == ["own"]
    await published(events, rotated.revision)
    after = await keys_after(events)
    assert (all_of(after, "cam"), after.others(Purpose.ARCHIVE, "own")) == (all_of(before, "cam"), [])
    assert after.of(Purpose.ARCHIVE, "own") != before.of(Purpose.ARCHIVE, "own")

    for _ in range(key_versions.MAX_EXPIRING):
        await rotate(inventory, "cam", publish=True)
    assert "still accepted" in await refusal(rotate(inventory, "cam"), "FAILED_PRECONDITION")
    assert (await keys_after(events, rotate(inventory, "cam", seconds=0))).others(Purpose.PUBLISH, "cam") == []


def test_streamers_that_are_one_step_apart_accept_what_the_other_presents():
    def accepted(versions):
        return {versions.current, versions.next or versions.current, *(each.version for each in versions.expiring)}

    rng, versions, given_out = random.Random(1), KeyVersions(), set()
    for now in range(1, 2_000):
        before = KeyVersions.FromString(versions.SerializeToString())
        key_versions.advance(versions, now)
        if rng.random() < 0.1 and before == versions:
            key_versions.rotate(versions, now, now + 10, now + rng.randrange(20, 60), now)
        assert versions.current in accepted(before)
        assert before.current in accepted(versions)
        given_out.add(versions.current)
    key_versions.advance(versions, 2_100)
    assert (len(accepted(versions)), key_versions.next_step_time(versions), len(given_out) > 20) == (1, None, True)
