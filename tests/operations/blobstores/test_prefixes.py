"""Listing and deleting by prefix, and Gridwich's names for stores and tiers, in every kind of store."""

import pytest

from headend.operations.handlers import prefix
from tests.support.operations import fail, succeed
from tests.support.stores import BareJob, put, refused

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def paths(folder):
    return [blob.path.removeprefix(folder.prefix) for blob in await folder.blobs()]


async def test_blobs_are_listed_in_pages_and_deleted_by_prefix(server, folder):
    for name in ("take1/a b.mp4", "take1/b.mp4", "take10.mp4", "take2.mp4"):
        await put(folder.blob(name), metadata={"name": name})
    asked = {"containerUri": folder.uri, "prefix": "take1"}
    first = await succeed(server, "blob.list", **asked, pageSize=2)
    second = await succeed(server, "blob.list", **asked, pageSize=2, pageToken=first["nextPageToken"])
    assert first["blobs"][0] == {
        "blobUri": f"{folder.uri}/take1/a%20b.mp4",
        "size": 7,
        "contentType": "video/mp4",
        "accessTier": "Hot",
        "blobMetadata": {"name": "take1/a b.mp4"},
    }
    assert ([each["blobUri"] for each in second["blobs"]], second["nextPageToken"]) == (
        [f"{folder.uri}/take10.mp4"],
        "",
    )
    for text, code in [("", "invalid_data"), ("../", "forbidden"), ("/", "invalid_data")]:
        await fail(server, "blob.prefix.delete", code, containerUri=folder.uri, prefix=text)
    await fail(server, "blob.prefix.delete", "invalid_data", containerUri=folder.uri, prefix="take1/", dryRun=True)
    assert (await succeed(server, "blob.prefix.delete", containerUri=folder.uri, prefix="take1/"))["blobCount"] == 2
    assert await paths(folder) == ["take10.mp4", "take2.mp4"]


async def test_a_delete_by_prefix_takes_only_what_it_first_found(stores, monkeypatch):
    box = stores.folder("store://local/prefixes")
    for name in (".a", ".b", ".locators/x/1.m4s"):
        await put(box.blob(name))
    job = BareJob(stores, "blob.prefix.delete", containerUri=box.uri, prefix=".")
    with monkeypatch.context() as patch, refused("unsupported", "the limit of 1"):
        patch.setattr(prefix, "MAX_DELETED", 1)
        await job.run()
    assert (await job.run())["blobCount"] == 2
    for name in (".a", ".c"):
        await put(box.blob(name), b"newer")
    await job.run()
    assert await paths(box) == [".a", ".c", ".locators/x/1.m4s"]


async def test_a_page_ends_early_rather_than_outgrow_a_response(stores, monkeypatch):
    box, token, pages = stores.folder("store://local/pages"), "", []
    for name in "abc":
        await put(box.blob(name), metadata={"note": "x" * 1_000})
    monkeypatch.setattr(prefix, "_PAGE_BYTES", 2_500)
    while token or not pages:
        page = await BareJob(stores, "blob.list", containerUri=box.uri, pageToken=token).run()
        token = page["nextPageToken"]
        pages.append([each["blobUri"][-1] for each in page["blobs"]])
    assert pages == [["a", "b"], ["c"]]


async def test_a_blob_can_be_cold(server, folder):
    blob = await put(folder.blob("a"))
    await succeed(server, "blob.tier.change", blobUri=blob.uri, accessTier="cold")
    assert (await blob.readable()).tier == "Cold"


async def test_an_azure_store_goes_by_its_accounts_name_too(server, stores):
    made = await succeed(server, "blob.container.create", storageAccountName="Media", containerName="byaccount")
    assert (made["storageAccountName"], stores.named("azure").has_container("byaccount")) == ("Media", True)
    await fail(server, "blob.container.create", "forbidden", storageAccountName="", containerName="byaccount")
