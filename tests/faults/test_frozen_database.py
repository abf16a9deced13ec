"""PostgreSQL stops answering, and keeps its connections open."""

import aiohttp
import grpc
import pytest

from tests.faults.rig import UNBRAKED, create, health_says, outlast_the_offline_timeout, working_fleet
from tests.faults.test_outages import return_late
from tests.support.fleet import embedded
from tests.support.operations import submit

pytestmark = pytest.mark.long

_EVENT = {"specversion": "1.0", "id": "1", "source": "test", "type": "request.blob.delete", "data": {}}


async def test_calls_fail_as_unavailable_health_and_the_log_say_why_and_nothing_moves(tmp_path, freezable_postgres):
    flags = (*UNBRAKED, "--database", freezable_postgres.new_database())
    async with embedded(tmp_path, *flags) as plane, working_fleet(plane) as fleet:
        server = plane.inventory

        async def status(method, path, **options):
            async with aiohttp.request(method, f"http://{server.http}{path}", **options) as response:
                return response.status, "the database does not answer" in await response.text()

        with freezable_postgres.frozen():
            await fleet["a"].stop()
            for call in (create(server, "refused"), submit(server, "blob.delete")):
                with pytest.raises(grpc.aio.AioRpcError) as refused:
                    await call
                assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
            assert await status("POST", "/events", json=_EVENT) == (503, True)
            await health_says(server, "not_ready", "the database does not answer")
            assert await status("GET", "/healthz") == (503, True)
            assert await status("GET", "/livez") == (200, False)
            assert "it was silent for 5 s" in server.output()
            await outlast_the_offline_timeout()
        await return_late(plane, fleet, "afterwards")
        await health_says(server, "ok")
        assert "the database answers again" in server.output()

        with freezable_postgres.frozen():
            await health_says(server, "not_ready")
            assert await server.stop() == 0
        assert "Traceback" not in server.output()
