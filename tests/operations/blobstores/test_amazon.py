"""Object Lock, regions, roles, Block Public Access and versioning, against a stand-in for Amazon S3."""

import os
import re
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from aiohttp.test_utils import RawTestServer

from headend.operations.blobstores import blobs
from headend.operations.blobstores.registry import open_stores
from tests.operations.blobstores.amazon import BLOCKS, Amazon
from tests.support.stores import S3_KEYS, BareJob, put, refused, stores_file

BOX = {"storageAccountName": "aws", "containerName": "box"}
URI = "store://aws/box/a"


@pytest.fixture
async def amazon(tmp_path):
    bucket = Amazon()
    async with RawTestServer(bucket.answer) as mock:

        def stores(credentials=S3_KEYS):
            entry = {"kind": "s3", "endpoint": f"http://127.0.0.1:{mock.port}", **credentials}
            return open_stores(stores_file(tmp_path, aws=entry), tmp_path, "")

        bucket.stores = stores
        yield bucket


async def test_whole_writes_and_parts_carry_the_checksum_that_object_lock_needs(amazon, monkeypatch):
    monkeypatch.setattr(blobs, "PART_BYTES", 2**20)
    blob = amazon.stores().blob(URI)
    for content in (b"small", os.urandom(2**21 + 5)):
        await put(blob, content, overwrite=True)
        assert amazon.latest()["a"].content == content
    assert len(amazon.parts) == 3


async def test_a_url_is_signed_for_the_region_of_its_bucket_also_without_the_right_to_list(amazon):
    amazon.region, amazon.denied = "eu-west-1", {("HEAD", "", "")}
    amazon.add("a", b"film")
    signed = await BareJob(amazon.stores(), "blob.sas-url.create", blobUri=URI, secToLive=60).run()
    async with aiohttp.request("GET", signed["sasUrl"]) as answer:
        assert (await answer.read(), signed["warnings"]) == (b"film", [])


@pytest.mark.long
async def test_a_url_that_would_outlast_a_role_has_a_warning(amazon, monkeypatch):
    dummies = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "SESSION_TOKEN": "test"}
    for name, value in (dummies | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    amazon.add("a", b"film")

    async def warnings(seconds):
        stores = amazon.stores({"credentials": "ambient"})
        return (await BareJob(stores, "blob.sas-url.create", blobUri=URI, secToLive=seconds).run())["warnings"]

    assert "not known" in (await warnings(60))[0]["message"]
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", (datetime.now(UTC) + timedelta(hours=1)).isoformat())
    assert await warnings(60) == []
    (warning,) = await warnings(86_400)
    assert warning["code"] == "url_ends_early"
    assert 3_300 < int(re.search(r"in (\d+) s", warning["message"])[1]) <= 3_600


async def test_a_new_bucket_is_public_or_is_not_made(amazon):
    stores, amazon.exists = amazon.stores(), False

    async def create():
        await BareJob(stores, "blob.container.create", **BOX, accessType="Blob").run()

    for amazon.account_blocks, amazon.denied in ((True, set()), (False, {("PUT", "", "publicAccessBlock")})):
        with refused("forbidden", "Block Public Access.*was removed again"):
            await create()
        assert not amazon.exists
    amazon.account_blocks, amazon.denied = True, {("DELETE", "", "")}
    with refused("forbidden", "could not be removed again, and is private"):
        await create()
    assert amazon.blocks == set(BLOCKS)
    amazon.exists = amazon.account_blocks = False
    await create()
    assert (b"s3:GetObject" in amazon.policy, amazon.blocks) == (True, {"BlockPublicAcls", "IgnorePublicAcls"})


async def test_the_block_on_a_bucket_that_exists_is_never_lifted(amazon):
    stores, amazon.blocks = amazon.stores(), {"RestrictPublicBuckets"}
    with refused("forbidden", "has Block Public Access"):
        await BareJob(stores, "blob.container.access.change", **BOX, accessType="Blob").run()
    await BareJob(stores, "blob.container.access.change", **BOX, accessType="None").run()
    assert (amazon.policy, amazon.blocks) == (None, {"RestrictPublicBuckets"})


async def test_a_delete_by_prefix_says_that_versions_stay(amazon):
    amazon.add("a", b"film")
    deleted = await BareJob(amazon.stores(), "blob.prefix.delete", containerUri="store://aws/box", prefix="a").run()
    assert (deleted["blobCount"], [warning["code"] for warning in deleted["warnings"]]) == (1, ["versions_kept"])
    assert [each.content for each in amazon.versions if each.content] == [b"film"]


async def test_versions_outlive_a_blob_and_go_with_the_container_only_when_asked(amazon):
    stores = amazon.stores()
    for content in (b"1", b"2", b"3"):
        amazon.add("a", content)
    deleted = await BareJob(stores, "blob.delete", blobUri=URI).run()
    assert [warning["code"] for warning in deleted["warnings"]] == ["versions_kept"]
    with refused("conflict", "earlier versions"):
        await BareJob(stores, "blob.container.delete", **BOX).run()
    assert len(amazon.versions) == 4
    amazon.locked = {amazon.add("b", b"evidence")}
    amazon.add("b", b"newer")
    with refused("forbidden", "box/b: Object Lock"):
        await BareJob(stores, "blob.container.delete", **BOX, deleteBlobs=True).run()
    assert {key: each.content for key, each in amazon.latest().items()} == {"a": None, "b": b"newer"}
    amazon.locked = set()
    await BareJob(stores, "blob.container.delete", **BOX, deleteBlobs=True).run()
    assert not amazon.exists
