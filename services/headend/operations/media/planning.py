"""What an encode will do: which stretch it takes of each input, and which renditions it makes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from headend.operations.errors import Code, OperationError
from headend.operations.media.presets import SOUND_ALONE, Preset, Rendition
from headend.operations.media.probing import Media
from headend.operations.media.window import Window

_MAX_RATE = 60
_MIN_CUT_SECONDS = 0.05  # a window that barely overlaps an input could take no frame of it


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
    sound: bool


def plan_for(inputs: Sequence[Media], preset: Preset, window: Window) -> Plan:
    """Plans an encode. The first picture sets the shape and the frame rate. Raises OperationError."""
    cuts = _cuts(inputs, *window.within(sum(media.seconds for media in inputs), "timeBasedEncode"))
    sound = any(cut.media.sound for cut in cuts)
    if preset.rungs and (first := next((cut.media.picture for cut in cuts if cut.media.picture), None)):
        rate = first.rate / ceil(first.rate / _MAX_RATE)
        return Plan(cuts, preset.renditions(first.width, first.height), rate, sound)
    if not sound:
        raise OperationError(Code.BAD_MEDIA, f"{preset.name} needs sound, and the inputs have none")
    return Plan(cuts, [SOUND_ALONE], Fraction(0), sound)


def _cuts(inputs: Sequence[Media], start: float, end: float) -> list[Cut]:
    cuts, offset = [], 0.0
    for media in inputs:
        to_its_end = round(end - offset - media.seconds, 6) >= 0
        cut = Cut(media, max(start - offset, 0.0), media.seconds if to_its_end else end - offset)
        cuts += [cut] if round(cut.seconds - min(_MIN_CUT_SECONDS, media.seconds), 6) >= 0 else []
        offset += media.seconds
    return cuts
