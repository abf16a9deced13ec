"""Carries out a plan. Each cut is decoded once, for all the renditions.

Several cuts are encoded one by one and then joined. ffmpeg's concat filter cannot do it: it starts over, and loses
video, whenever an input changes its size or its channels, as broadcasts do. Sound that starts late takes
the same two steps, and the second puts silence before it: an MP4 would keep the delay as an edit, which browsers skip.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from math import ceil

from headend.operations.errors import Code, OperationError
from headend.operations.media.cues import subrip
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.hdr import tone_mapping, write_table
from headend.operations.media.planning import Cut, Plan
from headend.operations.media.presets import Rendition
from headend.operations.media.probing import Media, Picture, examine
from headend.operations.media.sound import FILL_FROM_START, sound_filters
from headend.operations.media.subtitles import Subtitles

# Seeking in a format without an index lands between keyframes, so decoding begins this long before a cut.
PREROLL_SECONDS = 15.0
LENGTH_TOLERANCE_SECONDS = 1.0
_TALLEST_SD = 576
_LATE_SECONDS = 0.005
_SURROUND_KILOBITS = 384
_LOSSLESS_SOUND = ["-c:a", "alac", "-sample_fmt", "s16p"]
# A master's tags can tell where it was filmed.
_NO_TAGS = ["-map_metadata", "-1", "-map_chapters", "-1"]


async def encode(
    workspace: Workspace, plan: Plan, subtitles: Sequence[Subtitles], progress: Callable[[float], Awaitable[None]]
) -> list[Media]:
    """Encodes a file for each rendition. `progress` is called with the part that is done, from 0 to 1."""
    names = [f"output-{number}" for number in range(len(plan.renditions))]
    joining = len(plan.cuts) > 1 or (_starts_late(plan) and not plan.copied)
    await asyncio.to_thread(_write_side_files, workspace, plan, subtitles)

    async def reached(index: int, seconds: float) -> None:
        done = sum(cut.seconds for cut in plan.cuts[:index]) + min(seconds, plan.cuts[index].seconds)
        await progress(done / sum(cut.seconds for cut in plan.cuts))

    for index, cut in enumerate(plan.cuts):
        seek = max(0.0, cut.start - PREROLL_SECONDS)
        files = [f"{name}-{index}" for name in names] if joining else names
        arguments = [*(["-ss", f"{seek:.6f}"] if seek else []), *reading(cut.media.name)]
        arguments += [] if joining else _subtitle_inputs(subtitles)
        # Each has a graph of its own, since a change in one input sets its whole graph up anew.
        for graph in filter(None, [";".join(_picture(plan, cut, seek)), *_sound(plan, index, seek)]):
            arguments += ["-filter_complex", graph]
        for number, (rendition, file) in enumerate(zip(plan.renditions, files, strict=True)):
            arguments += ["-map", f"[v{number}]", *_video(plan, rendition)] if plan.rate else []
            sounds = [f"0:{each}" for each in plan.copied] or [f"[a{n}_{number}]" for n in range(len(plan.sound))]
            arguments += [word for sound in sounds for word in ("-map", sound)]
            part = [*_LOSSLESS_SOUND, *_NO_TAGS, "-f", "mov", file]
            arguments += part if joining else _final(plan, subtitles, rendition, file)
        await workspace.ffmpeg(
            *arguments, failure=f"{cut.media.uri} cannot be encoded", reached=partial(reached, index)
        )
        _check_whole(plan, cut, await examine(workspace, files[0], f"what was made of {cut.media.uri}"))
    if joining:
        for rendition, name in zip(plan.renditions, names, strict=True):
            await _join(workspace, plan, subtitles, rendition, name)
    return [await examine(workspace, name, "the output") for name in names]


def _starts_late(plan: Plan) -> bool:
    sources = [source for track in plan.sound if (source := track.sources[0])]
    return any(each.start > plan.cuts[0].start + _LATE_SECONDS for source in sources for each in source.tracks)


def _write_side_files(workspace: Workspace, plan: Plan, subtitles: Sequence[Subtitles]) -> None:
    for transfer in {cut.media.picture.hdr for cut in plan.cuts if plan.rate and cut.media.picture} - {""}:
        write_table(workspace.folder, transfer)
    for number, track in enumerate(subtitles):
        (workspace.folder / f"text-{number}").write_text(subrip(track.cues), "utf-8")


def _subtitle_inputs(subtitles: Sequence[Subtitles]) -> list[str]:
    return [word for number in range(len(subtitles)) for word in ("-f", "srt", "-i", f"text-{number}")]


def _check_whole(plan: Plan, cut: Cut, made: Media) -> None:
    """Fails if the output is shorter than planned. ffmpeg itself takes the end of a truncated file for the end of its
    media, and succeeds.
    """
    # Sound alone can rightly be shorter than the picture that it came with.
    known = cut.media.length_is_stated and (plan.rate or not cut.media.picture)
    tracks = ((made.picture, cut.media.picture), *((each, cut.media.sound) for each in made.sounds))
    seconds = max((track.end for track, source in tracks if track and source), default=0)
    # A longer track may have been left out.
    sources = [source for track in plan.sound if (source := track.sources[plan.cuts.index(cut)])]
    used = [each.end for source in sources for each in source.tracks]
    end = min(cut.end, max([*used, cut.media.picture.end if cut.media.picture else 0]))
    if known and seconds < end - cut.start - LENGTH_TOLERANCE_SECONDS:
        message = f"{cut.media.uri} is cut short or damaged: {seconds:.1f} s of {cut.seconds:.1f} s could be decoded"
        raise OperationError(Code.BAD_MEDIA, message)


async def _join(
    workspace: Workspace, plan: Plan, subtitles: Sequence[Subtitles], rendition: Rendition, name: str
) -> None:
    """Concatenates a rendition's parts. The concat format is safe here, since we wrote the list and its files."""
    parts = [f"{name}-{index}" for index in range(len(plan.cuts))]
    (workspace.folder / "parts").write_text("".join(f"file {part}\n" for part in parts))
    await workspace.ffmpeg(
        *("-protocol_whitelist", "file", "-f", "concat", "-auto_convert", "0", "-i", "parts"),
        *_subtitle_inputs(subtitles),
        *(["-map", "0:v", "-c:v", "copy"] if plan.rate else []),
        *(["-map", "0:a", "-af", FILL_FROM_START] if plan.sound else []),
        *_final(plan, subtitles, rendition, name),
        failure="the inputs cannot be joined",
    )
    for part in parts:
        await asyncio.to_thread((workspace.folder / part).unlink)


