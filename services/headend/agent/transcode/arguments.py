"""The arguments with which ffmpeg re-encodes a stream."""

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


def ffmpeg_arguments(transcode: Transcode, source: str, target: str) -> list[str]:
    # 4:2:0 needs even sides.
    width, height = (side + side % 2 if side else -2 for side in (transcode.width, transcode.height))
    size = f"{width}:{height}" if transcode.width or transcode.height else "ceil(iw/2)*2:ceil(ih/2)*2"
    filters = f"fps={transcode.fps},scale={size}" if transcode.fps else f"scale={size}"
    arguments = ["-nostdin", "-loglevel", "error", "-rtsp_transport", "tcp", "-timeout", "15000000"]
    arguments += ["-analyzeduration", "1000000", "-i", source]  # enough to learn the frame rate, and no more
    arguments += ["-map", "0:v:0", "-map", "0:a:0?", "-vf", filters, "-pix_fmt", "yuv420p", "-fps_mode", "vfr"]
    arguments += ["-c:v", *_ENCODERS[transcode.device, transcode.video_codec], "-bf", "0"]
    arguments += ["-force_key_frames", f"expr:isnan(prev_forced_t)+gte(t,prev_forced_t+{KEYFRAME_SECONDS})"]
    if kbps := transcode.video_kbps:
        arguments += ["-b:v", f"{kbps}k", "-maxrate", f"{kbps}k", "-bufsize", f"{2 * kbps}k"]
    arguments += ["-c:a", "aac", *(("-b:a", f"{transcode.audio_kbps}k") if transcode.audio_kbps else ())]
    return [*arguments, "-f", "rtsp", "-rtsp_transport", "tcp", target]
