"""One ffmpeg that joins the inputs, cuts the window out of them, and writes every rendition of a preset."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from headend.operations.errors import Code, OperationError
from headend.operations.media.ffmpeg import Workbench, reading
from headend.operations.media.presets import KEYFRAME_SECONDS, SOUND_ALONE, Preset, Rendition
from headend.operations.media.probing import Media, examine
from headend.operations.media.window import Window

_MAX_RATE = 60
# Seeking in a format without an index lands between keyframes, so decoding begins this long before a cut.
_RUN_UP_SECONDS = 15.0
_SLIVER_SECONDS = 0.001
_MAY_LACK_SECONDS = 1.0
_SOUND = "aformat=sample_fmts=fltp:sample_rates=48000:channel_layouts=stereo"


@dataclass(frozen=True, slots=True)
class _Cut:
    media: Media
    start: float
    end: float

    @property
    def seek(self) -> float:
        return max(0.0, self.start - _RUN_UP_SECONDS)

    def trimming(self, prefix: str) -> list[str]:
        """An end that was not asked for is left to the media, whose length may be an estimate."""
        start = self.start - self.seek
        bounds = [f"start={start:.6f}"] + [f"end={self.end - self.seek:.6f}"] * (self.end < self.media.seconds)
        return [f"{prefix}trim={':'.join(bounds)}", f"{prefix}setpts=PTS-{start:.6f}/TB"]


@dataclass(frozen=True, slots=True)
class Plan:
    cuts: Sequence[_Cut]
    renditions: Sequence[Rendition]
    rate: Fraction  # 0 for sound alone
    sound: bool


def plan_for(inputs: Sequence[Media], preset: Preset, window: Window) -> Plan:
    """The first picture sets the shape and the frame rate. Raises OperationError."""
    cuts = _cuts(inputs, *window.within(sum(media.seconds for media in inputs), "timeBasedEncode"))
    sound = any(cut.media.sound for cut in cuts)
    if preset.rungs and (first := next((cut.media.picture for cut in cuts if cut.media.picture), None)):
        rate = first.rate / ceil(first.rate / _MAX_RATE)
        return Plan(cuts, preset.renditions(first.width, first.height), rate, sound)
    if not sound:
        raise OperationError(Code.BAD_MEDIA, f"{preset.name} needs sound, and the inputs have none")
    return Plan(cuts, [SOUND_ALONE], Fraction(0), sound)


async def encode(bench: Workbench, plan: Plan, progress: Callable[[float], Awaitable[None]]) -> list[Media]:
    """Gives a file for each rendition. `progress` is told the part that is done, from 0 to 1."""
    seconds = sum(cut.end - cut.start for cut in plan.cuts)
    await bench.ffmpeg(
        *(word for cut in plan.cuts for word in _input(cut)),
        *("-filter_complex", ";".join(_filters(plan.cuts, plan.renditions, plan.sound))),
        *(word for n, each in enumerate(plan.renditions) for word in _output(n, each, plan.rate, plan.sound)),
        failure="the inputs cannot be encoded",
        reached=lambda done: progress(min(done / seconds, 1.0)),
    )
    made = [await examine(bench, _name(number), "the output") for number in range(len(plan.renditions))]
    _check_whole(plan, min(media.seconds for media in made))
    return made


def _check_whole(plan: Plan, made_seconds: float) -> None:
    """ffmpeg takes the end of a file that was cut short for the end of its media, and succeeds."""
    # Sound alone can rightly be shorter than the picture that it came with.
    known = [cut for cut in plan.cuts if cut.media.length_is_stated and (plan.rate or not cut.media.picture)]
    if made_seconds < (stated := sum(cut.end - cut.start for cut in known)) - _MAY_LACK_SECONDS:
        message = f"an input is cut short or damaged: only {made_seconds:.1f} s of {stated:.1f} s could be decoded"
        raise OperationError(Code.BAD_MEDIA, message)


def _cuts(inputs: Sequence[Media], start: float, end: float) -> list[_Cut]:
    cuts, offset = [], 0.0
    for media in inputs:
        whole = end >= offset + media.seconds - _SLIVER_SECONDS
        cut = _Cut(media, max(start - offset, 0.0), media.seconds if whole else end - offset)
        cuts += [cut] if cut.end - cut.start >= min(_SLIVER_SECONDS, media.seconds) else []
        offset += media.seconds
    return cuts


def _input(cut: _Cut) -> list[str]:
    return [*(["-ss", f"{cut.seek:.6f}"] if cut.seek else []), *reading(cut.media.name)]


def _filters(cuts: Sequence[_Cut], renditions: Sequence[Rendition], sound: bool) -> list[str]:
    """An input that lacks picture or sound gets black or silence."""
    width, height = renditions[0].width, renditions[0].height
    fit = [
        f"scale=w='clip(2*round({height}*dar/2),2,{width})':h='clip(2*round({width}/dar/2),2,{height})'",
        *("setsar=1", "format=yuv420p", f"pad={width}:{height}:-1:-1"),
    ]
    filters, labels = [], ""
    for number, cut in enumerate(cuts):
        seconds = f"{cut.end - cut.start:.6f}"
        if width:
            chain = [f"color=black:s={width}x{height}:d={seconds}", "setsar=1"]
            if cut.media.picture:
                chain = [f"[{number}:{cut.media.picture.index}]yadif=deint=interlaced", *cut.trimming(""), *fit]
            filters.append(f"{','.join(chain)}[picture{number}]")
            labels += f"[picture{number}]"
        if sound:
            chain = [f"anullsrc=r=48000:d={seconds}"]
            if cut.media.sound:
                chain = [f"[{number}:{cut.media.sound.index}]anull", *cut.trimming("a")]
            filters.append(f"{','.join(chain)},{_SOUND}[sound{number}]")
            labels += f"[sound{number}]"
    joined = "[picture]" * bool(width) + "[sound]" * sound
    filters.append(f"{labels}concat=n={len(cuts)}:v={int(bool(width))}:a={int(sound)}{joined}")
    numbers = range(len(renditions))
    if width:
        filters.append(f"[picture]split={len(renditions)}{''.join(f'[full{number}]' for number in numbers)}")
        filters += [f"[full{n}]scale={each.width}:{each.height},setsar=1[v{n}]" for n, each in enumerate(renditions)]
    if sound:
        filters.append(f"[sound]aresample=async=1,asplit={len(renditions)}{''.join(f'[a{n}]' for n in numbers)}")
    return filters


def _output(number: int, rendition: Rendition, rate: Fraction, sound: bool) -> list[str]:
    # Keyframes fall on the same frames in every rendition, so that a player can switch between them.
    video = [
        *("-map", f"[v{number}]", "-c:v", "libx264", "-preset", "veryfast", "-crf", "21"),
        *("-maxrate", f"{rendition.most_kilobits}k", "-bufsize", f"{2 * rendition.most_kilobits}k"),
        *("-r", str(rate), "-fps_mode", "cfr", "-g", str(ceil(rate * KEYFRAME_SECONDS)), "-sc_threshold", "0"),
    ]
    audio = ["-map", f"[a{number}]", "-c:a", "aac", "-b:a", "128k" if rendition.width else "192k"]
    # A master's tags can tell where it was filmed.
    container = ["-map_metadata", "-1", "-map_chapters", "-1", "-movflags", "+faststart", "-f", "mp4", _name(number)]
    return [*(video if rendition.width else []), *(audio if sound else []), *container]


def _name(number: int) -> str:
    return f"output-{number}"
