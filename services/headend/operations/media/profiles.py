"""The settings of a transform, which the built-in ones and an operator's file share."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from headend.model.errors import near_match, quoted

MAX_RUNGS = 12

_Height = Annotated[int, Field(ge=16, le=4320, multiple_of=2)]  # the short side of a 16:9 box


class _Settings(BaseModel):
    """What all settings share: a field that is not known is refused, with a hint."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _only_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"must hold some of {', '.join(cls.model_fields)}")
        for name, value in given.items():
            if name not in cls.model_fields:
                hint = f": did you mean {meant}?" if (meant := near_match(name, cls.model_fields)) else ""
                raise ValueError(f"{quoted(name)} is not a field{hint}")
            if value is None:
                raise ValueError(f"{name} has no value: write {{}} for a section's defaults")
        return given


class Rung(_Settings):
    """One size and bitrate of a ladder."""

    height: _Height
    max_kilobits: Annotated[int, Field(ge=16, le=200_000)]
    profile: Literal["baseline", "main", "high"] = "high"  # of H.264


class SoundSettings(_Settings):
    """How sound is written. `channels` is the most that a track has, and `kilobits` is for mono and stereo."""

    codec: Literal["aac", "copy"] = "aac"
    channels: Literal["mono", "stereo", "surround"] = "surround"
    kilobits: Annotated[int, Field(ge=16, le=320)] | None = None

    @model_validator(mode="after")
    def _copy_mixes_nothing(self) -> Self:
        if self.codec == "copy" and self.channels != "surround":
            raise ValueError("sound that is copied keeps its channels: remove channels, or use the codec aac")
        return self

    @property
    def most_channels(self) -> int:
        return {"mono": 1, "stereo": 2, "surround": 6}[self.channels]


class Thumbnail(_Settings):
    """One still of the picture."""

    height: _Height = 720
    format: Literal["jpg", "png"] = "jpg"


class Sprites(_Settings):
    """Sheets of small stills, which a player shows on its seek bar."""

    height: Annotated[int, Field(ge=16, le=360, multiple_of=2)] = 90
    every_seconds: Annotated[float, Field(ge=0.1, le=3600)] | None = None  # by default a hundredth of the length
    columns: Annotated[int, Field(ge=1, le=12)] = 10
    rows: Annotated[int, Field(ge=1, le=12)] = 10


class Profile(_Settings):
    """What a transform makes. With no ladder it makes sound alone if `sound` is given, and otherwise only stills."""

    codec: Literal["h264", "hevc"] = "h264"
    ladder: Annotated[tuple[Rung, ...], Field(max_length=MAX_RUNGS)] = ()
    keyframe_seconds: Annotated[float, Field(ge=0.2, le=20)] = 2
    b_frames: Annotated[int, Field(ge=0, le=8)] = 3
    sound: SoundSettings = SoundSettings()
    thumbnail: Thumbnail | None = None
    sprites: Sprites | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.ladder and (unused := self.model_fields_set & {"codec", "keyframe_seconds", "b_frames"}):
            raise ValueError(f"{min(unused)} needs a ladder")
        if not (self.encodes or self.thumbnail or self.sprites):
            raise ValueError("makes nothing: give it a ladder, sound, a thumbnail or sprites")
        if len({(rung.height, rung.max_kilobits) for rung in self.ladder}) < len(self.ladder):
            raise ValueError("the ladder has the same rung twice")
        if self.codec != "h264" and any("profile" in rung.model_fields_set for rung in self.ladder):
            raise ValueError("a rung has a profile only with the codec h264")
        return self

    @property
    def encodes(self) -> bool:
        """Whether it makes video or sound."""
        return bool(self.ladder) or "sound" in self.model_fields_set
