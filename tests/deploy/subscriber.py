"""A webhook's endpoint."""

import contextlib
from collections import Counter

from aiohttp import web
from aiohttp.test_utils import TestServer

SUCCESS = "response.blob.container.create.success"


class Subscriber:
    def __init__(self):
        self.url, self.open, self.events = "", True, []

    async def handle(self, request):
        if request.method == "POST":
            self.events.append(await request.json())
        return web.Response(status=200 if self.open else 503, headers={"WebHook-Allowed-Origin": "*"})

    def successes(self, source):
        """The distinct successes that each request had. A push may come twice, under one id."""
        ends = {e["id"]: e["data"] for e in self.events if e["type"] == SUCCESS}
        return Counter(data["requestId"] for data in ends.values() if data["requestSource"] == source)


@contextlib.asynccontextmanager
async def subscribing():
    subscriber, app = Subscriber(), web.Application()
    app.router.add_route("*", "/", subscriber.handle)
    async with TestServer(app) as server:
        subscriber.url = str(server.make_url("/"))
        yield subscriber
