"""What an encode will do: which stretch it takes of each input, and which renditions it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from headend.operations.data import Notice
from headend.operations.errors import Code, OperationError
from headend.operations.media.channels import Mapped, Programme, programmes_in
from headend.operations.media.presets import Preset, Rendition
from headend.operations.media.probing import Media
from headend.operations.media.profiles import Profile, SoundSettings
from headend.operations.media.sound import SoundTrack, sound_tracks
from headend.operations.media.window import Window

_MAX_RATE = 60
_MIN_CUT_SECONDS = 0.05  # a window that barely overlaps an input could take no frame of it
_IN_SYNC_SECONDS = 0.03


@dataclass(frozen=True, slots=True)
class Cut:
    """The range of one input that goes into the output, in seconds."""

    media: Media
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class Plan:
    """The cuts to join, and the renditions to make of them."""

    cuts: Sequence[Cut]
    renditions: Sequence[Rendition]
    rate: Fraction  # 0 for sound alone
    sound: Sequence[SoundTrack]
    warnings: Sequence[Notice]
    profile: Profile
    copied: Sequence[int]  # the input's index of each of `sound`, if they are copied and not encoded


def plan_for(
    inputs: Sequence[Media], preset: Preset, window: Window, mappings: Sequence[Sequence[Mapped] | None]
) -> Plan:
    """Plans an encode. The first picture sets the shape and the frame rate. Raises OperationError."""
    cuts, profile = cuts_of(inputs, window), preset.profile
    sound, copied, warnings = _sound(inputs, cuts, mappings, profile.sound)
    if profile.ladder and (first := next((cut.media.picture for cut in cuts if cut.media.picture), None)):
        rate = first.rate / ceil(first.rate / _MAX_RATE)
        renditions = preset.renditions(first.width, first.height)
        return Plan(cuts, renditions, rate, sound, [*warnings, *hdr_warnings(cuts)], profile, copied)
    if not sound:
        raise OperationError(Code.BAD_MEDIA, f"{preset.name} needs sound, and the inputs have none")
    return Plan(cuts, [preset.sound_alone], Fraction(0), sound, warnings, profile, copied)


def cuts_of(inputs: Sequence[Media], window: Window) -> list[Cut]:
    """Returns the stretches of the joined inputs that lie in a window. Raises OperationError."""
    return _cuts(inputs, *window.within(sum(media.seconds for media in inputs), "timeBasedEncode"))


def _sound(
    inputs: Sequence[Media], cuts: Sequence[Cut], mappings: Sequence[Sequence[Mapped] | None], settings: SoundSettings
) -> tuple[list[SoundTrack], list[int], list[Notice]]:
    found, warnings = [], []
    for media in (cut.media for cut in cuts):
        number = inputs.index(media)
        programmes, noticed = programmes_in(media, mappings[number], f"data.inputs.{number}.soundTracks")
        found.append((media, programmes))
        warnings += noticed
        if media.unreadable_sounds:
            message = f"{media.uri}: {media.unreadable_sounds} of its sound tracks cannot be read, and are left out"
            warnings.append(Notice(code="sound_dropped", message=message))
    tracks, noticed = sound_tracks(found, settings.most_channels)
    if settings.codec == "copy" and tracks:
        programmes = found[0][1]
        if not (why := _why_not_copied(cuts, programmes)):
            kept = [SoundTrack(each.label, len(each.channels), (each,)) for each in programmes]
            return kept, [each.tracks[0].index for each in programmes], warnings
        warnings.append(Notice(code="sound_encoded_again", message=f"the sound is encoded and not copied, since {why}"))
    return tracks, [], warnings + noticed


def _why_not_copied(cuts: Sequence[Cut], programmes: Sequence[Programme]) -> str:
    if len(cuts) > 1 or cuts[0].start > 0 or cuts[0].end < cuts[0].media.seconds:
        return "the inputs are cut or joined"
    for each in programmes:
        if (track := each.tracks[0]).codec != "aac":
            return f"it is {track.codec}, and only AAC can be published"
        if not each.whole_track:
            return "its channels are rearranged"
        if track.start > _IN_SYNC_SECONDS:
            return "it starts late, and would be out of sync in browsers"
    return ""


def hdr_warnings(cuts: Sequence[Cut]) -> list[Notice]:
    warnings = []
    for media in (cut.media for cut in cuts):
        if media.picture and media.picture.needs_dolby_vision:
            message = f"{media.uri} is Dolby Vision of profile 5, whose colours cannot be converted: use HDR10 or HLG"
            raise OperationError(Code.UNSUPPORTED, message)
        if media.picture and media.picture.hdr:
            warnings.append(Notice(code="hdr_tone_mapped", message=f"{media.uri} is HDR, and is tone-mapped to SDR"))
    return warnings


def _cuts(inputs: Sequence[Media], start: float, end: float) -> list[Cut]:
    cuts, offset = [], 0.0
    for media in inputs:
        to_its_end = round(end - offset - media.seconds, 6) >= 0
        cut = Cut(media, max(start - offset, 0.0), media.seconds if to_its_end else end - offset)
        cuts += [cut] if round(cut.seconds - min(_MIN_CUT_SECONDS, media.seconds), 6) >= 0 else []
        offset += media.seconds
    return cuts
