"""`stream.create`, `stream.update`, `stream.get` and `stream.delete`."""

from typing import Any, cast

from google.protobuf.field_mask_pb2 import FieldMask
from pydantic.alias_generators import to_camel

from headend.clusterfile.differences import as_a_reader_sees
from headend.clusterfile.editing import patched
from headend.clusterfile.writing import settings_of
from headend.model.errors import InvalidError
from headend.model.stream import Stream
from headend.operations.data import Data
from headend.operations.engine.cluster import call_cluster, unmet_reasons
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job
from headend.operations.protocol import Json
from headend.serving.filters import literal
from headend.v1 import inventory_pb2 as inventory
from headend.v1.layout_pb2 import STAGE_LIVE
from headend.v1.placement_pb2 import ListAssignmentsRequest, ListUnmetDemandsRequest, SummarizeLayoutRequest
from headend.v1.renderer_pb2 import GetConfigRequest, LocateStreamRequest, LocateStreamResponse
from headend.v1.streamer_pb2 import STREAM_STATE_LIVE
from headend.wire.kept import stated
from headend.wire.streams import stream_from_proto, stream_to_proto

_VERSIONS_KEPT = 32
_TRIES_FOR_ADDRESSES = 8
_PROTOCOLS = ("rtsp", "hls", "rtmp", "srt")


class Named(Data):
    """Names a stream."""

    name: str


class Settings(Data):
    """The request to create or update a stream."""

    stream: dict[str, Any]  # as in the cluster file


class Publishing(Data):
    """Where an encoder is to push, by protocol, and the key that it presents."""

    urls: dict[str, str]
    standby_urls: dict[str, str]
    publish_key: str


class Playing(Data):
    """Where a viewer can play, by protocol."""

    urls: dict[str, str]


class Running(Named):
    """A stream whose settings are in effect."""

    streamer: str | None  # its ingest; None if it calls for none
    publish: Publishing | None = None
    play: Playing | None = None


class Found(Running):
    """A stream's settings, without their secrets, and its state."""

    stream: dict[str, Any]
    live: bool


@handles("stream.create")
async def create(data: Settings, job: Job) -> Running:
    if "revision" not in job.notes:
        stream = stream_to_proto(_patched(Stream(""), data.stream))
        await _note_written(
            job, await call_cluster(job, inventory.CreateStreamRequest(stream=stream, request_id=job.key))
        )
    return await _once_live(job)


@handles("stream.update")
async def update(data: Settings, job: Job) -> Running:
    """Changes only the fields that are given, so that no request shortens a retention by leaving it out."""
    if "revision" not in job.notes:
        stored = (await call_cluster(job, inventory.GetStreamRequest(name=Named.read(data.stream).name))).stream
        stream = stated(stream_to_proto(_patched(stream_from_proto(stored), data.stream)))
        stream.etag = stored.etag
        await _note_written(
            job,
            await call_cluster(job, inventory.UpdateStreamRequest(stream=stream, update_mask=FieldMask(paths=["*"]))),
        )
    return await _once_live(job)


@handles("stream.get")
async def get(data: Named, job: Job) -> Found:
    stored = (await call_cluster(job, inventory.GetStreamRequest(name=data.name))).stream
    its = ListAssignmentsRequest(filter=f"stream = {literal(stored.name)} AND role = ingest")
    ingests = sorted((await call_cluster(job, its)).assignments, key=lambda held: held.stage != STAGE_LIVE)
    publish, play = await _addresses(job, stored.name) if ingests else (None, None)
    return Found(
        name=stored.name,
        stream=_in_camel_case(settings_of(as_a_reader_sees(stream_from_proto(stored)))),
        streamer=ingests[0].streamer if ingests else None,
        live=bool(ingests) and ingests[0].stage == STAGE_LIVE,
        publish=publish,
        play=play,
    )


