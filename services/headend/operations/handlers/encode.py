"""`encode.create`, and its alias."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from headend.operations.blobstores.blobs import Blob, Folder
from headend.operations.data import Data, Notice, warnings_of
from headend.operations.errors import Code, OperationError
from headend.operations.handler import Lane, handles
from headend.operations.job import Job
from headend.operations.media import outputs
from headend.operations.media.channels import Mapped
from headend.operations.media.encoding import encode
from headend.operations.media.fetching import fetch_media, open_workspace
from headend.operations.media.ffmpeg import Workspace
from headend.operations.media.languages import Label
from headend.operations.media.planning import Cut, Plan, cuts_of, hdr_warnings, plan_for
from headend.operations.media.presets import Preset, preset_named
from headend.operations.media.probing import Media
from headend.operations.media.sound import MAX_PROGRAMMES, format_changes
from headend.operations.media.stills import Progress, Stills
from headend.operations.media.subtitles import MAX_SUBTITLES, Collector, SubtitleFile, Subtitles
from headend.operations.media.window import Window

MAX_INPUTS = 100
_MAX_PERCENT = 99  # the outputs are still to be stored

TransformName = Annotated[str, AfterValidator(lambda name: preset_named(name).name)]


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


class Encoding(Data):
    """What a request to any of the encoders holds."""

    inputs: Annotated[list[Input], Field(min_length=1, max_length=MAX_INPUTS)]
    output_container: str
    time_based_encode: Window = Window()
    thumbnail_time_seconds: Annotated[float, Field(ge=0)] | None = None
    overwrite: StrictBool = False


class Encode(Encoding):
    """The request to join the inputs and encode them with a transform."""

    transform_name: TransformName


class Output(Data):
    """One file that was stored. A still has no duration."""

    blob_uri: str
    duration_seconds: float | None = None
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


@dataclass(frozen=True, slots=True)
class _Step:
    """What one transform makes. One that makes only stills has no plan."""

    plan: Plan | None
    stills: Stills
    rendition_blobs: Sequence[Blob]
    still_blobs: Sequence[Blob]


@handles("encode.create", family="encode", lane=Lane.ENCODE, dispatched=True)
@handles("encode.mediaservicesv3.create", family="encode.mediaservicesv3", lane=Lane.ENCODE, dispatched=True)
async def create(data: Encode, job: Job) -> Encoded:
    return await run_transforms(data, [data.transform_name], job)


async def run_transforms(data: Encoding, names: Sequence[str], job: Job, warnings: Sequence[Notice] = ()) -> Encoded:
    """Runs each transform on the inputs. It stores the files of all of them, or of none."""
    stores = job.dependencies.stores
    sources, folder = [stores.blob(each.blob_uri) for each in data.inputs], stores.folder(data.output_container)
    for source in sources:
        await source.readable()
    for file in (file for each in data.inputs for file in each.subtitles or ()):
        await stores.blob(file.blob_uri).readable()
    await job.announce()
    workspace = await open_workspace(job)
    inputs, stem = await fetch_media(workspace, sources), PurePosixPath(sources[0].name).stem
    cuts = cuts_of(inputs, data.time_based_encode)
    steps = [_step(data, inputs, preset_named(name), folder, stem) for name in names]
    blobs = [blob for step in steps for blob in (*step.rendition_blobs, *step.still_blobs)]
    _check_names(blobs, sources)
    plans, collector, subtitles = [step.plan for step in steps if step.plan], Collector(workspace), []
    warnings = [*warnings, *(each for plan in plans for each in plan.warnings)]
    warnings += hdr_warnings(cuts) if any(step.stills.files for step in steps) else []
    if any(plan.sound and not plan.copied for plan in plans):
        warnings += await format_changes(workspace, [cut.media for cut in cuts])
    if any(plan.rate for plan in plans):
        subtitles = await _subtitles(collector, cuts, dict(zip(inputs, data.inputs, strict=True)), job)
    described: list[Output] = []
    async with outputs.reserved(job, blobs, overwrite=data.overwrite):
        for number, step in enumerate(steps):
            progress = _share(lambda part: job.progress(part * _MAX_PERCENT), number, len(steps))
            described += await _run(step, subtitles, workspace, job, progress, overwrite=data.overwrite)
            await asyncio.to_thread(_remove_all_but, workspace.folder, {media.name for media in inputs})
    return Encoded(
        output_container=folder.uri,
        outputs=described,
        sound_tracks=tuple(
            SoundTrack(language=each.label.language, role=each.label.role, channels=each.channels, default=not number)
            for number, each in enumerate(plans[0].sound if plans else ())
        ),
        subtitles=tuple(Track(language=each.label.language, role=each.label.role) for each in subtitles),
        warnings=warnings_of([*warnings, *collector.warnings]),
    )


def _step(data: Encoding, inputs: Sequence[Media], preset: Preset, folder: Folder, stem: str) -> _Step:
    window, mappings = data.time_based_encode, [each.sound_tracks for each in data.inputs]
    plan = plan_for(inputs, preset, window, mappings) if preset.profile.encodes else None
    stills = Stills(preset, cuts_of(inputs, window), stem, data.thumbnail_time_seconds)
    renditions = [folder.blob(stem + each.suffix) for each in (plan.renditions if plan else ())]
    return _Step(plan, stills, renditions, [folder.blob(each.name) for each in stills.files])


def _check_names(blobs: Sequence[Blob], sources: Sequence[Blob]) -> None:
    # The master would be lost, and a run after a crash would encode its own output.
    if replaced := next((blob for blob in blobs if blob in sources), None):
        raise OperationError(Code.INVALID_DATA, f"data.outputContainer: the output {replaced.uri} is one of the inputs")
    if twice := next((blob for blob, count in Counter(blobs).items() if count > 1), None):
        raise OperationError(Code.INVALID_DATA, f"data.profiles: two of them would write {twice.uri}")


async def _run(
    step: _Step, subtitles: Sequence[Subtitles], workspace: Workspace, job: Job, progress: Progress, *, overwrite: bool
) -> list[Output]:
    """Makes and stores the files of one transform."""
    described, parts = [], bool(step.plan) + bool(step.stills.files)
    renditions: dict[Blob, Path] = {}
    if plan := step.plan:
        made = await encode(workspace, plan, subtitles if plan.rate else [], _share(progress, 0, parts))
        for blob, media, size in zip(step.rendition_blobs, made, plan.renditions, strict=True):
            renditions[blob] = workspace.folder / media.name
            seconds, width, height = round(media.seconds, 3), size.width or None, size.height or None
            described.append(Output(blob_uri=blob.uri, duration_seconds=seconds, width=width, height=height))
    await step.stills.make(workspace, _share(progress, parts - 1, parts))
    stills = dict(zip(step.still_blobs, step.stills.files, strict=True))
    for files in (renditions, {blob: workspace.folder / still.file for blob, still in stills.items()}):
        await outputs.store(job, files, overwrite=overwrite)
    return described + [
        Output(blob_uri=blob.uri, width=each.width or None, height=each.height or None) for blob, each in stills.items()
    ]


def _share(progress: Progress, number: int, count: int) -> Progress:
    """Returns the progress of one of several equal parts of the work."""
    return lambda part: progress((number + part) / count)


def _remove_all_but(folder: Path, kept: set[str]) -> None:
    for file in folder.iterdir():
        if file.name not in kept:
            file.unlink()


async def _subtitles(
    collector: Collector, cuts: Sequence[Cut], asked: Mapping[Media, Input], job: Job
) -> list[Subtitles]:
    """Collects the subtitles of the output."""
    stores, tracks = job.dependencies.stores, []
    for cut in cuts:
        own, files = await collector.embedded(cut.media), asked[cut.media].subtitles
        if files is None:
            own += await collector.beside(stores.blob(asked[cut.media].blob_uri))
        for file in files or ():
            own.append(await collector.file(stores.blob(file.blob_uri), Label(file.language, file.role)))
        tracks.append(own)
    return collector.joined(cuts, tracks)
