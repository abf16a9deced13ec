"""`encode.create`, and its alias."""

from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from headend.operations.data import Data, Notice, warnings_of
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media import outputs
from headend.operations.media.channels import Mapped
from headend.operations.media.encoding import encode
from headend.operations.media.fetching import fetch_media, open_workspace
from headend.operations.media.languages import Label
from headend.operations.media.planning import Plan, plan_for
from headend.operations.media.presets import preset_named
from headend.operations.media.probing import Media
from headend.operations.media.sound import MAX_PROGRAMMES
from headend.operations.media.subtitles import MAX_SUBTITLES, Collector, SubtitleFile, Subtitles
from headend.operations.media.window import Window

MAX_INPUTS = 100
_MAX_PERCENT = 99  # the outputs are still to be stored


class Input(Data):
    """One blob to encode."""

    blob_uri: str
    sound_tracks: Annotated[list[Mapped], Field(max_length=MAX_PROGRAMMES)] | None = None
    subtitles: Annotated[list[SubtitleFile], Field(max_length=MAX_SUBTITLES)] | None = None

    @model_validator(mode="after")
    def _one_default(self) -> Self:
        if sum(each.default for each in self.sound_tracks or ()) > 1:
            raise ValueError("only one of soundTracks can be the default")
        return self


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


class Track(Data):
    """A track of subtitles that every output holds."""

    language: str
    role: str


class SoundTrack(Track):
    """A sound track that every output holds."""

    channels: int
    default: bool


class Encoded(Data):
    """The renditions that an encode stored."""

    output_container: str
    outputs: list[Output]
    sound_tracks: tuple[SoundTrack, ...] = ()
    subtitles: tuple[Track, ...] = ()
    warnings: tuple[Notice, ...] = ()


@handles("encode.create", family="encode", lane=Lane.ENCODE, dispatched=True)
@handles("encode.mediaservicesv3.create", family="encode.mediaservicesv3", lane=Lane.ENCODE, dispatched=True)
async def create(data: Encode, job: Job) -> Encoded:
    stores = job.dependencies.stores
    sources, folder = [stores.blob(each.blob_uri) for each in data.inputs], stores.folder(data.output_container)
    for source in sources:
        await source.readable()
    for file in (file for each in data.inputs for file in each.subtitles or ()):
        await stores.blob(file.blob_uri).readable()
    await job.announce()
    workspace = await open_workspace(job)
    inputs, mappings = await fetch_media(workspace, sources), [each.sound_tracks for each in data.inputs]
    plan = plan_for(inputs, preset_named(data.transform_name), data.time_based_encode, mappings)
    collector = Collector(workspace)
    subtitles = await _subtitles(collector, plan, dict(zip(inputs, data.inputs, strict=True)), job)
    blobs = [folder.blob(PurePosixPath(sources[0].name).stem + each.suffix) for each in plan.renditions]
    # The master would be lost, and a run after a crash would encode its own output.
    if replaced := next((blob for blob in blobs if blob in sources), None):
        raise OperationError(Code.INVALID_DATA, f"data.outputContainer: the output {replaced.uri} is one of the inputs")
    async with outputs.reserved(job, blobs, overwrite=data.overwrite):
        made = dict(
            zip(
                blobs,
                await encode(workspace, plan, subtitles, lambda part: job.progress(part * _MAX_PERCENT)),
                strict=True,
            )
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
    return Encoded(
        output_container=folder.uri,
        outputs=described,
        sound_tracks=tuple(
            SoundTrack(language=each.label.language, role=each.label.role, channels=each.channels, default=not number)
            for number, each in enumerate(plan.sound)
        ),
        subtitles=tuple(Track(language=each.label.language, role=each.label.role) for each in subtitles),
        warnings=warnings_of([*plan.warnings, *collector.warnings]),
    )


async def _subtitles(collector: Collector, plan: Plan, asked: dict[Media, Input], job: Job) -> list[Subtitles]:
    """Collects the subtitles of the output. Sound alone has none."""
    if not plan.rate:
        return []
    stores, tracks = job.dependencies.stores, []
    for cut in plan.cuts:
        own, files = await collector.embedded(cut.media), asked[cut.media].subtitles
        if files is None:
            own += await collector.beside(stores.blob(asked[cut.media].blob_uri))
        for file in files or ():
            own.append(await collector.file(stores.blob(file.blob_uri), Label(file.language, file.role)))
        tracks.append(own)
    return collector.joined(plan.cuts, tracks)
