"""The named transforms, and the files that each makes of a picture. No picture is ever enlarged."""

from dataclasses import dataclass

from headend.model.errors import near_match

KEYFRAME_SECONDS = 2

_MAX_KILOBITS = {1080: 6000, 720: 3500, 480: 1500, 360: 800, 180: 250}


@dataclass(frozen=True, slots=True)
class Rendition:
    """One output file of an encode."""

    suffix: str  # follows the name of the first input. `outputs.py` reads it back
    width: int = 0  # 0 for sound alone
    height: int = 0
    max_kilobits: int = 0


@dataclass(frozen=True, slots=True)
class Preset:
    """A named transform, with the sizes of its ladder."""

    name: str
    rungs: tuple[int, ...]  # each is the short side of a 16:9 box, largest first

    def renditions(self, width: int, height: int) -> list[Rendition]:
        """Returns the renditions for a picture of this size, largest first."""
        by_side: dict[int, Rendition] = {}
        for rung in self.rungs:
            scale = min(1, rung / min(width, height), rung * 16 / 9 / max(width, height))
            size = _even(width * scale), _even(height * scale)
            suffix = f"{'-adaptive' if len(self.rungs) > 1 else ''}-{min(size)}p.mp4"
            by_side[min(size)] = Rendition(suffix, *size, _MAX_KILOBITS[rung])
        return list(by_side.values())


SOUND_ALONE = Rendition("-audio.m4a")

PRESETS = (
    Preset("AdaptiveStreaming", tuple(_MAX_KILOBITS)),
    Preset("H264SingleBitrate1080p", (1080,)),
    Preset("H264SingleBitrate720p", (720,)),
    Preset("H264SingleBitrateSD", (480,)),
    Preset("AACGoodQualityAudio", ()),
)


def preset_named(name: str) -> Preset:
    """Finds a preset by its name, in any letter case. Raises ValueError."""
    for preset in PRESETS:
        if preset.name.lower() == name.strip().lower():
            return preset
    names = [preset.name for preset in PRESETS]
    hint = f"did you mean {meant}? " if (meant := near_match(name[:100], names)) else ""
    raise ValueError(f"there is no such transform: {hint}The transforms are {', '.join(names)}")


def _even(side: float) -> int:
    return max(2, 2 * round(side / 2))
