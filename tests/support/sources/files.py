"""The short files that sources play in a loop. A choice of codecs is a string of ffmpeg's output options."""

import collections
import subprocess
import threading

from tests.support.programs import require

WIDTH, HEIGHT, FPS = 160, 120, 10
TONE, SECOND_TONE = 440, 880
# A whole number of AAC, MP2 and AC-3 frames, so that the sound keeps step with the picture from loop to loop.
SECONDS = 24

H264 = f"-c:v libx264 -preset ultrafast -g {FPS} -pix_fmt yuv420p -x264-params repeat-headers=1"
H265 = f"-c:v libx265 -preset ultrafast -g {FPS} -pix_fmt yuv420p"
H265 += " -x265-params log-level=none:repeat-headers=1:bframes=0:open-gop=0:pools=none"
VP8 = f"-c:v libvpx -deadline realtime -cpu-used 8 -g {FPS} -pix_fmt yuv420p"
VP9 = f"-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -g {FPS} -pix_fmt yuv420p"
AV1 = f"-c:v libaom-av1 -usage realtime -cpu-used 8 -g {FPS} -pix_fmt yuv420p -t 8"
MJPEG = "-c:v mjpeg -huffman default -force_duplicated_matrix 1 -pix_fmt yuvj420p"
MPEG2 = f"-c:v mpeg2video -g {FPS} -bf 2"
# A white bar that moves between the two fields of each frame, so that a picture left interlaced shows a comb.
_BAR = f"geq=lum='if(lt(mod(X+16*N,{WIDTH}),48),235,16)':cb=128:cr=128"
INTERLACED_MPEG2 = f"{MPEG2} -q:v 2 -flags +ilme+ildct -t 4 -vf fps={2 * FPS},format=yuv420p,{_BAR},interlace=lowpass=0"
# One picture of noise, held still: a keyframe of over 2 MB every 2 s, and next to nothing between.
_NOISE = "trim=end_frame=1,scale=1600:900,format=yuv420p,noise=alls=100,loop=-1:1"
HUGE_KEYFRAMES = f"{H264} -g {2 * FPS} -qp 1 -t 2 -vf {_NOISE}"

AAC = "-c:a aac -aac_coder fast"
G711 = "-c:a pcm_alaw -ar 8000"
G726 = "-c:a g726le -ar 8000 -b:a 32k"
MP2 = "-c:a mp2 -ac 2 -b:a 192k"
MP3 = "-c:a libmp3lame -ac 2 -compression_level 9"
AC3 = "-c:a ac3 -ac 2 -b:a 192k"
EAC3 = "-c:a eac3 -ac 2 -b:a 192k"
OPUS = "-c:a libopus -ac 2 -compression_level 0"
SILENT = "-an"
# English is TONE and German is SECOND_TONE.
TWO_LANGUAGES = "-map 0 -map 1 -map 2 -metadata:s:a:0 language=eng -metadata:s:a:1 language=deu"


def ffmpeg(*options):
    """A command line. Strings are split at spaces, and paths are kept whole."""
    words = [word for option in options for word in (option.split() if isinstance(option, str) else [option])]
    return [require("ffmpeg"), "-nostdin", "-v", "error", "-y", *words]


class Files:
    """Makes each file once, whichever threads ask for it."""

    def __init__(self, folder):
        self._folder, self._made = folder, {}
        self._locks, self._naming = collections.defaultdict(threading.Lock), threading.Lock()

    def get(self, codecs, suffix="nut"):
        with self._naming:
            path = self._made.setdefault((codecs, suffix), self._folder / f"file-{len(self._made)}.{suffix}")
            making = self._locks[path]
        with making:
            if not path.exists():
                signals = [f"testsrc=size={WIDTH}x{HEIGHT}:rate={FPS}"]
                signals += [f"sine={tone}:r=48000" for tone in (TONE, SECOND_TONE)]
                inputs = [f"-f lavfi -i {signal}" for signal in signals]
                subprocess.run(ffmpeg(*inputs, f"-t {SECONDS} -threads 1", codecs, path), check=True)
        return path
