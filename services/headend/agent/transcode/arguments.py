"""The arguments with which ffmpeg re-encodes video."""

from collections.abc import Sequence

from headend.model.stream import Device, Transcode, VideoCodec

KEYFRAME_SECONDS = 2
RENDITION_BUFFER_SECONDS = 1  # of the bitrate. It bounds a segment's size, and so the bandwidth that a player is told

_SOFTWARE = ("-preset", "veryfast", "-tune", "zerolatency")
_NVENC = ("-preset", "p4", "-tune", "ll", "-forced-idr", "1")
_ENCODERS = {
    (Device.CPU, VideoCodec.H264): ("libx264", *_SOFTWARE),
    (Device.CPU, VideoCodec.H265): ("libx265", *_SOFTWARE, "-forced-idr", "1", "-x265-params", "log-level=error"),
    (Device.GPU, VideoCodec.H264): ("h264_nvenc", *_NVENC),
    (Device.GPU, VideoCodec.H265): ("hevc_nvenc", *_NVENC),
}
_NO_SCENE_CUTS = {  # NVENC makes none without look-ahead
    (Device.CPU, VideoCodec.H264): ("-sc_threshold", "0"),
    (Device.CPU, VideoCodec.H265): ("-x265-params", "log-level=error:scenecut=0:open-gop=0"),
}


def video_arguments(transcode: Transcode, first_filters: Sequence[str] = ()) -> list[str]:
    """Return the output options that encode video. Only the frames that are marked as interlaced are deinterlaced."""
    filters = [*_shared_filters(transcode, first_filters), _scale(transcode.width, transcode.height)]
    arguments = ["-vf", ",".join(filters), *_encoder(transcode)]
    if kbps := transcode.video_kbps:
        arguments += ["-b:v", f"{kbps}k", "-maxrate", f"{kbps}k", "-bufsize", f"{2 * kbps}k"]
    return arguments


def rendition_arguments(transcode: Transcode, track: str, first_filters: Sequence[str] = ()) -> list[str]:
    """Return the options that make one output track of each rendition from the input's video `track`.

    All get the same frames at the same times, and no encoder may add a keyframe of its own, so their keyframes align.
    """
    count = len(transcode.renditions)
    copies = "".join(f"[copy{index}]" for index in range(count))
    graph = [f"[{track}]{','.join(_shared_filters(transcode, first_filters))},split={count}{copies}"]
    arguments = [*_encoder(transcode), "-g", "100000", "-flags", "+global_header"]
    if transcode.video_codec is VideoCodec.H265:
        arguments += ["-tag:v", "hvc1"]
    arguments += _NO_SCENE_CUTS.get((transcode.device, transcode.video_codec), ())
    for index, rendition in enumerate(transcode.renditions):
        graph.append(f"[copy{index}]{_scale(None, rendition.height)}[video{index}]")
        rate, buffer = f"{rendition.video_kbps}k", f"{RENDITION_BUFFER_SECONDS * rendition.video_kbps}k"
        arguments += ["-map", f"[video{index}]", f"-b:v:{index}", rate]
        arguments += [f"-maxrate:v:{index}", rate, f"-bufsize:v:{index}", buffer]
    return ["-filter_complex", ";".join(graph), *arguments]


def _shared_filters(transcode: Transcode, first_filters: Sequence[str]) -> list[str]:
    return [*first_filters, "yadif=deint=interlaced", *([f"fps={transcode.fps}"] if transcode.fps else [])]


def _scale(width: int | None, height: int | None) -> str:
    # 4:2:0 needs even sides.
    sides = ":".join(str(side + side % 2 if side else -2) for side in (width, height))
    return f"scale={sides if width or height else 'ceil(iw/2)*2:ceil(ih/2)*2'}"


def _encoder(transcode: Transcode) -> list[str]:
    arguments = ["-pix_fmt", "yuv420p", "-fps_mode", "vfr"]
    arguments += ["-c:v", *_ENCODERS[transcode.device, transcode.video_codec], "-bf", "0"]
    return [*arguments, "-force_key_frames", f"expr:isnan(prev_forced_t)+gte(t,prev_forced_t+{KEYFRAME_SECONDS})"]
