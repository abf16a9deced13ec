"""ffmpeg's command line for a conversion."""

from collections.abc import Sequence
from dataclasses import dataclass

from headend.agent.reconcile.conversions import Conversion
from headend.agent.remux.timestamps import frame_filter, packet_filters
from headend.agent.transcode.arguments import rendition_arguments, video_arguments

LOGGING = ("-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info")  # `ffmpeg_log` reads the list of tracks
# Other layouts need a description in the stream, which neither MediaMTX nor browsers read.
_CHANNEL_LAYOUTS = "aformat=channel_layouts=mono|stereo|5.1"
_INTERLEAVE_MICROS = "1000000"  # sound that stops must not hold the video back


@dataclass(frozen=True, slots=True)
class Selection:
    """Which of an input's tracks are taken, and for how long ffmpeg looks at the input to learn their formats."""

    program: int | None = None
    empty_tracks: frozenset[int] = frozenset()  # sound that is announced and not sent
    probe_seconds: int = 3
    sound_only: bool = False


def ffmpeg_arguments(
    conversion: Conversion, source: Sequence[str], selection: Selection, target: str, pipes: Sequence[int] = ()
) -> list[str]:
    """Return the arguments that read `source`, which is an input's options, and publish to the RTSP URL `target`.

    With `pipes`, each rendition is also written to one of them.
    """
    transcode, tracks = conversion.transcode, f"0:p:{selection.program}" if selection.program else "0"
    arguments = [*LOGGING, "-analyzeduration", f"{selection.probe_seconds}000000", "-probesize", "50000000"]
    arguments += source
    if transcode and pipes:
        arguments += rendition_arguments(transcode, f"{tracks}:v:0", [frame_filter("setpts")])
    elif not selection.sound_only:
        arguments += ["-map", f"{tracks}:v:0"]
        arguments += video_arguments(transcode, [frame_filter("setpts")]) if transcode else _copied_video()
    if selection.sound_only or not conversion.without_sound:
        # If no map is required and none matches, ffmpeg chooses tracks by itself.
        arguments += ["-map", f"{tracks}:a" if selection.sound_only else f"{tracks}:a?"]
        for index in sorted(selection.empty_tracks):
            arguments += ["-map", f"-0:{index}"]
        if conversion.copies_sound:
            arguments += ["-c:a", "copy", "-bsf:a", packet_filters()]
        else:
            arguments += ["-af", f"{frame_filter('asetpts')},aresample=async=1,{_CHANNEL_LAYOUTS}", "-c:a", "aac"]
        if transcode and transcode.audio_kbps:
            arguments += ["-b:a", f"{transcode.audio_kbps}k"]
    arguments += ["-max_interleave_delta", _INTERLEAVE_MICROS]
    if pipes:
        return [*arguments, "-f", "tee", _rendition_outputs(target, pipes)]
    return [*arguments, "-f", "rtsp", "-rtsp_transport", "tcp", "-pkt_size", "1400", target]


def _rendition_outputs(target: str, pipes: Sequence[int]) -> str:
    """Return the outputs of the `tee` muxer. The renditions are its first tracks, and the sound follows them."""
    waiting = f"max_interleave_delta={_INTERLEAVE_MICROS}"
    fragmented = f"f=mp4:movflags=+frag_keyframe+empty_moov+default_base_moof+skip_trailer:flush_packets=1:{waiting}"
    outputs = [f"[select=0,a:f=rtsp:rtsp_transport=tcp:pkt_size=1400:{waiting}]{target}"]
    outputs += [f"[select={index},{len(pipes)}:{fragmented}]pipe:{pipe}" for index, pipe in enumerate(pipes)]
    return "|".join(outputs)


def _copied_video() -> list[str]:
    return ["-c:v", "copy", "-bsf:v", packet_filters(), "-strict", "experimental"]  # which VP9 and AV1 in RTP are
