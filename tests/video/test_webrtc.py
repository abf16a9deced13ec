"""WebRTC from a streamer, in Chromium."""

import pytest

from tests.console.conftest import browser  # noqa: F401
from tests.support.certificates import Authority
from tests.support.processes import running_up
from tests.support.video import Agent, Camera, declare

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="module")]

# Gives the status of the offer and, if it is accepted, the answer once ten frames have been decoded.
_OFFER = """async ([url, direction]) => {
  const peer = new RTCPeerConnection();
  peer.addTransceiver("video", { direction });
  await peer.setLocalDescription();
  const headers = { "Content-Type": "application/sdp" };
  const response = await fetch(url, { method: "POST", headers, body: peer.localDescription.sdp });
  if (!response.ok) return [response.status, ""];
  const sdp = await response.text();
  await peer.setRemoteDescription({ type: "answer", sdp });
  for (const end = Date.now() + 30000; Date.now() < end; await new Promise((go) => setTimeout(go, 100))) {
    if ([...(await peer.getStats()).values()].some((each) => each.framesDecoded >= 10)) return [response.status, sdp];
  }
  throw new Error(`no frames: ${peer.connectionState} ${sdp}`);
}"""


async def test_whep_plays_over_tls_for_the_token_and_nobody_publishes_without_the_key(tmp_path, browser):  # noqa: F811
    files = Authority(tmp_path)
    files.renew()
    async with (
        running_up(tmp_path) as server,
        Camera(tmp_path) as camera,
        Agent(tmp_path, "a", server, *files.flags) as a,
        await browser.new_context(ignore_https_errors=True) as context,
    ):
        streams = [
            {"name": "cam", "sources": [camera.rtsp], "play_token": "let-me-in"},
            {"name": "pushed", "sources": ["publish://"]},
        ]
        await declare(server, [{"name": "a"}], streams)
        await a.live("cam")
        endpoints, page = (await a.reported()).endpoints, await context.new_page()
        base = endpoints.whep_url
        assert base == f"https://127.0.0.1:{a.ports[7]}"
        await page.goto(f"{endpoints.archive_url}/another-origin")
        status, answer = await page.evaluate(_OFFER, [f"{base}/cam/whep?token=let-me-in", "recvonly"])
        offered = {tuple(line.split()[4:6]) for line in answer.splitlines() if line.startswith("a=candidate")}
        assert (status, offered) == (201, {("127.0.0.1", str(a.ports[7]))})
        for path, direction in (
            ("cam/whep", "recvonly"),
            ("cam/whep?token=x", "recvonly"),
            ("pushed/whip", "sendonly"),
        ):
            assert await page.evaluate(_OFFER, [f"{base}/{path}", direction]) == [401, ""]
