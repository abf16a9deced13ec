"""A MediaMTX that stands for well-behaved cameras and servers, with and without TLS."""

import base64
import hashlib
import json
import ssl

import trustme

from tests.support.ports import free_ports
from tests.support.programs import require
from tests.support.waiting import block_until

PASSWORD = "open-sesame-7"


class Origin:
    """Anyone may read a path, except that those under `locked/` need the user `admin` and PASSWORD."""

    def __init__(self, folder, transport, start):
        names = ("rtp", "rtcp", "rtsp", "rtsps", "rtmp", "rtmps", "srt")
        self.ports = dict(zip(names, free_ports(len(names)), strict=True))
        home = folder / f"origin-{self.ports['rtsp']}"
        home.mkdir()
        self._log, pem = home / "log", home / "certificate.pem"
        certificate = trustme.CA().issue_cert("camera.example")
        certificate.private_key_and_cert_chain_pem.write_to_path(pem)
        der = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
        self.fingerprint = hashlib.sha256(der).hexdigest()
        hashed = "sha256:" + base64.b64encode(hashlib.sha256(PASSWORD.encode()).digest()).decode()
        config = {
            **{f"{name}Address": f"127.0.0.1:{port}" for name, port in self.ports.items()},
            "hls": False,
            "webrtc": False,
            "rtspTransports": [transport],
            "writeQueueSize": 4096,
            "readTimeout": "60s",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}, {"action": "read", "path": "~^open/"}]},
                {"user": "admin", "pass": hashed, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        for server in ("rtsp", "rtmp") if transport == "tcp" else ():
            config |= {f"{server}Encryption": "optional", f"{server}ServerKey": pem, f"{server}ServerCert": pem}
        (home / "config.yml").write_text(json.dumps(config, default=str))
        start([require("mediamtx"), home / "config.yml"], self._log)
        self._wait_for("[SRT] listener opened")

    def url(self, scheme, path, login=""):
        tail = f"?streamid=read:{path}" if scheme == "srt" else f"/{path}"
        return f"{scheme}://{login}127.0.0.1:{self.ports[scheme]}{tail}"

    def wait_for_publisher(self, path):
        self._wait_for(f"is publishing to path '{path}'")

    def wait_for_reader(self, path):
        self._wait_for(f"is reading from path '{path}'")

    def _wait_for(self, words):
        block_until(lambda: words in self._log.read_text())
