"""Starts sources, and ends them all together."""

import asyncio
import contextlib
import itertools
import socketserver
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.ports import free_ports
from tests.support.programs import require, spawn
from tests.support.sources.camera import FAULTS, Behaviour, CameraConnection, Pictures
from tests.support.sources.files import AAC, G711, G726, H264, SILENT, Files, ffmpeg
from tests.support.sources.origin import Origin
from tests.support.sources.web import WebRequest
from tests.support.waiting import block_until

PLAIN = f"{H264} {AAC}"
# The picture of what a stream must choose, where a source holds something else too.
CHOSEN_SIZE = 192, 108
_CHOSEN = f"{PLAIN} -s {CHOSEN_SIZE[0]}x{CHOSEN_SIZE[1]}"
# MPEG-TS counts 90,000 to the second in 33 bits.
MPEGTS_WRAP_SECONDS = 2**33 / 90_000


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64


class Sources(contextlib.ExitStack):
    """Each method starts a source, blocks until it can be read, and gives its URL. Any thread may call them."""

    def __init__(self, folder, files=None):
        super().__init__()
        require("ffmpeg")
        self.folder = Path(tempfile.mkdtemp(prefix="sources-", dir=folder))
        self.files = files or Files(self.folder)
        self.cameras = {}  # the `Behaviour` behind each URL that `camera` gave
        self._numbers, self._origins, self._lock, self._ended = itertools.count(), {}, threading.RLock(), False
        self._web = self._listen(WebRequest, folder=self.folder, files=self.files, asked=set())

    def __exit__(self, *problem):
        with self._lock:
            self._ended = True
        return super().__exit__(*problem)

    async def side_by_side(self, makers):
        """Calls each value of the dict with this object, all at once, and gives the results under the same keys."""
        loop = asyncio.get_running_loop()
        with ThreadPoolExecutor(8) as pool:
            started = [loop.run_in_executor(pool, make, self) for make in makers.values()]
            return dict(zip(makers, await asyncio.gather(*started), strict=True))

    def camera(self, fault="none", *, after=10, seconds=3600, always=False):
        """An H.264 camera with one of `camera.FAULTS`, which begins `after` seconds into its first connection."""
        assert fault in FAULTS
        pictures = Pictures(self.files.get(f"{H264} {SILENT}", "h264").read_bytes())
        if fault == "mpegts":
            self.files.get(PLAIN)
        behaviour = Behaviour(fault, after, seconds, always)
        url = f"rtsp://127.0.0.1:{self._listen(CameraConnection, behaviour=behaviour, pictures=pictures)}/{fault}"
        self.cameras[url] = behaviour
        return url

    def rtsp(self, codecs=PLAIN, transport="tcp", *, scheme="rtsp", password=None):
        """A camera that takes only this transport. `scheme` may also be rtsps, rtmp, rtmps or srt.

        With `password` it asks for `origin.PASSWORD`, and the URL holds the one given.
        """
        origin, path = self.origin(transport), f"{'open' if password is None else 'locked'}/{next(self._numbers)}"
        self.send(codecs, f"-strict experimental -f rtsp -rtsp_transport {transport} {origin.url('rtsp', path)}")
        origin.wait_for_publisher(path)
        return origin.url(scheme, path, "" if password is None else f"admin:{password}@")

    def origin(self, transport="tcp"):
        """The server behind `rtsp`. Its `fingerprint` is that of a certificate which no machine trusts."""
        with self._lock:
            if transport not in self._origins:
                self._origins[transport] = Origin(self.folder, transport, self.start)
            return self._origins[transport]

    def udp(self, codecs=PLAIN, scheme="udp", *, clock=0):
        """MPEG-TS over `udp` or `rtp`, whose time stamps begin at `clock` seconds."""
        url = f"{scheme}://127.0.0.1:{self._port()}"
        self.send(codecs, f"-output_ts_offset {clock}", _mpegts(url) if scheme == "udp" else f"-f rtp_mpegts {url}")
        return url

    def restarted(self, clock_before, clock_after, *, after=30):
        """An encoder that restarts `after` seconds from now, with its clock at another number of seconds."""
        url = f"udp://127.0.0.1:{self._port()}"
        earlier = self.send(PLAIN, f"-t {after} -output_ts_offset {clock_before}", _mpegts(url))

        def restart():
            with contextlib.suppress(ConnectionAbortedError):
                earlier.wait()
                self.send(PLAIN, f"-output_ts_offset {clock_after}", _mpegts(url))

        threading.Thread(target=restart, daemon=True).start()
        return url

    def two_senders(self):
        """A multicast group on loopback, as GROUP:PORT. 127.0.0.1 sends it CHOSEN_SIZE, and 127.0.0.2 the usual."""
        group = f"232.255.77.1:{self._port()}"
        for codecs, sender in ((PLAIN, "127.0.0.2"), (_CHOSEN, "127.0.0.1")):
            self.send(codecs, f"{_mpegts(f'udp://{group}')}&ttl=0&localaddr={sender}")
        return group

    def two_programmes(self):
        """MPEG-TS over UDP. Programme 101 is the usual picture, and programme 102 has CHOSEN_SIZE."""
        url = f"udp://127.0.0.1:{self._port()}"
        programmes = "-program program_num=101:st=0:st=1 -program program_num=102:st=2:st=3"
        inputs = [*self._looped(PLAIN), *self._looped(_CHOSEN)]
        self.start(ffmpeg(*inputs, "-map 0 -map 1 -c copy", programmes, _mpegts(url)))
        return url

    def hls(self, codecs=PLAIN, kind="plain"):
        """A live playlist of four segments or more. `web` lists the kinds, which may be joined: `go/vlc/plain`."""
        playlist = self.folder / f"hls{next(self._numbers)}-.m3u8"
        self.send(codecs, "-f hls -hls_time 1 -hls_list_size 10 -hls_flags delete_segments", playlist, head_start=5)
        block_until(lambda: playlist.exists() and playlist.read_text().count("#EXTINF") >= 4)
        return self.http(f"{kind}/{playlist.name}")

    def dash(self, codecs=PLAIN, kind="plain"):
        name = f"dash{next(self._numbers)}"
        manifest = self.folder / f"{name}.mpd"
        segments = (
            f"-init_seg_name {name}-$RepresentationID$.m4s -media_seg_name {name}-$RepresentationID$-$Number$.m4s"
        )
        self.send(codecs, "-tag:v avc1 -tag:a mp4a -f dash -seg_duration 1 -window_size 10", segments, manifest)
        block_until(lambda: manifest.exists() and (self.folder / f"{name}-0-3.m4s").exists())
        return self.http(f"{kind}/{manifest.name}")

    def http(self, path):
        """An address of the web origin, such as `live/1.ts`, `go/live/1.ts` or `mjpeg`."""
        if "live/" in path:
            self.files.get(PLAIN)
        return f"http://127.0.0.1:{self._web}/{path}"

    def push_srt(self, url, codecs=PLAIN):
        """Starts an encoder that pushes MPEG-TS to this URL, and connects again whenever it is refused."""
        self.start([require("srt-live-transmit"), "-q", self.udp(codecs), url])

    def send(self, codecs, *output, head_start=0):
        """Starts an ffmpeg that plays these codecs for ever, at their own pace, to an output of the caller's."""
        # No file format holds G.726 in the bit order of RTP, so the sender encodes it.
        stored, sound = (codecs.replace(G726, G711), G726) if G726 in codecs else (codecs, "")
        return self.start(ffmpeg(*self._looped(stored, head_start), "-map 0 -c copy", sound, *output))

    def start(self, command, log=None, **options):
        """Starts a program that ends with the sources."""
        with self._lock, (log or self.folder / "senders.log").open("ab") as output:
            if self._ended:
                raise ConnectionAbortedError("the sources have ended")
            process = spawn(command, **{"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output, **options})
            self.callback(process.wait)
            self.callback(process.kill)
        return process

    def _looped(self, codecs, head_start=0):
        burst = f"-readrate_initial_burst {head_start}" if head_start else ""
        return [f"-re {burst} -stream_loop -1 -i", self.files.get(codecs)]

    def _transport_stream(self):
        command = ffmpeg(*self._looped(PLAIN), "-c copy -flush_packets 1 -f mpegts -")
        with self.start(command, stdout=subprocess.PIPE) as feed:
            yield from iter(lambda: feed.stdout.read(7 * 188), b"")

    def _port(self):
        """An even port, with the next one free for RTCP."""
        with self._lock:
            return free_ports(2)[0]

    def _listen(self, handler, **attributes):
        server = _Server(("127.0.0.1", self._port()), handler)
        vars(server).update(attributes, transport_stream=self._transport_stream)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return server.server_address[1]


def _mpegts(url):
    return f"-f mpegts {url}?pkt_size=1316"
