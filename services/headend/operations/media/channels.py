"""Finds the programmes in an input's sound: the sets of channels that are heard together.

A delivery may hold one programme in several mono tracks, or several in one track. Channels are mixed only when their
labels say that they belong together, and each guess and each unused channel is reported.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from headend.operations.data import Data, Notice
from headend.operations.errors import Code, OperationError
from headend.operations.media.languages import Label, Language
from headend.operations.media.probing import Media, Sound

SURROUND = 6
# The names that each place of a layout goes by. 5.1 is in the order of SMPTE and the EBU.
_SURROUND = (("FL",), ("FR",), ("FC", "mono"), ("LFE",), ("SL", "BL"), ("SR", "BR"))
_STEREO = (("FL", "DL"), ("FR", "DR"))
_Numbers = Annotated[list[Annotated[StrictInt, Field(ge=1)]], Field(min_length=1, max_length=64)]


class Mapped(Data):
    """A programme as a request maps it. Tracks count from 1 among the sound tracks, and channels through `tracks`."""

    tracks: _Numbers | None = None
    channels: _Numbers | None = None
    language: Language | None = None
    role: Literal["main", "description", "commentary"] | None = None
    default: StrictBool = False


@dataclass(frozen=True, slots=True)
class Channel:
    """One channel of a track."""

    track: Sound
    number: int  # from 0

    @property
    def name(self) -> str:
        """Its loudspeaker, if the file names the channels one by one."""
        names = self.track.layout.rpartition("(")[2].removesuffix(")").split("+")
        return names[self.number] if len(names) == self.track.channels else ""


@dataclass(frozen=True, slots=True)
class Programme:
    """Channels that are heard together: a whole track with a layout of its own, or else 1, 2 or 6 in their order."""

    channels: tuple[Channel, ...]
    label: Label
    default: bool

    @property
    def tracks(self) -> list[Sound]:
        return list(dict.fromkeys(channel.track for channel in self.channels))

    @property
    def whole_track(self) -> bool:
        track = self.channels[0].track
        return _has_layout(track) and self.channels == _channels_of([track])

    @property
    def surround(self) -> bool:
        return len(self.channels) >= SURROUND - 1  # 5.0 lacks only the bass


def programmes_in(media: Media, mapping: Sequence[Mapped] | None, field: str) -> tuple[list[Programme], list[Notice]]:
    """Returns an input's programmes with the default first, and the warnings. Raises OperationError."""
    warnings: list[Notice] = []
    if mapping is None:
        found = [each for tracks in _related(media.sounds) for each in _guessed(media, tracks, warnings)]
        found.sort(key=lambda each: (each.label.role != "main", not each.default))
    else:
        found = [_mapped(media, each, f"{field}.{number}") for number, each in enumerate(mapping)]
        found.sort(key=lambda each: (not each.default, each.label.role != "main"))
    used = {channel for each in found for channel in each.channels}
    if unused := [channel for channel in _channels_of(media.sounds) if channel not in used]:
        message = f"{media.uri}: {_named(media, unused)} left out. soundTracks says which channels to take"
        warnings.append(Notice(code="sound_dropped", message=message))
    return found, warnings


def _related(sounds: Sequence[Sound]) -> Iterator[list[Sound]]:
    """Groups the neighbouring mono tracks of a master that have one label. Any other track stands alone."""

    def kind(track: Sound) -> Label | int:
        part = track.codec.startswith("pcm_") or track.layout not in ("", "mono")
        return track.label if track.channels == 1 and part else track.index

    return (list(tracks) for _, tracks in groupby(sounds, kind))


def _guessed(media: Media, tracks: Sequence[Sound], warnings: list[Notice]) -> list[Programme]:
    channels = _channels_of(tracks)
    if len(tracks) == 1 and (_has_layout(tracks[0]) or len(channels) <= len(_STEREO)):
        return [_programme(channels)]
    found, left = [], channels
    while layout := next((each for each in (_SURROUND, _STEREO) if _begin_with(left, each)), None):
        found.append(_programme(left[: len(layout)]))
        left = left[len(layout) :]
    if found:
        return found
    taken = channels if len(channels) == SURROUND else channels[:2]
    layout_name = "5.1, in the order L R C LFE Ls Rs" if len(taken) == SURROUND else "left and right"
    message = f"{media.uri} names no layout that is known, so {_named(media, taken)} taken as {layout_name}"
    warnings.append(Notice(code="sound_layout_assumed", message=message))
    return [_programme(taken)]


def _mapped(media: Media, asked: Mapped, field: str) -> Programme:
    def refusal(why: str) -> OperationError:
        return OperationError(Code.INVALID_DATA, f"{field}: {why}")

    if max(asked.tracks or [1]) > len(media.sounds):
        raise refusal(f"{media.uri} has {len(media.sounds)} sound tracks")
    channels = _channels_of([media.sounds[number - 1] for number in asked.tracks] if asked.tracks else media.sounds)
    if max(asked.channels or [1]) > len(channels):
        raise refusal(f"those tracks of {media.uri} have {len(channels)} channels")
    found = _programme(tuple(channels[number - 1] for number in asked.channels) if asked.channels else channels)
    if not found.whole_track and len(found.channels) not in (1, 2, SURROUND):
        raise refusal(f"this names {len(found.channels)} channels: name 1, 2 or 6")
    label = Label(asked.language or found.label.language, asked.role or found.label.role)
    return replace(found, label=label, default=asked.default)


def _programme(channels: tuple[Channel, ...]) -> Programme:
    return Programme(channels, channels[0].track.label, channels[0].track.default)


def _channels_of(tracks: Sequence[Sound]) -> tuple[Channel, ...]:
    return tuple(Channel(track, number) for track in tracks for number in range(track.channels))


def _has_layout(track: Sound) -> bool:
    """Whether the track has one of the standard layouts, which ffmpeg knows how to mix."""
    listed = any(word in track.layout for word in ("channels", "+", "downmix", "ambisonic"))
    return track.layout == "mono" or (track.channels > 1 and bool(track.layout) and not listed)


def _begin_with(channels: Sequence[Channel], layout: Sequence[Sequence[str]]) -> bool:
    return len(channels) >= len(layout) and all(c.name in names for c, names in zip(channels, layout, strict=False))


def _named(media: Media, channels: Sequence[Channel]) -> str:
    """Names channels as a mapping without `tracks` counts them."""
    numbers = {channel: str(number) for number, channel in enumerate(_channels_of(media.sounds), 1)}
    listed = ", ".join(numbers[channel] for channel in channels)
    return f"channels {listed} are" if len(channels) > 1 else f"channel {listed} is"
