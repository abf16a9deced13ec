"""`encode.create`, and its alias."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool

from headend.operations.data import Data, Notice
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media import outputs
from headend.operations.media.encoding import encode
from headend.operations.media.fetching import fetch_media, open_workspace
from headend.operations.media.planning import plan_for
from headend.operations.media.presets import preset_named
from headend.operations.media.window import Window

MAX_INPUTS = 100
_MAX_PERCENT = 99  # the outputs are still to be stored


class Input(Data):
    """One blob to encode."""

    blob_uri: str


class Encode(Data):
    """The request to join the inputs and encode them with a transform."""

    inputs: Annotated[list[Input], Field(min_length=1, max_length=MAX_INPUTS)]
    output_container: str
    transform_name: Annotated[str, AfterValidator(lambda name: preset_named(name).name)]
    time_based_encode: Window = Window()
    overwrite: StrictBool = False


class Output(Data):
    """One rendition that was stored."""

    blob_uri: str
    duration_seconds: float
    width: int | None = None
    height: int | None = None


class Encoded(Data):
    """The renditions that an encode stored."""

    output_container: str
    outputs: list[Output]
    warnings: tuple[Notice, ...] = ()


@handles("encode.create", family="encode", lane=Lane.ENCODE, dispatched=True)
@handles("encode.mediaservicesv3.create", family="encode.mediaservicesv3", lane=Lane.ENCODE, dispatched=True)
async def create(data: Encode, job: Job) -> Encoded:
    stores = job.dependencies.stores
    sources, folder = [stores.blob(each.blob_uri) for each in data.inputs], stores.folder(data.output_container)
    for source in sources:
        await source.readable()
    await job.announce()
    workspace = await open_workspace(job)
    plan = plan_for(await fetch_media(workspace, sources), preset_named(data.transform_name), data.time_based_encode)
    blobs = [folder.blob(PurePosixPath(sources[0].name).stem + each.suffix) for each in plan.renditions]
    # The master would be lost, and a run after a crash would encode its own output.
    if replaced := next((blob for blob in blobs if blob in sources), None):
        raise OperationError(Code.INVALID_DATA, f"data.outputContainer: the output {replaced.uri} is one of the inputs")
    async with outputs.reserved(job, blobs, overwrite=data.overwrite):
        made = dict(
            zip(blobs, await encode(workspace, plan, lambda part: job.progress(part * _MAX_PERCENT)), strict=True)
        )
        files = {blob: workspace.folder / media.name for blob, media in made.items()}
        await outputs.store(job, files, overwrite=data.overwrite)
    described = [
        Output(
            blob_uri=blob.uri,
            duration_seconds=round(media.seconds, 3),
            width=size.width or None,
            height=size.height or None,
        )
        for (blob, media), size in zip(made.items(), plan.renditions, strict=True)
    ]
    return Encoded(output_container=folder.uri, outputs=described)
