"""What a viewer decodes across a turn in H.265 whose keyframes do not reset a decoder, through a real MediaMTX."""

import base64
import socket
import subprocess
from urllib.parse import urlsplit

import av

from headend.agent.switch.frames import FrameAssembler
from headend.agent.switch.rtsp import Parser, encoded
from headend.agent.switch.splice import Splicer
from headend.agent.switch.tracks import Track, description_of
from tests.agent.switch.test_splice import packet
from tests.support.programs import require
from tests.support.sources import Sources
from tests.support.standby import Viewer, checksums
from tests.support.waiting import block_until


def encode(file):
    """Returns the track, and for each picture its number, whether it is a keyframe, and its units."""
    settings = "log-level=none:info=0:repeat-headers=1:bframes=2:b-adapt=0:open-gop=1:keyint=9:scenecut=0:pools=none"
    options = "-v error -f lavfi -i testsrc=size=64x64:rate=10:d=6 -pix_fmt yuv420p -c:v libx265 -crf 40 -x265-params"
    subprocess.run([require("ffmpeg"), *options.split(), settings, file], check=True)
    with av.open(str(file)) as container:
        pictures = [
            (round(each.pts * each.time_base * 10), each.is_keyframe, bytes(each).split(b"\0\0\1")[1:])
            for each in container.demux()
            if each.size
        ]
    sets = zip(("vps", "sps", "pps"), pictures[0][2], strict=False)
    fmtp = ";".join(f"sprop-{name}={base64.b64encode(unit.rstrip(bytes(1))).decode()}" for name, unit in sets)
    return Track("video", 96, "H265/90000", fmtp), pictures


def publish(connection, url, track):
    common = {"CSeq": 1}
    for method, place, headers, body in (
        ("ANNOUNCE", url, {"Content-Type": "application/sdp"}, description_of([track])),
        ("SETUP", f"{url}/trackID=0", {"Transport": "RTP/AVP/TCP;unicast;interleaved=0-1;mode=record"}, ""),
        ("RECORD", url, {}, ""),
    ):
        connection.sendall(encoded(f"{method} {place} RTSP/1.0", common | headers, body))
        (answer,) = Parser().read(connection.recv(4096))
        assert answer.words[1] == "200"
        if session := answer.headers.get("session"):
            common["Session"] = session.partition(";")[0]


def test_pictures_stay_in_order_when_the_new_peer_counts_them_from_further_back(tmp_path):
    track, pictures = encode(tmp_path / "open.nut")
    second_keyframe = [index for index, (_, key, _) in enumerate(pictures) if key][1]
    splicer, sent = Splicer([track], {0: 0}), b""
    for began, part in ((0, pictures[:26]), (3, pictures[second_keyframe:])):
        assembler = FrameAssembler(0, track)
        for n, (shown, _, units) in enumerate(part):
            (frame,) = assembler.add(packet(0, n, 9000 * shown, units[-1]), began + n / 10)
            sent += splicer.turn([track], [assembler.clock], {0: 0}, frame) if n == 0 else b""
            sent += splicer.rewrite(frame)
    with Sources(tmp_path) as sources:
        origin = sources.origin()
        url = origin.url("rtsp", "open/turn")
        with socket.create_connection(("127.0.0.1", urlsplit(url).port), 30) as connection:
            publish(connection, url, track)
            with Viewer(url) as viewer:
                origin.wait_for_reader("open/turn")
                connection.sendall(sent)
                block_until(lambda: viewer.ended or len(viewer.frames) >= 60)
                assert (viewer.ended, viewer.damaged) == ("", 0)
                assert min(viewer.steps()) > 0
                assert {frame.checksum for frame in viewer.frames} <= checksums(tmp_path / "open.nut")