def _picture(plan: Plan, cut: Cut, seek: float) -> Sequence[str]:
    """Returns the video filters for a cut. A cut with no picture gets black."""
    if not plan.rate:
        return []
    width, height = plan.renditions[0].width, plan.renditions[0].height
    chain = [f"color=black:s={width}x{height}:r={plan.rate}:d={cut.seconds:.6f}"]
    if picture := cut.media.picture:
        fit = f"scale=w='clip(2*round({height}*dar/2),2,{width})':h='clip(2*round({width}/dar/2),2,{height})'"
        chain = [f"[0:{picture.index}]yadif=deint=interlaced", *_trimming("", cut, seek), f"fps={plan.rate}"]
        if picture.hdr:
            chain += [fit, "format=yuv444p16le", *tone_mapping(picture.hdr)]
        else:
            chain += [f"{fit}:out_range=tv{into_bt709(picture) if len(plan.cuts) > 1 else ''}", "format=yuv420p"]
        chain += [f"pad={width}:{height}:-1:-1"]
    if len(plan.cuts) > 1:  # one header will describe them all
        chain += ["format=yuv420p", "setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=bt709"]
    chain += [f"split={len(plan.renditions)}{_labels('full', plan)}"]
    smaller = [f"[full{n}]scale={each.width}:{each.height},setsar=1[v{n}]" for n, each in enumerate(plan.renditions)]
    return [",".join(chain), *smaller]


