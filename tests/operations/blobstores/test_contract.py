"""What holds in every kind of store: first for the interface, then for requests to a running server."""

import asyncio
import itertools
import random
import uuid

import pytest
from yarl import URL

from headend.operations.blobstores import s3
from headend.operations.blobstores.blobs import PART_BYTES
from headend.operations.blobstores.registry import open_stores
from tests.support.operations import fail, run, succeed
from tests.support.ports import free_port
from tests.support.stores import BareJob, content_of, put, refused, stores_file
from tests.support.waiting import eventually

pytestmark = pytest.mark.asyncio(loop_scope="session")

LARGE = random.Random(1).randbytes(PART_BYTES + 2**20 + 17)
METADATA = {"assetId": "7", "shot-by": "Zoë 東京", "note": " two  lines\r\nX-Evil: 1 ", "empty": "", "odd": "=?x?Q?y?="}


def named(container):
    return {"storageAccountName": container.store.name, "containerName": container.container}


async def get(web, url, **headers):
    async with web.get(URL(url, encoded=True), headers=headers) as response:
        return response.status, await response.read()


def unsigned(blob):
    return blob.store.signed_url(blob.key, 60).partition("?")[0]


@pytest.mark.parametrize("content", [b"", b"x", LARGE[:PART_BYTES], LARGE], ids=len)
async def test_a_file_comes_back_as_it_went(folder, tmp_path, content):
    (tmp_path / "in").write_bytes(content)
    signs = []
    await folder.blob("a.mp4").upload(tmp_path / "in", lambda: signs.append("up"))
    info = await folder.blob("a.mp4").download(tmp_path / "out", lambda: signs.append("down"))
    assert (tmp_path / "out").read_bytes() == content
    assert (info.size, info.tier, info.properties.content_type) == (len(content), "Hot", "video/mp4")
    assert set(signs) == ({"up", "down"} if content else set())


async def test_a_range_is_read_as_a_slice(folder):
    blob = await put(folder.blob("a"), b"0123456789")
    assert [await content_of(blob, *span) for span in [(2, 5), (7,), (8, 99), (10,)]] == [b"234", b"789", b"89", b""]


async def test_any_name_is_listed_and_found_by_its_uri(stores, folder, web):
    names = ["100%.mp4", "a b+c&d=e.mp4", "a%20b", "cup..final", "deep/er/матч.mp4", "why?#1"]
    for name in names:
        await put(folder.blob(name), name.encode())
    await put(stores.blob(f"{folder.uri}-neighbour/a"))
    assert await folder.blobs() == [folder.blob(name) for name in names]
    assert await folder.folder("deep").blobs() == [folder.blob("deep/er/матч.mp4")]
    assert (len(await folder.blobs(2)), await folder.folder("none").blobs()) == (2, [])
    assert await folder.blob("deep").find() is None
    for name, blob in zip(names, await folder.blobs(), strict=True):
        assert await content_of(stores.blob(blob.uri)) == name.encode()
        assert stores.blob(unsigned(blob)) == blob
        assert await get(web, blob.store.signed_url(blob.key, 60)) == (200, name.encode())


async def test_what_is_not_there_is_not_found(folder, container):
    await put(folder.blob("other"))
    for work in (folder.blob("a").stat, container.blob("a").stat, container.blobs):
        with refused("not_found"):
            await work()


async def test_a_canceled_write_shows_nothing_and_keeps_the_old_blob(folder):
    blob, halfway = await put(folder.blob("a"), b"old"), asyncio.Event()

    async def chunks():
        yield LARGE
        yield b"more"
        halfway.set()
        await asyncio.Event().wait()

    for target in (blob, folder.blob("new")):
        halfway.clear()
        writing = asyncio.create_task(target.write(chunks(), overwrite=True))
        await halfway.wait()
        assert (await folder.blobs(), await content_of(blob)) == ([blob], b"old")
        writing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await writing
    assert (await folder.blobs(), await content_of(blob)) == ([blob], b"old")
    if blob.store.name == "s3":
        assert not blob.store.client.list_multipart_uploads(Bucket=blob.container).get("Uploads")


