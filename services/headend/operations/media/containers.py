"""Gives an exported clip the container that its name promises. Nothing is encoded again."""

from pathlib import Path, PurePosixPath

from headend.operations.blobstores.blobs import content_type_of
from headend.operations.errors import Code, OperationError
from headend.operations.media.ffmpeg import Workspace, reading

_MUXERS = {".mp4": "", ".m4v": "", ".mov": "mov", ".mkv": "matroska"}
# Those that `content_type_of` does not take for media.
_OTHER_FORMATS = ".mxf .gxf .lxf .m2ts .mts .m2t .flv .f4v .wmv .asf .ogg .ogv .dv .vob .m3u8 .mpd .h264 .h265 .hevc"


def muxer_for(name: str) -> str:
    """Returns the muxer that a name asks for, or nothing for MP4. Raises OperationError for any other media format."""
    if (extension := PurePosixPath(name).suffix.lower()) in _MUXERS:
        return _MUXERS[extension]
    if extension in _OTHER_FORMATS.split() or content_type_of(name).startswith(("video/", "audio/", "image/")):
        message = f"data.destinationUri: an export cannot be written as {extension}: use .mp4, .mov or .mkv"
        raise OperationError(Code.UNSUPPORTED, message)
    return ""


async def rewrap(workspace: Workspace, clip: Path, muxer: str) -> Path:
    """Copies the tracks of an MP4 in the workspace into another container."""
    copying = ("-map", "0", "-c", "copy", "-f", muxer, "rewrapped")
    await workspace.ffmpeg(*reading(clip.name), *copying, failure=f"the clip's codecs do not fit in {muxer}: use .mp4")
    return workspace.folder / "rewrapped"
