"""Completes the name of the HEVC codec in the manifests.

When ffmpeg copies HEVC it leaves out the profile and the level, or the whole name, and players then refuse the video.
"""

import re
from pathlib import Path

_BOX = b"hvcC"


def name_hevc(folder: Path, renditions: int) -> None:
    """Rewrites the manifests in a folder, whose first `renditions` streams are HEVC."""
    names = [codec_name((folder / f"init-{number}.mp4").read_bytes()) for number in range(renditions)]
    for file in [*folder.glob("*.mpd"), *folder.glob("master.m3u8")]:
        text = file.read_text("utf-8")
        for number, name in enumerate(names):
            text = re.sub(rf'(<Representation id="{number}"[^>]*? codecs=")[^"]*', rf"\g<1>{name}", text)
            text = re.sub(rf'(CODECS=")[^",]*(?=.*\nmedia_{number}\.m3u8)', rf"\g<1>{name}", text)
            text = re.sub(
                rf"(?m)^(#EXT-X-STREAM-INF:(?!.*CODECS=).*)(?=\nmedia_{number}\.)", rf'\1,CODECS="{name}"', text
            )
        file.write_text(text, "utf-8")


def codec_name(init_segment: bytes) -> str:
    """Returns the name that annex E of ISO/IEC 14496-15 gives a track, such as `hvc1.1.6.L93.90`."""
    record = init_segment.partition(_BOX)[2][:13].ljust(13, b"\0")
    space, tier, profile = ("", "A", "B", "C")[record[1] >> 6], "LH"[record[1] >> 5 & 1], record[1] & 31
    compatible = int(f"{int.from_bytes(record[2:6]):032b}"[::-1], 2)
    constraints = "".join(f".{byte:02X}" for byte in record[6:12].rstrip(b"\0"))
    return f"hvc1.{space}{profile}.{compatible:X}.{tier}{record[12]}{constraints}"