@pytest.mark.parametrize("content", [b"late", LARGE], ids=len)
async def test_of_two_writers_of_one_name_the_first_to_finish_keeps_it(folder, content):
    blob = folder.blob("a")

    async def overtaken():
        yield content
        yield b"."
        await put(blob, b"first", writer="one")

    with refused("already_exists"):
        await blob.write(overtaken(), writer="two")
    assert await content_of(blob) == b"first"
    assert await content_of(await put(blob, b"again", writer="one")) == b"again"


async def test_a_read_never_mixes_two_versions(folder):
    blob = await put(folder.blob("a"), b"aaaa")
    reading = blob.read(chunk_bytes=2)
    assert await anext(reading) == b"aa"
    await put(blob, b"bbbb", overwrite=True)
    with refused("unavailable", "changed"):
        await anext(reading)


async def test_a_copy_between_any_two_stores_keeps_content_type_and_metadata(server, stores):
    kinds, prefix = ["local", "s3", "azure"], uuid.uuid4().hex
    for kind in kinds:
        await put(stores.blob(f"store://{kind}/clips/{prefix}"), LARGE, metadata=METADATA, content_type="video/x-own")
    for source, target in itertools.product(kinds, repeat=2):
        uri = f"store://{target}/clips/{prefix}-copies/{source}"
        done = await run(server, "blob.copy", sourceUri=f"store://{source}/clips/{prefix}", destinationUri=uri)
        assert done.types == ["acknowledge", "blob.copy.scheduled", "blob.created.success"], done.data
        assert (done.data["blobUri"], done.data["blobMetadata"]) == (uri, METADATA)
        kept = (await stores.blob(uri).stat()).properties
        assert (kept.content_type, kept.metadata) == ("video/x-own", METADATA)
        assert await content_of(stores.blob(uri)) == LARGE


async def test_a_copy_replaces_a_blob_only_when_told_to(server, folder):
    source, old = await put(folder.blob("new"), b"new"), await put(folder.blob("old"), b"old", metadata={"a": "b"})
    uris = {"sourceUri": source.uri, "destinationUri": old.uri}
    assert "overwrite" in await fail(server, "blob.copy", "already_exists", **uris)
    await fail(server, "blob.copy", "not_found", sourceUri=f"{source.uri}x", destinationUri=old.uri, overwrite=True)
    await fail(server, "blob.copy", "invalid_data", sourceUri=unsigned(old), destinationUri=old.uri, overwrite=True)
    assert await content_of(old) == b"old"
    await succeed(server, "blob.copy", **uris, overwrite=True)
    assert (await content_of(old), (await old.stat()).properties.metadata) == (b"new", {})


async def test_a_delete_takes_one_blob_and_never_a_folder(server, folder):
    blob, kept = await put(folder.blob("a"), metadata={"id": "7"}), await put(folder.blob("ab/c"))
    done = await run(server, "blob.delete", blobUri=blob.uri)
    assert done.types == ["acknowledge", "blob.delete.scheduled", "blob.delete.success"]
    assert (done.data["blobUri"], done.data["blobMetadata"]) == (blob.uri, {"id": "7"})
    for uri in (blob.uri, f"{folder.uri}/ab"):
        await fail(server, "blob.delete", "not_found", blobUri=uri)
    for uri in (folder.container_uri, f"{folder.uri}/ab/"):
        await fail(server, "blob.delete", "invalid_data", blobUri=uri)
    assert await folder.blobs() == [kept]


