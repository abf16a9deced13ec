"""Neither SeaweedFS nor Azurite ever keeps a blob waiting, so these mocks answer as S3 and Azure are said to."""

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from headend.operations.blobstores.registry import open_stores
from headend.operations.errors import NotYetError
from tests.support.stores import AZURE_KEYS, S3_KEYS, BareJob, refused, stores_file


class Glacier:
    def __init__(self):
        self.entry = {"kind": "s3", **S3_KEYS}
        self.storage_class, self.restore, self.quick = "GLACIER", None, []

    def thaw(self):
        self.restore = 'ongoing-request="false", expiry-date="Fri, 21 Dec 2040 00:00:00 GMT"'

    async def answer(self, request):
        if request.method == "HEAD":
            headers = {"ETag": '"1"', "Content-Length": "7", "x-amz-storage-class": self.storage_class}
            return web.Response(headers=headers | ({"x-amz-restore": self.restore} if self.restore else {}))
        if "restore" in request.query:
            self.quick.append("<Tier>Expedited</Tier>" in await request.text())
            self.restore = 'ongoing-request="true"'
            return web.Response(status=202)
        if "false" not in (self.restore or ""):
            return web.Response(status=403, text="<Error><Code>InvalidObjectState</Code></Error>")
        self.storage_class, self.restore = request.headers["x-amz-storage-class"], None
        return web.Response(text='<CopyObjectResult><ETag>"1"</ETag></CopyObjectResult>')


class BusyGlacier(Glacier):
    async def answer(self, request):
        if "<Tier>Expedited</Tier>" in await request.text():
            return web.Response(status=503, text="<Error><Code>GlacierExpeditedRetrievalNotAvailable</Code></Error>")
        return await super().answer(request)


class AzureArchive:
    def __init__(self):
        self.entry = {"kind": "azure", **AZURE_KEYS}
        self.tier, self.pending, self.quick = "Archive", None, []

    def thaw(self):
        self.tier, self.pending = self.pending, None

    async def answer(self, request):
        if request.method == "HEAD":
            headers = {"ETag": '"1"', "Content-Length": "7", "x-ms-access-tier": self.tier}
            status = {"x-ms-archive-status": f"rehydrate-pending-to-{self.pending.lower()}"} if self.pending else {}
            return web.Response(headers=headers | status | {"x-ms-blob-type": "BlockBlob"})
        self.quick.append(request.headers["x-ms-rehydrate-priority"] == "High")
        self.pending = request.headers["x-ms-access-tier"]
        return web.Response(status=202)


@pytest.mark.parametrize(("archive_type", "quick"), [(Glacier, True), (BusyGlacier, False), (AzureArchive, True)])
async def test_a_blob_is_asked_back_once_and_waited_for(tmp_path, archive_type, quick):
    archive = archive_type()
    async with RawTestServer(archive.answer) as mock:
        file = stores_file(tmp_path, cold=archive.entry | {"endpoint": f"http://127.0.0.1:{mock.port}/media"})
        stores = open_stores(file, tmp_path, "")
        blob = stores.blob("store://cold/clips/a")
        job = BareJob(stores, "blob.tier.change", blobUri=blob.uri, accessTier="Cool", rehydratePriority="High")
        for _ in range(2):
            with pytest.raises(NotYetError, match="rehydrated"):
                await job.run()
        with refused("conflict", "being rehydrated"):
            await blob.readable()
        with refused("conflict", "being rehydrated"):
            await BareJob(stores, "blob.tier.change", blobUri=blob.uri, accessTier="Archive").run()
        archive.thaw()
        await job.run()
        assert ((await blob.readable()).tier, archive.quick) == ("Cool", [quick])
