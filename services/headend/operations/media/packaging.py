"""Cuts renditions into one set of segments, which both HLS and DASH name.

Nothing is encoded again, except sound that starts after the picture. Browsers ignore the edit that delays it, so it
needs silence before it.
"""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path

from headend.operations.data import Notice
from headend.operations.errors import Code, OperationError
from headend.operations.media.alternatives import name_in_dash, name_in_hls
from headend.operations.media.ffmpeg import Workspace, reading
from headend.operations.media.hevc import name_hevc
from headend.operations.media.planning import Cut
from headend.operations.media.probing import Media, keyframe_before
from headend.operations.media.segments import KEY
from headend.operations.media.sound import FILL_FROM_START
from headend.operations.media.subtitles import Collector
from headend.operations.media.window import Window

HLS, DASH = "master.m3u8", "manifest.mpd"
KEY_BYTES = 16

_SEGMENT_SECONDS = 4
_PACKAGE = "package"
_IN_SYNC_SECONDS = 0.03
_KILOBITS_PER_CHANNEL = 80


async def package(workspace: Workspace, renditions: Sequence[Media], window: Window) -> tuple[Path, list[Notice]]:
    """Writes the segments and both manifests. Returns their folder, and the warnings."""
    for media in renditions:
        for track, playable in ((media.picture, ("h264", "hevc")), *((sound, ("aac",)) for sound in media.sounds)):
            if track and track.codec not in playable:
                message = (
                    f"{media.uri} holds {track.codec}, and only H.264, HEVC and AAC are published: encode it first"
                )
                raise OperationError(Code.UNSUPPORTED, message)
    ladder = sorted(renditions, key=_pixels, reverse=True)
    top = ladder[0]
    start, end = window.within(top.seconds, "timeBasedFilter")
    start = await keyframe_before(workspace, top, start) if start else 0.0
    warnings = []
    if top.picture and top.picture.start > start + _IN_SYNC_SECONDS:  # browsers would ignore this delay too
        message = f"{top.uri}: the {top.picture.start - start:.2f} s of sound before the first picture are left out"
        warnings.append(Notice(code="sound_dropped", message=message))
        start = top.picture.start
    # A keyframe's time is rounded when it is printed, and a seek to just before it would land on the one before.
    seek = ["-ss", f"{start + 0.000_001:.6f}"] if start > 0 else []
    arguments = [word for media in ladder for word in (*seek, *reading(media.name))]
    sets = []
    if top.picture:
        arguments += [w for n, each in enumerate(ladder) if each.picture for w in ("-map", f"{n}:{each.picture.index}")]
        # Sizes are rounded to even numbers, and DASH wants exactly one shape for all of them.
        arguments += ["-aspect", f"{top.picture.width}:{top.picture.height}"] if len(ladder) > 1 else []
        arguments += ["-tag:v", "hvc1"] if top.picture.codec == "hevc" else []
        sets.append("v")
    arguments += ["-c", "copy"]
    sounds = sorted(top.sounds, key=lambda each: (not each.default, each.label.role != "main"))
    pictures = sum(bool(each.picture) for each in ladder)
    for number, sound in enumerate(sounds):
        arguments += ["-map", f"0:{sound.index}"]
        sets.append(str(pictures + number))
        if sound.start > start + _IN_SYNC_SECONDS:
            arguments += [f"-c:a:{number}", "aac", f"-filter:a:{number}", FILL_FROM_START]
            arguments += [f"-b:a:{number}", f"{_KILOBITS_PER_CHANNEL * sound.channels}k"]
            message = f"{top.uri}: the sound labelled {sound.label} starts late, and is encoded again to stay in sync"
            warnings.append(Notice(code="sound_encoded_again", message=message))
    (folder := workspace.folder / _PACKAGE).mkdir()
    await workspace.ffmpeg(
        *arguments,
        *(["-t", f"{end - start:.6f}"] if end < top.seconds else []),
        *("-map_metadata", "-1", "-f", "dash", "-seg_duration", str(_SEGMENT_SECONDS)),
        *("-adaptation_sets", " ".join(f"id={number},streams={kind}" for number, kind in enumerate(sets))),
        *("-init_seg_name", "init-$RepresentationID$.mp4", "-media_seg_name", "part-$RepresentationID$-$Number$.m4s"),
        *("-hls_playlist", "1", "-hls_master_name", HLS, f"{_PACKAGE}/{DASH}"),
        failure=f"{top.uri} cannot be packaged",
    )
    if top.picture and top.picture.codec == "hevc":
        await asyncio.to_thread(name_hevc, folder, pictures)
    collector = Collector(workspace)
    subtitles = collector.joined([Cut(top, start, end)], [await collector.embedded(top)])
    await asyncio.to_thread(name_in_hls, folder / HLS, sounds, subtitles, end - start)
    await asyncio.to_thread(name_in_dash, folder / DASH, sounds, subtitles)
    return folder, warnings + collector.warnings


def encrypt(folder: Path, key: bytes, alive: Callable[[], None]) -> None:
    """Encrypts the segments with HLS's AES-128, each with its own IV.

    DASH players know no such scheme, so their manifest is removed.
    """
    (folder / DASH).unlink()
    for playlist in set(folder.glob("*.m3u8")) - {folder / HLS}:
        written: list[str] = []
        tags: list[str] = []
        for line in playlist.read_text().splitlines():
            if line.startswith("#EXTINF") or (tags and line.startswith("#")):
                tags.append(line)
            elif line.startswith("#") or not line:
                written.append(line)
            else:
                iv = secrets.token_bytes(KEY_BYTES)
                _encrypt_file(folder / line, key, iv)
                written += [f'#EXT-X-KEY:METHOD=AES-128,URI="{KEY}",IV=0x{iv.hex()}', *tags, line]
                tags = []
                alive()
        playlist.write_text("\n".join([*written, ""]))


def _encrypt_file(file: Path, key: bytes, iv: bytes) -> None:
    # Imported late, since its OpenSSL takes some megabytes in a process that may never need it.
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    padder, encryptor = PKCS7(8 * KEY_BYTES).padder(), Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
    with file.open("rb") as clear, (sealed := file.with_suffix(".sealed")).open("wb") as output:
        while chunk := clear.read(2**20):
            output.write(encryptor.update(padder.update(chunk)))
        output.write(encryptor.update(padder.finalize()) + encryptor.finalize())
    sealed.replace(file)


def _pixels(media: Media) -> int:
    return media.picture.width * media.picture.height if media.picture else 0
