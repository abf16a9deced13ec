"""The arguments with which ffmpeg re-encodes video."""

from collections.abc import Sequence

from headend.model.stream import Device, Transcode, VideoCodec

KEYFRAME_SECONDS = 2

_SOFTWARE = ("-preset", "veryfast", "-tune", "zerolatency")
_NVENC = ("-preset", "p4", "-tune", "ll", "-forced-idr", "1")
_ENCODERS = {
    (Device.CPU, VideoCodec.H264): ("libx264", *_SOFTWARE),
    (Device.CPU, VideoCodec.H265): ("libx265", *_SOFTWARE, "-forced-idr", "1", "-x265-params", "log-level=error"),
    (Device.GPU, VideoCodec.H264): ("h264_nvenc", *_NVENC),
    (Device.GPU, VideoCodec.H265): ("hevc_nvenc", *_NVENC),
}


def video_arguments(transcode: Transcode, first_filters: Sequence[str] = ()) -> list[str]:
    """Return the output options that encode video. Only the frames that are marked as interlaced are deinterlaced."""
    # 4:2:0 needs even sides.
    width, height = (side + side % 2 if side else -2 for side in (transcode.width, transcode.height))
    size = f"{width}:{height}" if transcode.width or transcode.height else "ceil(iw/2)*2:ceil(ih/2)*2"
    rate = [f"fps={transcode.fps}"] if transcode.fps else []
    filters = [*first_filters, "yadif=deint=interlaced", *rate, f"scale={size}"]
    arguments = ["-vf", ",".join(filters), "-pix_fmt", "yuv420p", "-fps_mode", "vfr"]
    arguments += ["-c:v", *_ENCODERS[transcode.device, transcode.video_codec], "-bf", "0"]
    arguments += ["-force_key_frames", f"expr:isnan(prev_forced_t)+gte(t,prev_forced_t+{KEYFRAME_SECONDS})"]
    if kbps := transcode.video_kbps:
        arguments += ["-b:v", f"{kbps}k", "-maxrate", f"{kbps}k", "-bufsize", f"{2 * kbps}k"]
    return arguments
