"""Media in the stores that are not on the worker's disk."""

import pytest

from tests.operations.media.footage import clock_in, encoding, put_film, seconds_shown
from tests.support.operations import succeed

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.mark.long
async def test_media_is_encoded_into_and_played_from_azure_and_s3(server, stores, web):
    source = await put_film(server, "masters/match.mp4", 2, size="384x216")
    for store, policy in (("azure", "clearStreamingOnly"), ("s3", "aes128")):
        place = f"store://{store}/encoded"
        request = encoding("AdaptiveStreaming", "", source, outputContainer=place)
        outputs = [each["blobUri"] for each in (await succeed(server, "encode.create", **request))["outputs"]]
        locator = await succeed(server, "mediaservices.locator.create", containerUri=place, streamingPolicyName=policy)
        url = locator["dashUri"] or locator["hlsUri"]
        assert clock_in(url, "v:1") == seconds_shown(0, 1)

        await succeed(server, "mediaservices.locator.delete", locatorName=locator["locatorName"])
        assert (await web.get(url)).status == 404
        assert [blob.uri for blob in await stores.folder(place).blobs()] == sorted(outputs)
        source = outputs[0]
