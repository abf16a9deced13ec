"""SIGTERM. `stop` fails if the process is still there after 30 s."""

import asyncio
import signal

import psycopg

from headend.v1.inventory_pb2 import ApplyRequest, GetClusterRequest
from headend.v1.placement_pb2 import WatchAssignmentsRequest
from headend.v1.renderer_pb2 import WatchConfigRequest
from headend.v1.stream_pb2 import Stream
from tests.faults.rig import SOURCE, stream_names
from tests.support.processes import Server, running_up
from tests.support.waiting import eventually


async def test_a_call_in_flight_is_finished_and_open_watches_do_not_hold_the_process(tmp_path):
    async with running_up(tmp_path) as server:
        watches = [
            server.renderer.WatchConfig(WatchConfigRequest(streamer="a")),
            server.placement.WatchAssignments(WatchAssignmentsRequest()),
        ]
        for watch in watches:
            assert await watch.read()
        call = server.inventory.Apply()
        await call.write(ApplyRequest(streams=[Stream(name="before", sources=[SOURCE])]))
        await server.inventory.GetCluster(GetClusterRequest())  # on the same connection, so the apply has arrived

        async def draining():
            return not await server.serving()

        server.send(signal.SIGTERM)
        await eventually(draining)
        await asyncio.sleep(1)  # a slow caller
        await call.write(ApplyRequest(streams=[Stream(name="during", sources=[SOURCE])]))
        await call.done_writing()
        assert (await call).revision
        assert await server.stop() == 0

        await server.start().ready()
        assert await stream_names(server) == {"before", "during"}


async def test_a_query_that_hangs_does_not_hold_the_process(tmp_path, postgres_url):
    async with Server(tmp_path, "serve", "inventory", "--database", postgres_url) as server:
        await server.ready()
        with psycopg.connect(postgres_url) as holder:
            holder.execute("LOCK TABLE inventory_cluster")
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'inventory_cluster'::regclass"
            await eventually(lambda: holder.execute(waiting).fetchone()[0])
            assert await server.stop() == 0