async def test_metadata_is_merged_and_disturbs_nothing_else(server, folder):
    blob = await put(folder.blob("a.mp4"), metadata={"kept": "1", "ASSETID": "0"}, writer="one")
    await succeed(server, "blob.tier.change", blobUri=blob.uri, accessTier="cool")
    done = await run(server, "blob.metadata.create", blobUri=blob.uri, blobMetadata=METADATA)
    assert (done.types[1:], done.data.get("blobMetadata")) == (["blob.metadata.success"], {"kept": "1"} | METADATA)
    await fail(server, "blob.metadata.create", "invalid_data", blobUri=blob.uri, blobMetadata={"big": "x" * 4_090})
    info = await blob.stat()
    assert (info.tier, info.properties.content_type, info.properties.writer) == ("Cool", "video/mp4", "one")
    assert (info.properties.metadata, await content_of(blob)) == ({"kept": "1"} | METADATA, b"content")


async def test_an_archived_blob_cannot_be_read_until_its_tier_is_changed_back(server, folder):
    blob = await put(folder.blob("a"), metadata=METADATA)
    for _ in range(2):
        done = await run(server, "blob.tier.change", blobUri=blob.uri, accessTier="Archive")
        assert (done.types[1:], done.data.get("accessTier")) == (["blob.tier.success"], "Archive"), done.data
    assert "Archive" in await fail(server, "blob.copy", "conflict", sourceUri=blob.uri, destinationUri=f"{blob.uri}2")
    done = await run(server, "blob.tier.change", blobUri=blob.uri, accessTier="Hot", rehydratePriority="High")
    assert done.types[1:] == ["blob.tier.scheduled", "blob.tier.success"], done.data
    assert (await content_of(blob), (await blob.stat()).properties.metadata) == (b"content", METADATA)


async def test_a_signed_url_serves_one_blob_until_it_expires(server, folder, web):
    blob, _ = await put(folder.blob("mine"), b"0123456789"), await put(folder.blob("other"))
    url = (await succeed(server, "blob.sas-url.create", blobUri=blob.uri, secToLive=600))["sasUrl"]
    assert await get(web, url) == (200, b"0123456789")
    assert await get(web, url, Range="bytes=2-4") == (206, b"234")
    later = {"local": ("expires=", "expires=9"), "s3": ("Expires=600", "Expires=900"), "azure": ("se=2", "se=3")}
    for altered in (url.replace("/mine", "/other"), url.replace(*later[blob.store.name]), unsigned(blob)):
        assert (await get(web, altered))[0] == 403
    brief = (await succeed(server, "blob.sas-url.create", blobUri=blob.uri, secToLive=1))["sasUrl"]

    async def expired():
        return (await get(web, brief))[0] == 403

    await eventually(expired)
    await fail(server, "blob.sas-url.create", "not_found", blobUri=f"{blob.uri}x", secToLive=60)


async def test_a_container_that_holds_blobs_is_deleted_only_when_told_to(server, container):
    await fail(server, "blob.container.delete", "not_found", **named(container))
    await fail(server, "blob.container.access.change", "not_found", **named(container), accessType="Blob")
    await succeed(server, "blob.container.create", **named(container))
    assert await container.blobs() == []
    blobs = [await put(container.blob("a/b/c")), await put(container.blob("d"))]
    await succeed(server, "blob.container.create", **named(container))
    assert "deleteBlobs" in await fail(server, "blob.container.delete", "conflict", **named(container))
    assert await container.blobs() == blobs
    done = await succeed(server, "blob.container.delete", **named(container), deleteBlobs=True)
    assert done.items() >= named(container).items()
    assert not container.store.has_container(container.container)


async def test_a_container_is_public_only_while_it_is_asked_to_be(server, container, web):
    blob = await put(container.blob("a"))
    await fail(server, "blob.container.create", "already_exists", **named(container), accessType="Blob")
    assert (await get(web, unsigned(blob)))[0] == 403
    for access, status in [("Blob", 200), ("None", 403), ("BlobContainer", 200), ("None", 403)]:
        await succeed(server, "blob.container.access.change", **named(container), accessType=access)
        assert container.store.access(container.container) == access

        async def in_force(status=status):
            return (await get(web, unsigned(blob)))[0] == status

        await eventually(in_force)


