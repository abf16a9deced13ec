"""The named transforms, and the files that each makes of a picture. No picture is ever enlarged."""

from collections.abc import Mapping
from dataclasses import dataclass

from headend.model.errors import near_match
from headend.operations.media.profiles import Profile, Rung, SoundSettings, Sprites, Thumbnail


@dataclass(frozen=True, slots=True)
class Rendition:
    """One output file of an encode."""

    suffix: str  # follows the name of the first input. `outputs.py` reads it back
    width: int = 0  # 0 for sound alone
    height: int = 0
    max_kilobits: int = 0
    h264_profile: str = "high"


@dataclass(frozen=True, slots=True)
class Preset:
    """A transform: its name and its settings."""

    name: str
    profile: Profile
    tag: str = ""  # begins each suffix, so that the files of several transforms can share a folder

    def renditions(self, width: int, height: int) -> list[Rendition]:
        """Returns the renditions for a picture of this size, largest first.

        Where rungs of several heights give the same size, only those of the lowest height are kept.
        """
        by_side: dict[int, list[Rung]] = {}
        for rung in sorted(self.profile.ladder, key=lambda each: (each.height, each.max_kilobits), reverse=True):
            side = min(fitted(width, height, rung.height))
            by_side[side] = [*(each for each in by_side.get(side, ()) if each.height == rung.height), rung]
        begins = f"{self.tag}{'-adaptive' if len(self.profile.ladder) > 1 else ''}"
        return [
            Rendition(
                f"{begins}-{side}p{f'-{rung.max_kilobits}k' if len(rungs) > 1 else ''}.mp4",
                *fitted(width, height, rung.height),
                rung.max_kilobits,
                rung.profile,
            )
            for side, rungs in by_side.items()
            for rung in rungs
        ]

    @property
    def sound_alone(self) -> Rendition:
        return Rendition(f"{self.tag}-audio.m4a")


def fitted(width: int, height: int, side: int) -> tuple[int, int]:
    """Returns the even size of a picture that is shrunk into the 16:9 box whose short side is `side`."""
    scale = min(1, side / min(width, height), side * 16 / 9 / max(width, height))
    return max(2, 2 * round(width * scale / 2)), max(2, 2 * round(height * scale / 2))


def _ladder(*heights: int) -> Profile:
    kilobits = {1080: 6000, 720: 3500, 480: 1500, 360: 800, 180: 250}
    return Profile(ladder=tuple(Rung(height=height, max_kilobits=kilobits[height]) for height in heights))


def _as_in_gridwich(name: str, sound: SoundSettings, b_frames: int) -> Preset:
    ladder = (
        Rung(height=1080, max_kilobits=4900),
        Rung(height=1080, max_kilobits=2500),
        Rung(height=720, max_kilobits=1600, profile="main"),
        Rung(height=540, max_kilobits=800, profile="main"),
        Rung(height=360, max_kilobits=400, profile="baseline"),
    )
    return Preset(name, Profile(ladder=ladder, sound=sound, b_frames=b_frames), f"-{name}")


_POSTER, _SPRITES = Thumbnail(height=1080, format="png"), Sprites(height=108)

PRESETS = (
    Preset("AdaptiveStreaming", _ladder(1080, 720, 480, 360, 180)),
    Preset("H264SingleBitrate1080p", _ladder(1080)),
    Preset("H264SingleBitrate720p", _ladder(720)),
    Preset("H264SingleBitrateSD", _ladder(480)),
    Preset("AACGoodQualityAudio", Profile(sound=SoundSettings())),
    _as_in_gridwich("audio-mono-aac-video-mbr-no-bframes", SoundSettings(channels="mono"), 0),
    _as_in_gridwich("audio-copy-video-mbr-no-bframes", SoundSettings(codec="copy"), 0),
    _as_in_gridwich("audio-copy-video-mbr", SoundSettings(codec="copy"), 3),
    Preset("ThumbnailOnlySetting", Profile(thumbnail=_POSTER)),
    Preset("SpriteOnlySetting", Profile(sprites=_SPRITES)),
    Preset("SpriteAndThumbnailSetting", Profile(thumbnail=_POSTER, sprites=_SPRITES)),
)

_BUILT_IN = {preset.name: preset for preset in PRESETS}
_configured: dict[str, Preset] = {}


def configure(presets: Mapping[str, Preset]) -> None:
    """Sets the operator's transforms, by name or alias.

    Like the handlers they belong to the process, since a request's data is checked against them when it arrives.
    """
    _configured.clear()
    _configured.update(presets)


def preset_named(name: str) -> Preset:
    """Finds a built-in or configured transform by its name, in any letter case. Raises ValueError."""
    return preset_among(_configured, name)


def preset_among(configured: Mapping[str, Preset], name: str) -> Preset:
    """Finds a transform among these and the built-in ones. Raises ValueError."""
    known = _BUILT_IN | dict(configured)
    for each, preset in known.items():
        if each.lower() == name.strip().lower():
            return preset
    hint = f"did you mean {meant}? " if (meant := near_match(name[:100], known)) else ""
    raise ValueError(f"there is no such transform: {hint}The transforms are {', '.join(known)}. --transforms adds more")
