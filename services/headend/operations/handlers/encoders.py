"""The requests for Gridwich's other encoders. Each names its transforms in a field of its own."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

from headend.operations.data import Notice
from headend.operations.handler import Lane, handles
from headend.operations.handlers.encode import Encoded, Encoding, TransformName, run_transforms
from headend.operations.job import Job
from headend.operations.media.presets import preset_named

MAX_PROFILES = 8

_TIMECODE = re.compile(r"(\d\d):([0-5]\d):([0-5]\d):(\d{1,3})@(\d{1,3}(?:\.\d{1,6})?)")


def _transforms_in(profiles: str) -> list[str]:
    if len(names := profiles.split(",")) > MAX_PROFILES:
        raise ValueError(f"the limit is {MAX_PROFILES} profiles")
    return list(dict.fromkeys(preset_named(name).name for name in names))


def _seconds_in(timecode: str) -> float:
    if not (parts := _TIMECODE.fullmatch(timecode)) or int(parts[4]) >= float(parts[5]):
        raise ValueError("must be hours, minutes, seconds, frames and the frame rate, as in 00:01:30:12@25")
    hours, minutes, seconds, frames, rate = map(float, parts.groups())
    return 3600 * hours + 60 * minutes + seconds + frames / rate


def _checked_timecode(timecode: str) -> str:
    _seconds_in(timecode)
    return timecode


class CloudPort(Encoding):
    """The request to run a workflow, which is a transform here."""

    workflow_name: TransformName
    parameters: Any = None


class Flip(Encoding):
    """The request to run some profiles, which are transforms here. Their names are separated by commas."""

    profiles: Annotated[str, AfterValidator(lambda profiles: ",".join(_transforms_in(profiles)))]
    parameters: Any = None


class MediaServicesV2(Encoding):
    """The request for a thumbnail or sprite sheets. Older workflows give the thumbnail's time as a timecode."""

    preset_name: TransformName
    thumbnail_timecode: Annotated[str, AfterValidator(_checked_timecode)] | None = None


@handles("encode.cloudport.create", family="encode.cloudport", lane=Lane.ENCODE, dispatched=True)
async def cloudport(data: CloudPort, job: Job) -> Encoded:
    return await run_transforms(data, [data.workflow_name], job, _ignored(data.parameters))


@handles("encode.flip.create", family="encode.flip", lane=Lane.ENCODE, dispatched=True)
async def flip(data: Flip, job: Job) -> Encoded:
    return await run_transforms(data, data.profiles.split(","), job, _ignored(data.parameters))


@handles("encode.mediaservicesv2.create", family="encode.mediaservicesv2", lane=Lane.ENCODE, dispatched=True)
async def media_services_v2(data: MediaServicesV2, job: Job) -> Encoded:
    if data.thumbnail_timecode and data.thumbnail_time_seconds is None:
        data = data.model_copy(update={"thumbnail_time_seconds": _seconds_in(data.thumbnail_timecode)})
    return await run_transforms(data, [data.preset_name], job)


def _ignored(parameters: Any) -> list[Notice]:
    message = "parameters have no effect: the transform's settings decide what is made"
    return [Notice(code="parameters_ignored", message=message)] if parameters else []