async def test_a_copy_that_is_run_again_knows_its_own_work(stores, folder):
    source = await put(folder.blob("a"), metadata={"id": "7"})
    job = BareJob(stores, "blob.copy", sourceUri=source.uri, destinationUri=folder.blob("b").uri)
    first = await job.run()
    await source.delete()
    assert await job.run() == first


async def test_a_delete_that_is_run_again_spares_a_newer_blob(stores, folder):
    blob = await put(folder.blob("a"), metadata={"id": "7"})
    job = BareJob(stores, "blob.delete", blobUri=blob.uri)
    assert await job.run() == await job.run() == {"blobUri": blob.uri, "blobMetadata": {"id": "7"}, "warnings": []}
    await put(blob, b"newer")
    with refused("conflict"):
        await job.run()
    assert await content_of(blob) == b"newer"


async def test_container_requests_that_are_run_again_spare_newer_blobs(stores, container):
    create = BareJob(stores, "blob.container.create", **named(container), accessType="Blob")
    delete = BareJob(stores, "blob.container.delete", **named(container), deleteBlobs=True)
    assert await create.run() == await create.run() == named(container)
    assert container.store.access(container.container) == "Blob"
    assert await delete.run() == await delete.run() == named(container)
    newer = await put(container.blob("a"))
    with refused("conflict"):
        await delete.run()
    assert (await container.blobs(), container.store.access(container.container)) == ([newer], "None")


async def test_a_create_that_is_run_again_publishes_no_container_that_another_made_in_between(stores, container):
    create = BareJob(stores, "blob.container.create", **named(container), accessType="Blob")
    await create.run()
    await BareJob(stores, "blob.container.delete", **named(container)).run()
    await BareJob(stores, "blob.container.create", **named(container)).run()
    await put(container.blob("theirs"))
    with refused("already_exists"):
        await create.run()
    assert container.store.access(container.container) == "None"


@pytest.mark.parametrize("part_bytes", [5 * 2**20, 2**30], ids=["in parts", "at once"])
async def test_s3_keeps_the_headers_and_tags_of_a_blob_that_it_rewrites(stores, monkeypatch, part_bytes):
    monkeypatch.setattr(s3, "REWRITE_PART_BYTES", part_bytes)
    blob = await put(stores.blob(f"s3://clips/{uuid.uuid4().hex}"))
    client, at = blob.store.client, {"Bucket": blob.container, "Key": blob.path}
    client.put_object(**at, Body=LARGE, CacheControl="max-age=5", Tagging="hold=legal", Metadata={"by-them": "1"})
    done = await BareJob(stores, "blob.metadata.create", blobUri=blob.uri, blobMetadata={"id": "7"}).run()
    assert done["blobMetadata"] == {"by-them": "1", "id": "7"}
    assert client.head_object(**at)["CacheControl"] == "max-age=5"
    assert client.get_object_tagging(**at)["TagSet"] == [{"Key": "hold", "Value": "legal"}]
    assert await content_of(blob) == LARGE


async def test_azure_keeps_its_stored_access_policies_when_access_changes(stores):
    from azure.storage.blob import AccessPolicy

    store = stores.named("azure")
    client = store.client.create_container(name := f"c{uuid.uuid4().hex}")
    client.set_container_access_policy({"partner": AccessPolicy("r", "2099-01-01T00:00:00Z", "2020-01-01T00:00:00Z")})
    await BareJob(
        stores, "blob.container.access.change", **named(stores.container("azure", name)), accessType="Blob"
    ).run()
    [kept] = client.get_container_access_policy()["signed_identifiers"]
    assert (kept.id, kept.access_policy.permission) == ("partner", "r")


