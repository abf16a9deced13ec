import asyncio
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc

import pytest

from headend.operations.blobstores.registry import open_stores
from headend.operations.blobstores.store import Access
from tests.support.programs import spawn
from tests.support.stores import BareJob, content_of, put, refused

WRITE_HALF = """
import asyncio, pathlib, sys
from headend.operations.blobstores.registry import open_stores

async def chunks():
    yield bytes(9_000_000)
    yield b"more"
    print("halfway", flush=True)
    await asyncio.sleep(120)

asyncio.run(open_stores(None, pathlib.Path(sys.argv[1]), "").blob("store://local/clips/a").write(chunks()))
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "store/clips").mkdir(parents=True)
    return tmp_path / "store"


@pytest.fixture
def stores(root):
    return open_stores(None, root, "http://127.0.0.1")


@pytest.fixture
def clips(stores):
    return stores.folder("store://local/clips")


async def test_a_killed_writer_leaves_no_blob_and_the_next_write_clears_up(root, clips):
    with spawn([sys.executable, "-c", WRITE_HALF, root], stdout=subprocess.PIPE) as writer:
        try:
            assert writer.stdout.readline() == b"halfway\n"
            await put(clips.blob("b"))
            assert [file.stat().st_size for file in (root / ".headend/partial").iterdir()] == [9_000_000]
        finally:
            writer.kill()
    assert os.listdir(root / "clips") == ["b"]
    await put(clips.blob("a"))
    assert os.listdir(root / ".headend/partial") == []


async def test_a_file_put_there_by_hand_is_a_blob_without_its_predecessors_properties(root, clips):
    blob = await put(clips.blob("a.mp4"), metadata={"id": "7"}, writer="one")
    (root / "clips/a.mp4").write_bytes(b"by hand!")
    assert (await content_of(blob), (await blob.stat()).properties.metadata) == (b"by hand!", {})
    with refused("already_exists"):
        await put(blob, writer="one")


async def test_a_copy_of_the_folder_keeps_the_metadata(root, clips, tmp_path):
    blob = await put(clips.blob("a"), metadata={"id": "7"})
    restored = open_stores(None, shutil.copytree(root, tmp_path / "restored"), "")
    assert (await restored.blob(blob.uri).stat()).properties.metadata == {"id": "7"}


async def test_links_and_pipes_are_not_blobs(root, stores, clips, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a").write_text("theirs")
    (root / "clips/file").symlink_to(outside / "a")
    (root / "clips/folder").symlink_to(outside)
    (root / "linked").symlink_to(outside)
    os.mkfifo(root / "clips/pipe")
    for blob in (clips.blob("file"), clips.blob("folder/a"), stores.blob("store://local/linked/a")):
        for work in (content_of(blob), put(blob, overwrite=True), blob.delete()):
            with refused("forbidden", "symbolic link"):
                await work
    assert (await clips.blobs(), await clips.blob("pipe").find()) == ([], None)
    for name, code in [("clips", "conflict"), ("linked", "forbidden")]:
        job = BareJob(stores, "blob.container.delete", storageAccountName="local", containerName=name, deleteBlobs=True)
        with refused(code):
            await job.run()
    assert (outside / "a").read_text() == "theirs"


async def test_a_name_that_the_file_system_cannot_have_is_refused(clips):
    await put(clips.blob("a/b"))
    for name, code in [("a", "conflict"), ("a/b/c", "conflict"), ("x" * 300, "invalid_data")]:
        with refused(code):
            await put(clips.blob(name), overwrite=True)
    assert await clips.blobs() == [clips.blob("a/b")]


async def test_a_container_made_anew_is_private(root, clips):
    clips.store.change_access("clips", Access.BLOB)
    (root / "clips").rmdir()
    await put(clips.blob("a"))
    assert clips.store.access("clips") is Access.NONE


async def test_metadata_that_is_added_at_once_is_all_kept(stores, clips):
    blob = await put(clips.blob("a"))
    jobs = [BareJob(stores, "blob.metadata.create", blobUri=blob.uri, blobMetadata={f"n{i}": ""}) for i in range(20)]
    await asyncio.gather(*(job.run() for job in jobs))
    assert len((await blob.stat()).properties.metadata) == 20


async def test_a_store_that_hangs_leaves_the_loop_and_its_threads_free(clips, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(clips.store, "stat", lambda key: released.wait(60))
    hung = asyncio.gather(*(clips.blob("a").stat() for _ in range(64)))
    await asyncio.sleep(0)
    await asyncio.to_thread(released.set)
    assert all(await hung)


async def test_a_copy_holds_one_part_in_memory_and_not_the_blob(root, stores, clips):
    (root / "clips/a").touch()
    os.truncate(root / "clips/a", 64 * 2**20)
    job = BareJob(stores, "blob.copy", sourceUri=clips.blob("a").uri, destinationUri=clips.blob("b").uri)
    tracemalloc.start()
    try:
        await job.run()
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()
    assert (await clips.blob("b").stat()).size == 64 * 2**20
