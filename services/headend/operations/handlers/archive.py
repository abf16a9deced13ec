"""`archive.export`: a range of a stream's merged timeline, as one file in a store."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Self

from pydantic import AwareDatetime, Field, StrictBool, model_validator

from headend.archive import Clip, ExportError, NoRecordingError, check_clip_range, export_clip
from headend.operations.data import Data
from headend.operations.engine.cluster import call_cluster
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media.containers import muxer_for, rewrap
from headend.operations.media.fetching import open_workspace
from headend.tasks.supervision import background
from headend.v1.renderer_pb2 import LocateArchiveRequest, LocateArchiveResponse
from headend.wire.unreadable import unreadable_text

_RECORDING_DELAY = timedelta(seconds=3)  # a recorder's last seconds are not on its disk yet
_SIZE_CHECK_SECONDS = 5
_MAX_GAPS = 1_000


class Range(Data):
    """A range of time."""

    start: Annotated[AwareDatetime, Field(alias="from")]
    end: Annotated[AwareDatetime, Field(alias="to")]


class Export(Range):
    """The request to export a range of a stream's archive."""

    stream: str
    destination_uri: str
    overwrite: StrictBool = False

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        check_clip_range(self.start, self.end)
        return self


class Exported(Data):
    """The exported blob, and the ranges for which it has no video."""

    blob_uri: str
    gaps: list[Range]
    omitted_gaps: int
    unreachable_streamers: list[str]  # they may hold what the gaps lack


@handles("archive.export", lane=Lane.TRANSFER)
async def export(data: Export, job: Job) -> Exported:
    blob = job.dependencies.stores.blob(data.destination_uri)
    muxer = muxer_for(blob.name)
    if not data.overwrite:
        await blob.check_free(job.key)
    asked = LocateArchiveRequest(name=data.stream)
    asked.export_start_time.FromDatetime(data.start)
    asked.export_end_time.FromDatetime(data.end)
    located = await call_cluster(job, asked)
    await job.announce()
    if datetime.now(UTC) - _RECORDING_DELAY < data.end:
        raise NotYetError("the end of the range to be recorded")
    served = located.peers or any(former.peers for former in located.former_archives)
    if not served and located.unreadable_archives:
        # Only a machine's return can be waited for. The other causes take an edit.
        passing = any(set(each.codes) <= {"offline", "not_assigned"} for each in located.unreadable_archives)
        why = unreadable_text(data.stream, located.unreadable_archives)
        raise OperationError(Code.UNAVAILABLE if passing else Code.NOT_FOUND, why)
    if not served and located.absent_streamers:
        raise OperationError(Code.UNAVAILABLE, f"no machine with an archive of {data.stream} is online")
    file = await job.scratch() / "clip.mp4"
    clip = await _clip(data, located, file, job)
    if muxer:
        file = await rewrap(await open_workspace(job), file, muxer)
    await blob.upload(file, job.alive, writer=job.key, overwrite=data.overwrite)
    return Exported(
        blob_uri=blob.uri,
        gaps=[Range.model_validate({"from": gap.start, "to": gap.end}) for gap in clip.gaps[:_MAX_GAPS]],
        omitted_gaps=max(0, len(clip.gaps) - _MAX_GAPS),
        unreachable_streamers=sorted({*clip.unreachable, *located.absent_streamers}),
    )


async def _clip(data: Export, located: LocateArchiveResponse, file: Path, job: Job) -> Clip:
    try:
        async with background(_alive_while_growing(file.parent, job)):
            return await export_clip(data.stream, located, data.start, data.end, file)
    except NoRecordingError as error:
        raise OperationError(Code.NOT_FOUND, str(error)) from None
    except ExportError as error:
        raise OperationError(Code.UNAVAILABLE, str(error)) from None
    except OSError as error:
        raise OperationError(Code.UNAVAILABLE, f"the worker cannot write the clip: {error.strerror}") from None


async def _alive_while_growing(folder: Path, job: Job) -> None:
    """Reports activity whenever the folder's size changes, since an export reports no progress of its own."""
    last = 0
    while True:
        await asyncio.sleep(_SIZE_CHECK_SECONDS)
        with suppress(OSError):
            if (size := await asyncio.to_thread(_size_of, folder)) != last:
                last = size
                job.alive()


def _size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*"))