@pytest.mark.parametrize("kind", ["s3", "azure"])
async def test_a_wrong_key_or_a_dead_server_is_named_without_the_key(entries, kind, tmp_path):
    secret = "d3Jvbmcga2V5"
    wrong = entries[kind] | {"secret_access_key" if kind == "s3" else "key": secret}
    dead = wrong | {"endpoint": f"http://127.0.0.1:{free_port()}/media"}
    stores = open_stores(stores_file(tmp_path, wrong=wrong, dead=dead), tmp_path, "http://127.0.0.1")
    for name, code in [("wrong", "forbidden"), ("dead", "unavailable")]:
        with refused(code, f"the store {name}") as caught:
            await stores.blob(f"store://{name}/clips/a").stat()
        assert secret not in str(caught.value)


async def test_only_a_local_store_rolls_its_key_and_that_ends_the_urls_signed_so_far(server, stores, web):
    blob = await put(stores.blob(f"store://local/clips/{uuid.uuid4().hex}"))
    before = blob.store.signed_url(blob.key, 600)
    done = await succeed(server, "rollkey.storage", account="local", keyName="key2")
    assert (done["account"], done["keyName"], (await get(web, before))[0]) == ("local", "key2", 403)
    job = BareJob(stores, "rollkey.storage", account="local")
    await job.run()
    after = blob.store.signed_url(blob.key, 600)
    await job.run()
    assert (await get(web, after))[0] == 200
    await fail(server, "rollkey.storage", "unsupported", account="s3", keyName="key1")


async def test_a_served_blob_answers_ranges_and_can_never_act_as_a_page(stores, web):
    folder = stores.folder(f"store://local/clips/{uuid.uuid4().hex}")
    for name, content_type in [("a.html", "text/html"), ("a.js", "text/plain")]:
        blob = await put(folder.blob(name), b"0123456789")
        async with web.head(url := blob.store.signed_url(blob.key, 60)) as response:
            headers = response.headers
        assert (headers["Content-Type"], headers["Content-Length"]) == (content_type, "10")
        assert headers["X-Content-Type-Options"] == "nosniff"
        assert headers["Content-Security-Policy"] == "sandbox; default-src 'none'"
    for sent, answer in [
        ({"Range": "bytes=-3"}, (206, b"789")),
        ({"Range": "bytes=8-"}, (206, b"89")),
        ({"Range": "bytes=8-99"}, (206, b"89")),
        ({"Range": "bytes=10-"}, (416, b"")),
        ({"Range": "bytes=0-1,4-5"}, (200, b"0123456789")),
        ({"Range": "bytes=0-0", "If-Range": headers["ETag"]}, (206, b"0")),
        ({"Range": "bytes=0-0", "If-Range": '"older"'}, (200, b"0123456789")),
        ({"If-None-Match": headers["ETag"]}, (304, b"")),
    ]:
        assert await get(web, url, **sent) == answer
    for altered in (url[:-1], f"{url}%C3%A9", url.replace("expires", "x"), url.replace("/local/", "/s3/")):
        assert (await get(web, altered))[0] == 403
    await blob.delete()
    assert (await get(web, url))[0] == 404
    assert (await get(web, unsigned(blob)))[0] == 403


async def test_every_request_refuses_a_uri_outside_the_stores(server, stores):
    inside = (await put(stores.blob(f"store://local/clips/{uuid.uuid4().hex}"))).uri
    for uri in (f"file://{server.log}", "store://local/clips/%2e%2e/%2e%2e/operations.db"):
        for request, data in [
            ("blob.copy", {"sourceUri": uri, "destinationUri": f"{inside}2"}),
            ("blob.copy", {"sourceUri": inside, "destinationUri": uri}),
            ("blob.delete", {"blobUri": uri}),
            ("blob.metadata.create", {"blobUri": uri, "blobMetadata": {}}),
            ("blob.tier.change", {"blobUri": uri, "accessTier": "Hot"}),
            ("blob.sas-url.create", {"blobUri": uri, "secToLive": 5}),
        ]:
            await fail(server, request, "forbidden", **data)
    await fail(server, "blob.container.delete", "forbidden", storageAccountName="local", containerName="..")
