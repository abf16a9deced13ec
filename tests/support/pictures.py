"""Asks for snapshots, and judges them by the pixels that ffmpeg decodes."""

import json
import subprocess
from dataclasses import dataclass

import aiohttp

from tests.support.programs import require

RED, GREEN, BLUE = (200, 30, 30), (30, 200, 30), (30, 30, 200)


def painted(colour):
    """The options with which a source of `tests.support.sources` shows one colour."""
    return f"-vf drawbox=color=0x{bytes(colour).hex()}:t=fill"


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode(errors="replace")


async def fetch(url, method="GET", headers=None, body=None, **query):
    options = {"data": body} if isinstance(body, str) else {"json": body}
    async with (
        aiohttp.ClientSession() as session,
        session.request(method, url, params=query, headers=headers, **options) as answer,
    ):
        return Answer(answer.status, answer.headers, await answer.read())


async def snapshot(agent, stream, **query):
    return await fetch(f"http://127.0.0.1:{agent.ports[4]}/v1/view/snapshot.jpg", stream=stream, **query)


async def tried(server, source, headers=None, **fields):
    """The console's answer to a test of a source, as JSON if it is that."""
    answer = await fetch(f"http://{server.http}/console/api/test-source", "POST", headers, {"source": source, **fields})
    return json.loads(answer.body) if answer.status == 200 else answer


def decoded(jpeg):
    """A JPEG's width, height and the colour at its centre."""
    assert jpeg.startswith(b"\xff\xd8"), jpeg[:300]
    command = [require("ffmpeg"), "-v", "error", "-f", "jpeg_pipe", "-i", "-", "-c:v", "ppm", "-f", "image2pipe", "-"]
    _, size, _, pixels = subprocess.run(command, input=jpeg, capture_output=True, check=True).stdout.split(b"\n", 3)
    width, height = map(int, size.split())
    centre = 3 * (height // 2 * width + width // 2)
    return width, height, tuple(pixels[centre : centre + 3])


def is_near(colour, wanted):
    return all(abs(one - other) <= 12 for one, other in zip(colour, wanted, strict=True))


def assert_shows(jpeg, colour, size=(160, 120)):
    width, height, centre = decoded(jpeg)
    assert (width, height) == size
    assert is_near(centre, colour), centre
