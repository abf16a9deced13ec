"""Has a streamer try a source that is not saved. The control plane itself may not reach cameras."""

import aiohttp
import grpc
from google.protobuf.json_format import ParseDict, ParseError

from headend.console.page_request import Json, PageRequest
from headend.console.settings import unmasked_source
from headend.model import bounds
from headend.rpc.refusal import RefusalError, exhausted, invalid, unavailable
from headend.rpc.streamer_tls import streamer_context
from headend.v1.health_pb2 import StreamHealth
from headend.v1.inventory_pb2 import GetStreamRequest
from headend.v1.renderer_pb2 import CreateSourceTestRequest, CreateSourceTestResponse
from headend.v1.streamer_pb2 import Media
from headend.wire.health import health_to_json, media_in_words

_TIMEOUT = aiohttp.ClientTimeout(total=bounds.MAX_SOURCE_TEST_SECONDS + 15, sock_connect=5)
_LARGEST_ANSWER_BYTES = 8 << 20
_JPEG = "data:image/jpeg;base64,"


async def try_source(page_request: PageRequest) -> Json:
    """Returns `frame`, `media`, `in_words`, `warnings`, `error` and `streamer`.

    `error` is what is wrong with the source, or else why no streamer could try it.
    """
    try:
        request = ParseDict(await _unmasked(page_request, await page_request.http.json()), CreateSourceTestRequest())
    except (ValueError, TypeError, AttributeError, RecursionError, ParseError):  # their texts may quote a password
        raise invalid("body", "must be JSON of source, source_options, namespace, labels and name") from None
    try:
        test = await page_request.call(request)
    except RefusalError as error:
        if error.code is not grpc.StatusCode.FAILED_PRECONDITION:
            raise
        return _shown({"error": str(error)}) | {"streamer": None}
    try:
        return _shown(await _ask(test)) | {"streamer": test.streamer}
    except (ValueError, TypeError, KeyError, AttributeError, ParseError):
        raise unavailable(f"what answers at {test.archive_url} is not the agent of {test.streamer}") from None


async def _unmasked(page_request: PageRequest, body: Json) -> Json:
    """Returns the body with a URL as its `source`, which a form gives as it would in a save."""
    if not isinstance(body.get("source"), dict):
        return body
    stored = (await page_request.call(GetStreamRequest(name=body.get("name") or ""))).stream.sources
    try:
        return body | {"source": unmasked_source(body["source"], stored)}
    except ValueError as error:
        raise invalid("source", str(error)) from None


async def _ask(test: CreateSourceTestResponse) -> Json:
    url = f"{test.archive_url.rstrip('/')}/v1/test-source"
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT) as session,
            session.post(url, data=test.ticket, allow_redirects=False, ssl=streamer_context()) as answer,
        ):
            if answer.content_length is None or answer.content_length > _LARGEST_ANSWER_BYTES:
                raise ValueError
            if answer.status != 200:
                refuse = exhausted if answer.status == 429 else unavailable
                raise refuse(f"{test.streamer} cannot test the source: {(await answer.text()).strip()[:200]}")
            result: Json = await answer.json()
            return result
    except TimeoutError:
        raise unavailable(f"{test.streamer} did not answer in time at {test.archive_url}") from None
    except aiohttp.ClientError as error:
        why = "its certificate is not trusted" if isinstance(error, aiohttp.ClientSSLError) else "it does not answer"
        raise unavailable(f"the console cannot reach {test.streamer} at {test.archive_url}: {why}") from None


def _shown(result: Json) -> Json:
    """Returns only the expected values of a streamer's answer, since a page puts the frame into an address."""
    frame, media = result.get("frame") or "", result.get("media")
    health = health_to_json(StreamHealth(media=ParseDict(media or {}, Media(), ignore_unknown_fields=True)))
    return {
        "frame": frame if frame.startswith(_JPEG) else None,
        "media": media and {"video": health["video"], "audio": health["audio"]},
        "in_words": media_in_words(health),
        "warnings": [{key: str(each[key]) for key in ("message", "cure")} for each in result.get("warnings", ())],
        "error": str(result["error"]),
    }
