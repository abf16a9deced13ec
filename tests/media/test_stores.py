import aiohttp

from headend.operations.stores.registry import open_stores
from tests.media.footage import clock_in, encoding, put_film, seconds_shown
from tests.support.operations import succeed
from tests.support.processes import Server
from tests.support.stores import running_azure, running_s3, stores_file


async def test_media_is_encoded_into_and_played_from_s3_and_azure_with_locators_in_postgresql(tmp_path, postgres_url):
    with running_s3() as s3, running_azure() as azure:
        file = stores_file(tmp_path, s3=s3, azure=azure)
        async with Server(tmp_path, "serve", "operations", "--stores", file, "--database", postgres_url) as server:
            source = await put_film(await server.ready(), "masters/match.mp4", 2, size="640x360")
            for store, policy in (("s3", "aes128"), ("azure", "clearStreamingOnly")):
                place = f"store://{store}/encoded"
                request = encoding("AdaptiveStreaming", "", source, outputContainer=place)
                outputs = [each["blobUri"] for each in (await succeed(server, "encode.create", **request))["outputs"]]
                locator = await succeed(
                    server, "mediaservices.locator.create", containerUri=place, streamingPolicyName=policy
                )
                url = locator["dashUri"] or locator["hlsUri"]
                assert clock_in(url, "v:1") == seconds_shown(0, 1)

                await succeed(server, "mediaservices.locator.delete", locatorName=locator["locatorName"])
                async with aiohttp.request("GET", url) as response:
                    assert response.status == 404
                left = await open_stores(file, tmp_path / "unused", "").folder(place).blobs()
                assert [blob.uri for blob in left] == sorted(outputs)
                source = outputs[0]
