"""An RTSP camera over TCP, written out by hand so that it can misbehave."""

import base64
import contextlib
import itertools
import socketserver
import struct
import threading
import time
from dataclasses import dataclass

from tests.support.sources.files import FPS

FAULTS = {
    "none": "nothing goes wrong",
    "reports-only": "the video stops, and RTCP goes on",
    "audio-only": "the video stops, and G.711 sound goes on",
    "leap": "the clock jumps once, by `seconds`",
    "stray": "every 2 s, one frame's time stamp is off by `seconds`",
    "wrap": "the time stamp and the sequence number pass their highest values",
    "mpegts": "the one track is MPEG-TS, with H.264 and AAC inside",
}

_CLOCK = 90_000
_NTP_EPOCH = 2_208_988_800
_VIDEO, _VIDEO_REPORTS, _SOUND = 0, 1, 2
_PAYLOAD = 1400


@dataclass
class Behaviour:
    """What one camera does. A fault begins `after` seconds into the first connection, or into each if `always`."""

    fault: str
    after: float
    seconds: float
    always: bool
    plays: int = 0
    fault_time: float | None = None  # when the fault first began, by time.time()


class Pictures:
    """An H.264 stream, cut into frames that are lists of NAL units."""

    def __init__(self, annex_b):
        units = [unit.rstrip(b"\0") for unit in annex_b.split(b"\0\0\1")[1:]]
        ends = [i + 1 for i, unit in enumerate(units) if unit[0] & 31 in (1, 5)]
        self.frames = [units[start:end] for start, end in itertools.pairwise([0, *ends])]
        sets = (next(unit for unit in units if unit[0] & 31 == kind) for kind in (7, 8))
        self.parameter_sets = ",".join(base64.b64encode(unit).decode() for unit in sets)


def _payloads(unit):
    """The unit whole, or in the fragments of RFC 6184."""
    pieces = [unit[at : at + _PAYLOAD] for at in range(1, len(unit), _PAYLOAD)]
    if len(pieces) <= 1:
        return [unit]
    marks = [0x80, *[0] * (len(pieces) - 2), 0x40]
    return [bytes([unit[0] & 224 | 28, mark | unit[0] & 31]) + piece for mark, piece in zip(marks, pieces, strict=True)]


class CameraConnection(socketserver.StreamRequestHandler):
    """One client of a server that has `behaviour`, `pictures` and `transport_stream`."""

    def handle(self):
        self.behaviour, self.writing = self.server.behaviour, threading.Lock()
        first = -round(self.behaviour.after * FPS) if self.behaviour.fault == "wrap" else 0
        self.sequence = {_VIDEO: itertools.count(first), _SOUND: itertools.count()}
        with contextlib.suppress(OSError, struct.error):
            while start := self.rfile.read(1):
                if start == b"$":
                    self.rfile.read(struct.unpack(">BH", self.rfile.read(3))[1])
                    continue
                method, url, _ = (start + self.rfile.readline()).decode().split()
                lines = (line.partition(":") for line in iter(lambda: self.rfile.readline().strip().decode(), ""))
                self._answer(method, url, {name.lower(): value.strip() for name, _, value in lines})

    def _answer(self, method, url, headers):
        status, reply, body = "200 OK", {"CSeq": headers["cseq"], "Session": 1}, ""
        if method == "DESCRIBE":
            body = self._description()
            reply |= {"Content-Type": "application/sdp", "Content-Base": f"{url}/", "Content-Length": len(body)}
        elif method == "SETUP" and "TCP" in headers["transport"]:
            reply["Transport"] = headers["transport"]
        elif method == "SETUP":
            status = "461 Unsupported Transport"
        lines = [f"RTSP/1.0 {status}", *(f"{name}: {value}" for name, value in reply.items()), "", body]
        self._send("\r\n".join(lines).encode())
        if method == "PLAY":
            self.behaviour.plays += 1
            threading.Thread(target=self._play, args=(self.behaviour.plays == 1,), daemon=True).start()

    def _description(self):
        lines = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=c", "c=IN IP4 0.0.0.0", "t=0 0"]
        if self.behaviour.fault == "mpegts":
            lines += ["m=video 0 RTP/AVP 33", "a=rtpmap:33 MP2T/90000"]
        else:
            lines += ["m=video 0 RTP/AVP 96", "a=rtpmap:96 H264/90000"]
            lines += [f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={self.server.pictures.parameter_sets}"]
        lines += ["a=control:t0"]
        if self.behaviour.fault == "audio-only":
            lines += ["m=audio 0 RTP/AVP 0", "a=control:t1"]
        return "".join(f"{line}\r\n" for line in lines)

    def _send(self, data):
        with self.writing:
            self.request.sendall(data)

    def _interleave(self, channel, packet):
        self._send(struct.pack(">cBH", b"$", channel, len(packet)) + packet)

    def _rtp(self, channel, kind, stamp, payload, *, last=False):
        number = next(self.sequence[channel]) % 2**16
        header = struct.pack(">BBHII", 128, kind | last << 7, number, int(stamp) % 2**32, channel)
        self._interleave(channel, header + payload)

    def _play(self, first):
        began, has_fault = time.monotonic(), first or self.behaviour.always
        with contextlib.suppress(OSError):
            if self.behaviour.fault == "mpegts":
                for chunk in self.server.transport_stream():
                    self._rtp(_VIDEO, 33, (time.monotonic() - began) * _CLOCK, chunk)
                return
            for i, frame in enumerate(itertools.cycle(self.server.pictures.frames)):
                time.sleep(max(0, began + i / FPS - time.monotonic()))
                faulty = has_fault and i >= self.behaviour.after * FPS
                if faulty and self.behaviour.fault_time is None:
                    self.behaviour.fault_time = time.time()
                self._send_frame(i, frame, faulty)

    def _send_frame(self, i, frame, faulty):
        fault = self.behaviour.fault
        stamp = (-round(self.behaviour.after * _CLOCK) if fault == "wrap" else 10**9) + i * _CLOCK // FPS
        if faulty and (fault == "leap" or (fault == "stray" and i % (2 * FPS) == FPS // 2)):
            stamp += round(self.behaviour.seconds * _CLOCK)
        if fault == "audio-only":
            self._rtp(_SOUND, 0, i * 8000 // FPS, b"\xff" * (8000 // FPS))
        if fault == "reports-only" and i % FPS == 0:
            now = int(time.time()) + _NTP_EPOCH
            self._interleave(_VIDEO_REPORTS, struct.pack(">BBH6I", 128, 200, 6, _VIDEO, now, 0, stamp, i, i))
        if not (faulty and fault.endswith("-only")):
            payloads = [payload for unit in frame for payload in _payloads(unit)]
            for n, payload in enumerate(payloads, 1):
                self._rtp(_VIDEO, 96, stamp, payload, last=n == len(payloads))
