"""Names a package's sound tracks and subtitles in its HLS and DASH manifests, so that a viewer can choose among them.

ffmpeg writes their segments, but gives HLS no languages, gives DASH no roles, and packages no subtitles.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from pathlib import Path
from xml.etree import ElementTree

from headend.operations.media.cues import webvtt
from headend.operations.media.languages import UNKNOWN, Label
from headend.operations.media.probing import Sound
from headend.operations.media.subtitles import Subtitles

_MPD = "urn:mpeg:dash:schema:mpd:2011"
_ROLE, _PURPOSE = "urn:mpeg:dash:role:2011", "urn:tva:metadata:cs:AudioPurposeCS:2007"
_TEXT_ROLES = {"main": "subtitle", "captions": "caption", "forced": "forced-subtitle"}
_CHARACTERISTICS = {
    "description": "public.accessibility.describes-video",
    "captions": "public.accessibility.transcribes-spoken-dialog,public.accessibility.describes-music-and-sound",
}
_STEREO = 2


def name_in_hls(master: Path, sounds: Sequence[Sound], subtitles: Sequence[Subtitles], seconds: float) -> None:
    """Rewrites the master playlist, and writes the subtitles with their playlists. The first sound is the default."""
    lines = master.read_text().splitlines()
    variants = [at for at, line in enumerate(lines) if line.startswith("#EXT-X-STREAM-INF:")]
    listed = [line for line in lines if line.startswith("#EXT-X-MEDIA:TYPE=AUDIO")]
    playlists = [re.findall(r'URI="([^"]+)"', line)[0] for line in listed]
    if not listed and len(sounds) > 1:  # with no picture, ffmpeg makes a variant of each sound
        playlists = [lines[at + 1] for at in variants]
        lines = lines[: variants[0] + 2]
    renditions = []
    for number, (playlist, sound, name) in enumerate(zip(playlists, sounds, _sound_names(sounds), strict=False)):
        first = sound.label not in [each.label for each in sounds[:number]]
        attributes = _attributes(sound.label, name, default=not number, chosen=first)
        renditions.append(f'TYPE=AUDIO,GROUP-ID="sound",{attributes},CHANNELS="{sound.channels}",URI="{playlist}"')
    for number, (track, name) in enumerate(zip(subtitles, _text_names(subtitles), strict=True)):
        first = track.label not in [each.label for each in subtitles[:number]]
        attributes = _attributes(track.label, name, default=False, chosen=first)
        renditions.append(f'TYPE=SUBTITLES,GROUP-ID="text",{attributes},URI="text-{number}.m3u8"')
        (master.parent / f"text-{number}.vtt").write_text(webvtt(track.cues), "utf-8")
        head = f"#EXTM3U\n#EXT-X-VERSION:6\n#EXT-X-TARGETDURATION:{ceil(seconds)}\n#EXT-X-PLAYLIST-TYPE:VOD\n"
        (master.parent / f"text-{number}.m3u8").write_text(
            f"{head}#EXTINF:{seconds:.3f},\ntext-{number}.vtt\n#EXT-X-ENDLIST\n"
        )
    groups = ',AUDIO="sound"' * bool(playlists) + ',SUBTITLES="text"' * bool(subtitles)
    written = []
    for line in (line for line in lines if line not in listed):
        if line.startswith("#EXT-X-STREAM-INF:"):
            written += [*(f"#EXT-X-MEDIA:{each}" for each in renditions), re.sub(',AUDIO="[^"]*"', "", line) + groups]
            renditions = []
        else:
            written.append(line)
    master.write_text("\n".join([*written, ""]))


def name_in_dash(manifest: Path, sounds: Sequence[Sound], subtitles: Sequence[Subtitles]) -> None:
    """Rewrites the manifest, which has an adaptation set for each sound. It shares the subtitles' files with HLS."""
    ElementTree.register_namespace("", _MPD)
    tree = ElementTree.parse(manifest)
    (period,) = tree.iterfind(f"{{{_MPD}}}Period")
    sets = [each for each in period if each.get("contentType") == "audio"]
    for number, (element, sound, name) in enumerate(zip(sets, sounds, _sound_names(sounds), strict=True)):
        roles = ["alternate" if number else "main", *[sound.label.role] * (sound.label.role != "main")]
        element.set("selectionPriority", "1" if number else "2")
        _describe(element, sound.label, name, roles)
    for number, (track, name) in enumerate(zip(subtitles, _text_names(subtitles), strict=True)):
        element = _element("AdaptationSet", id=str(len(period)), contentType="text", mimeType="text/vtt")
        element.append(representation := _element("Representation", id=f"text-{number}", bandwidth="256"))
        representation.append(_element("BaseURL", f"text-{number}.vtt"))
        _describe(element, track.label, name, [_TEXT_ROLES[track.label.role]])
        period.append(element)
    ElementTree.indent(tree, "\t")
    tree.write(manifest, "utf-8", xml_declaration=True)


def _attributes(label: Label, name: str, *, default: bool, chosen: bool) -> str:
    """`chosen` lets a player choose the rendition by itself, which HLS allows for one of each label."""
    attributes = [f'NAME="{name}"', *[f'LANGUAGE="{label.language}"'] * (label.language != UNKNOWN)]
    chosen = default or (chosen and label.role != "commentary")
    attributes += [f"DEFAULT={'YES' if default else 'NO'}", f"AUTOSELECT={'YES' if chosen else 'NO'}"]
    attributes += ["FORCED=YES"] if label.role == "forced" else []
    attributes += [f'CHARACTERISTICS="{_CHARACTERISTICS[label.role]}"'] if label.role in _CHARACTERISTICS else []
    return ",".join(attributes)


def _describe(adaptation_set: ElementTree.Element, label: Label, name: str, roles: Sequence[str]) -> None:
    adaptation_set.set("lang", label.language)
    adaptation_set[:0] = [  # in the order of the schema
        _element("Label", name),
        *([_element("Accessibility", schemeIdUri=_PURPOSE, value="1")] if label.role == "description" else []),
        *(_element("Role", schemeIdUri=_ROLE, value=role) for role in roles),
    ]


def _element(tag: str, text: str | None = None, **attributes: str) -> ElementTree.Element:
    element = ElementTree.Element(f"{{{_MPD}}}{tag}", attributes)
    element.text = text
    return element


def _sound_names(sounds: Sequence[Sound]) -> Iterator[str]:
    return _distinct([f"{each.label}{' surround' * (each.channels > _STEREO)}" for each in sounds])


def _text_names(subtitles: Sequence[Subtitles]) -> Iterator[str]:
    return _distinct([str(each.label) for each in subtitles])


def _distinct(names: Sequence[str]) -> Iterator[str]:
    seen = Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} {seen[name]}"
