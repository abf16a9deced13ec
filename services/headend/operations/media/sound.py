"""The sound tracks that an encode writes, and the filters that make them of each input's programmes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from headend.operations.data import Notice
from headend.operations.errors import Code, OperationError
from headend.operations.media.channels import SURROUND, Programme
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.languages import UNKNOWN, Label
from headend.operations.media.probing import Media

MAX_PROGRAMMES = 16
FILL_GAPS = "aresample=48000:async=1:min_hard_comp=0.02"
# Only for sound whose format never changes. ffmpeg sets its filters up anew at a change, and would pad from 0 again.
FILL_FROM_START = f"{FILL_GAPS}:first_pts=0"

_PLACES = {1: ("FC",), 2: ("FL", "FR"), SURROUND: ("FL", "FR", "FC", "LFE", "BL", "BR")}
_LAYOUTS = {1: "mono", 2: "stereo", SURROUND: "5.1"}
_LIMIT_PEAKS = "alimiter=limit=0.97:attack=1:level=0"  # the sum of several channels can pass full scale
_UNEVEN_SECONDS = 0.001
_CAN_CHANGE = ("ac3", "eac3", "aac", "aac_latm", "dts")
_CHANGED = "Changing audio frame properties"


@dataclass(frozen=True, slots=True)
class SoundTrack:
    """One sound track of the outputs. The first is the default."""

    label: Label
    channels: int
    sources: tuple[Programme | None, ...]  # one for each cut. None gives silence

    @property
    def layout(self) -> str:
        return _LAYOUTS[self.channels]


def sound_tracks(
    inputs: Sequence[tuple[Media, Sequence[Programme]]], most_channels: int = SURROUND
) -> tuple[list[SoundTrack], list[Notice]]:
    """Plans a stereo track for each programme, and a 5.1 track too for one in surround, within `most_channels`.

    The input with the most programmes says which there are, so that a logo joined to a film costs it no language.
    """
    most = max((programmes for _, programmes in inputs), key=_richness)
    if len(most) > MAX_PROGRAMMES:
        message = f"an input has {len(most)} sound programmes: choose at most {MAX_PROGRAMMES} with soundTracks"
        raise OperationError(Code.UNSUPPORTED, message)
    tracks, warnings, seen = [], [], Counter[Label]()
    for label in (each.label for each in most):
        sources = tuple(_match(programmes, label, seen[label]) for _, programmes in inputs)
        seen[label] += 1
        made = [2, SURROUND] if any(each and each.surround for each in sources) else [2]
        made = [channels for channels in made if channels <= most_channels] or [most_channels]
        tracks += [SoundTrack(label, channels, sources) for channels in made]
        for (media, _), source in zip(inputs, sources, strict=True):
            if source and source.label != label:
                message = f"{media.uri} has no sound labelled {label}, so its sound labelled {source.label} is used"
                warnings.append(Notice(code="sound_substituted", message=message))
    for number, (media, programmes) in enumerate(inputs):
        for each in programmes:
            kept = max((track.channels for track in tracks if track.sources[number] == each), default=0)
            if not kept:
                message = f"{media.uri}: the sound labelled {each.label} is left out, as the other inputs differ"
                warnings.append(Notice(code="sound_dropped", message=message))
            elif kept < len(each.channels):
                message = f"{media.uri}: {len(each.channels)} channels labelled {each.label} are mixed into {kept}"
                warnings.append(Notice(code="sound_mixed", message=message))
    return tracks, warnings


def sound_filters(track: SoundTrack, cut: int, seconds: float, trimming: Sequence[str], prefix: str) -> str:
    """Returns the filters that make a track of one cut, with their output open. Their labels begin with `prefix`."""
    layout = f"aformat=sample_fmts=fltp:channel_layouts={track.layout}"
    if (source := track.sources[cut]) is None:
        return f"anullsrc=r=48000:d={seconds:.6f},{layout}"
    finish = [layout, *[_LIMIT_PEAKS] * (len(source.channels) > track.channels)]
    if source.whole_track:
        return ",".join([f"[0:{source.tracks[0].index}]anull", *trimming, FILL_GAPS, *finish])
    # The join filter pairs samples whatever their times, and ends with its shortest input.
    starts, ends = [each.start for each in source.tracks], [each.end for each in source.tracks]
    even = [FILL_FROM_START if max(starts) - min(starts) > _UNEVEN_SECONDS else FILL_GAPS]
    even += [f"apad=whole_dur={seconds:.6f}"] if max(ends) - min(ends) > _UNEVEN_SECONDS else []
    chains = [
        ",".join([f"[0:{each.track.index}]pan=mono|c0=c{each.number}", *trimming, *even]) for each in source.channels
    ]
    if (count := len(chains)) == 1:
        return ",".join([*chains, *finish])
    labels = [f"[{prefix}c{number}]" for number in range(count)]
    places = "|".join(f"{number}.0-{place}" for number, place in enumerate(_PLACES[count]))
    joined = f"{''.join(labels)}join=inputs={count}:channel_layout={_LAYOUTS[count]}:map={places}"
    return ";".join([*map(str.__add__, chains, labels), ",".join([joined, *finish])])


async def format_changes(workspace: Workspace, inputs: Sequence[Media]) -> list[Notice]:
    """Warns of each broadcast whose sound changes its format, as when a film in 5.1 follows the news in stereo.

    No header tells of that, so the sound is decoded by an ffmpeg that is told to stop at a change.
    """
    warnings = []
    for media in (each for each in inputs if not each.length_is_stated):
        maps = [word for each in media.sounds if each.codec in _CAN_CHANGE for word in ("-map", f"0:{each.index}")]
        if not maps:
            continue
        try:
            arguments = ["-reinit_filter", "0", *reading(media.name), *maps, "-f", "null", "-"]
            await workspace.ffmpeg(*arguments, failure=f"the sound of {media.uri} cannot be decoded")
        except OperationError as error:
            if error.code is not Code.BAD_MEDIA:  # the encode itself judges any damage
                raise
            if any(_CHANGED in line for line in error.details):
                message = f"{media.uri}: the sound changes its channels or its rate midway, and is mixed to one format"
                warnings.append(Notice(code="sound_format_changes", message=message))
    return warnings


def _richness(programmes: Sequence[Programme]) -> tuple[int, bool]:
    return len(programmes), any(each.label.language != UNKNOWN for each in programmes)


def _match(programmes: Sequence[Programme], label: Label, earlier: int) -> Programme | None:
    """Finds the programme for a track: the next with its label, or else one in its language, or else the default."""
    same = [each for each in programmes if each.label == label]
    spoken = [each for each in programmes if each.label.language == label.language]
    return next(iter([*same[earlier:], *same, *spoken, *programmes]), None)
