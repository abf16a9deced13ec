"""A web origin. The first part of the path says how it behaves, and the last names a playlist or a segment.

/plain/  Files as they are.
/live/   Endless MPEG-TS, whatever the name.
/mjpeg   Endless JPEGs.
/young/  A playlist that has only two segments at the first request.
/go/     A redirect to the rest of the path.
/to/     A redirect to the rest of the path, from an address whose end says nothing of the content: /to/PATH/watch.
/vlc/, /referer/  The rest of the path, for a client that sends USER_AGENT or REFERER.
"""

import contextlib
import http.server
import time
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.sources.files import FPS, MJPEG, SILENT

USER_AGENT = "VLC/3.0.20 LibVLC/3.0.20"
REFERER = "https://tv.example/watch?channel=1"
_DEMANDS = {"vlc": ("User-Agent", USER_AGENT), "referer": ("Referer", REFERER)}


class WebRequest(http.server.SimpleHTTPRequestHandler):
    """One request to a server that has `folder`, `files`, `transport_stream` and the set `asked`."""

    def log_message(self, *_):
        pass

    def translate_path(self, path):
        return str(self.server.folder / Path(urlsplit(path).path).name)

    def do_GET(self):
        with contextlib.suppress(OSError):
            self._answer(*urlsplit(self.path).path.split("/")[1:])

    def _answer(self, kind, *rest):
        if kind in _DEMANDS:
            header, wanted = _DEMANDS[kind]
            if self.headers.get(header) != wanted:
                self.send_error(403)
            else:
                self._answer(*rest)
        elif kind in ("go", "to"):
            self._begin(302, "Location", "/" + "/".join(rest if kind == "go" else rest[:-1]))
        elif kind == "live":
            self._begin(200, "Content-Type", "video/mp2t")
            self.wfile.writelines(self.server.transport_stream())
        elif kind == "mjpeg":
            self._send_jpegs()
        elif kind == "young" and self.path.endswith(".m3u8") and self.path not in self.server.asked:
            self.server.asked.add(self.path)
            self._begin(200, "Content-Type", "application/vnd.apple.mpegurl")
            self.wfile.writelines(Path(self.translate_path(self.path)).read_bytes().splitlines(True)[:8])
        else:
            # A playlist can change twice in the second that this header counts in.
            del self.headers["If-Modified-Since"]
            super().do_GET()

    def _begin(self, status, header, value):
        self.send_response(status)
        self.send_header(header, value)
        self.end_headers()

    def _send_jpegs(self):
        picture = self.server.files.get(f"{MJPEG} {SILENT} -frames:v 1 -update 1", "jpg").read_bytes()
        part = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(picture), picture)
        self._begin(200, "Content-Type", "multipart/x-mixed-replace;boundary=f")
        due = time.monotonic()
        while True:
            self.wfile.write(part)
            due += 1 / FPS
            time.sleep(max(0, due - time.monotonic()))
