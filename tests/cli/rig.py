"""Runs commands in this process, against a real server."""

import asyncio
import json

from typer.testing import CliRunner

from headend.cli.main import app
from headend.v1.inventory_pb2 import ReportStatusRequest


class Operator:
    def __init__(self, server, folder, token=None):
        self.server = server
        self.token = token
        self.token_file = folder / "token"

    async def run(self, *arguments, file=None, code=0, env=None):
        flags = {"HEADEND_SERVER": self.server.address, "HEADEND_TOKEN": self.token, **(env or {})}
        text = json.dumps(file) if isinstance(file, dict) else file
        done = await asyncio.to_thread(CliRunner().invoke, app, arguments, text, flags, catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done

    async def lines(self, *arguments, **options):
        return [" ".join(line.split()) for line in (await self.run(*arguments, **options)).stdout.splitlines()]

    async def json(self, *arguments, **options):
        return json.loads((await self.run(*arguments, "--json", **options)).stdout)

    async def declare(self, namespace, streamers, streams):
        """The streamers come online before the streams are declared, so that the first does not take them all."""
        await self.run("apply", "-", file={"streamers": within(namespace, streamers)})
        for streamer in streamers:
            await self.report(streamer["name"], hardware={"archive_disks": 1})
        return await self.run("apply", "-", file={"streams": within(namespace, streams)})

    async def report(self, streamer, **status):
        metadata = [("authorization", f"Bearer {self.token}")] if self.token else None
        await self.server.inventory.ReportStatus(ReportStatusRequest(streamer=streamer, **status), metadata=metadata)
        await self.run("apply", "-", "--dry-run", file={"streams": []})  # returns once placement has caught up

    async def layout(self):
        return {tuple(row.values()) for row in (await self.json("layout"))["assignments"]}


def within(namespace, entities):
    return [{"namespace": namespace, **entity} for entity in entities]
