"""A declared address follows its machine when that turns TLS on."""

import pytest

from headend.renderer.addresses import peer_address, public_address
from headend.v1.streamer_pb2 import Streamer


def machine(secure, **declared):
    s = "s" * secure
    urls = {"rtsp_url": f"rtsp{s}://a:8554", "hls_url": f"http{s}://a:8555", "archive_url": f"http{s}://a:8558"}
    return Streamer(name="a", status={"endpoints": urls}, **declared)


@pytest.mark.parametrize(
    ("declared", "secured"),
    [
        ("rtsp://10.0.0.5:8554", "rtsps://10.0.0.5:8554"),
        ("rtsp://10.0.0.5", "rtsps://10.0.0.5:554"),
        ("rtsp://[fd00::5]:9554", "rtsps://[fd00::5]:9554"),
        ("rtsps://10.0.0.5:322", "rtsps://10.0.0.5:322"),
    ],
)
def test_peers_use_tls_once_the_machine_reports_it(declared, secured):
    assert peer_address(machine(False, private_url=declared)).rtsp_url == declared
    assert peer_address(machine(True, private_url=declared)).rtsp_url == secured


def test_viewers_use_tls_on_the_machines_own_port_and_a_proxy_is_left_alone():
    assert public_address(machine(True, public_url="http://tv.example:8555")).hls == "https://tv.example:8555"
    assert public_address(machine(True, public_url="http://cdn.example/a")).hls == "http://cdn.example/a"