@handles("stream.delete")
async def delete(data: Named, job: Job) -> Named:
    # Inventory knows a request's id for a day. After that, asking again would delete a new stream of this name.
    if "revision" not in job.notes:
        request = inventory.DeleteStreamRequest(name=data.name, request_id=job.key)
        job.notes["revision"] = (await call_cluster(job, request)).revision
    await call_cluster(job, SummarizeLayoutRequest(min_revision=job.notes["revision"]))
    return data


def _patched(stream: Stream, given: Json) -> Stream:
    try:
        return patched(stream, given)
    except InvalidError as error:
        problems = [f"data.stream.{violation}" for violation in error.violations]
        raise OperationError(Code.INVALID_DATA, problems[0], problems) from None


async def _note_written(job: Job, written: Any) -> None:
    """Keeps what inventory stored in the notes, so that a later run only waits and does not write again."""
    stream = written.stream
    job.notes.update(name=stream.name, revision=written.revision, ingests=bool(stream.sources) and not stream.disabled)
    await job.announce("scheduled", {"name": stream.name})


async def _once_live(job: Job) -> Running:
    """Returns the result if the stream is live or needs no ingest, and raises NotYetError until then."""
    name, revision = job.notes["name"], job.notes["revision"]
    if not job.notes["ingests"]:
        return Running(name=name, streamer=None)
    its = f"stream = {literal(name)} AND role = ingest"
    ingests = (await call_cluster(job, ListAssignmentsRequest(filter=its, min_revision=revision))).assignments
    for held in ingests:
        if held.stage == STAGE_LIVE and await _is_live_as_written(job, held.streamer):
            publish, play = await _addresses(job, name, revision)
            job.notes["tries"] = job.notes.get("tries", 0) + 1
            if play is None and job.notes["tries"] < _TRIES_FOR_ADDRESSES:  # the renderer may hear a moment later
                raise NotYetError(f"the addresses of {name}")
            return Running(name=name, streamer=held.streamer, publish=publish, play=play)
    await call_cluster(job, inventory.GetStreamRequest(name=name))  # a stream that was deleted meanwhile ends the wait
    unmet = (await call_cluster(job, ListUnmetDemandsRequest(filter=its))).unmet_demands
    errors = [f"{held.streamer}: {held.error or 'no video yet'}" for held in ingests]
    raise NotYetError(f"{name} to go live", unmet_reasons(unmet) or errors)


async def _is_live_as_written(job: Job, streamer: str) -> bool:
    """Returns whether the stream is live with the new settings. Right after an update, the old ones still are."""
    config = await call_cluster(
        job, GetConfigRequest(streamer=streamer, min_revision=job.notes["revision"], page_size=1)
    )
    # Other streams change the version too, so the streamer may never be seen with the very latest.
    versions = job.notes["versions"] = [*dict.fromkeys([*job.notes.get("versions", ()), config.version])]
    del versions[:-_VERSIONS_KEPT]
    status = (await call_cluster(job, inventory.GetStreamerRequest(name=streamer))).streamer.status
    live = any(entry.name == job.notes["name"] and entry.state == STREAM_STATE_LIVE for entry in status.streams.entries)
    return live and status.config_version in versions


async def _addresses(job: Job, name: str, revision: int = 0) -> tuple[Publishing | None, Playing | None]:
    """Returns where to push and where to play. Each is None if the stream has no such place now."""

    async def locate(*, publish: bool) -> LocateStreamResponse | None:
        try:
            request = LocateStreamRequest(name=name, publish=publish, min_revision=revision)
            return cast(LocateStreamResponse, await call_cluster(job, request))
        except (OperationError, NotYetError):
            return None

    push, play = await locate(publish=True), await locate(publish=False)
    return (
        Publishing(urls=_urls(push), standby_urls=_urls(push.standby), publish_key=push.publish_key) if push else None,
        Playing(urls=_urls(play)) if play else None,
    )


def _urls(location: LocateStreamResponse) -> dict[str, str]:
    return {protocol: url for protocol in _PROTOCOLS if (url := getattr(location, f"{protocol}_url"))}


def _in_camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {to_camel(name): _in_camel_case(each) for name, each in value.items()}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value