def into_bt709(picture: Picture) -> str:
    """Returns the options that convert to BT.709.

    Players take HD that names no colour matrix for BT.709, and ffmpeg takes it for BT.601.
    """
    assumed = not picture.names_its_colours and min(picture.width, picture.height) > _TALLEST_SD
    return f"{':in_color_matrix=bt709' if assumed else ''}:out_color_matrix=bt709"


def _sound(plan: Plan, index: int, seek: float) -> Sequence[str]:
    """Returns the filters for each sound track of a cut. A cut with no sound gets silence."""
    cut = plan.cuts[index]
    return [
        sound_filters(track, index, cut.seconds, _trimming("a", cut, seek), f"a{number}")
        + f",asplit={len(plan.renditions)}{_labels(f'a{number}_', plan)}"
        for number, track in enumerate(() if plan.copied else plan.sound)
    ]


def _labels(prefix: str, plan: Plan) -> str:
    return "".join(f"[{prefix}{number}]" for number in range(len(plan.renditions)))


def _trimming(prefix: str, cut: Cut, seek: float) -> list[str]:
    """Returns the filters that trim to a cut.

    An end that was not asked for is left open, since the media's length may be an estimate.
    """
    end = f":end={cut.end - seek:.6f}" if cut.end < cut.media.seconds else ""
    return [f"{prefix}trim=start={cut.start - seek:.6f}{end}", f"{prefix}setpts=PTS-{cut.start - seek:.6f}/TB"]


def _video(plan: Plan, rendition: Rendition) -> list[str]:
    """Returns the encoder's options.

    Keyframes fall on the same frames in every rendition, so that a player can switch between them.
    """
    interval = ceil(round(plan.rate * plan.profile.keyframe_seconds, 6))
    codec = ["libx264", "-crf", "21", "-profile:v", rendition.h264_profile, "-x264-params", "stitchable=1"]
    if plan.profile.codec == "hevc":
        fixed = f"log-level=error:scenecut=0:open-gop=0:min-keyint={interval}:bframes={plan.profile.b_frames}"
        codec = ["libx265", "-crf", "23", "-x265-params", fixed]
    return [
        *("-c:v", *codec, "-preset", "veryfast", "-bf", str(plan.profile.b_frames)),
        *("-maxrate", f"{rendition.max_kilobits}k", "-bufsize", f"{2 * rendition.max_kilobits}k"),
        *("-r", str(plan.rate), "-fps_mode", "cfr"),
        *("-g", str(interval), "-sc_threshold", "0"),
    ]


def _final(plan: Plan, subtitles: Sequence[Subtitles], rendition: Rendition, name: str) -> list[str]:
    """Returns the arguments that write a finished MP4."""
    tracks = ["-c:a", "copy" if plan.copied else "aac", "-c:s", "mov_text"]
    tracks += ["-tag:v", "hvc1"] if plan.rate and plan.profile.codec == "hevc" else []  # Apple's players need it
    usual = plan.profile.sound.kilobits or (128 if rendition.width else 192)
    for number, track in enumerate(plan.sound):
        kilobits = _SURROUND_KILOBITS if track.channels > 2 else usual
        tracks += [] if plan.copied else [f"-b:a:{number}", f"{kilobits}k"]
        tracks += track.label.options(f"a:{number}", default=not number)
    for number, text in enumerate(subtitles):
        tracks += ["-map", f"{number + 1}:0", *text.label.options(f"s:{number}")]
        tracks += [f"-time_base:s:{number}", "1:1000"]  # in microseconds, a pause of 36 minutes would overflow
    return [*tracks, *_NO_TAGS, "-movflags", "+faststart", "-f", "mp4", name]
