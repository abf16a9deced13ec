"""No service keeps the name of a streamer that has been deleted, or of a stream whose record is gone."""

import contextlib
import gc
from types import FunctionType, ModuleType

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.topics import CLUSTER_CHANGES
from headend.placement.planner.state.candidate_heap import CandidateHeap
from headend.placement.service import Placement
from headend.placement.uptime.history import History
from headend.renderer.service import Renderer
from headend.tasks.supervision import background
from tests.placement.records import NOW, checkpoint, stream, streamer
from tests.support.waiting import eventually


def holders_of(word, root):
    """Return a path to each text with the word in it that can be reached from the root, other than through the log.

    A candidate heap drops its dead entries lazily, and never has more than a few for each live one. The history of
    uptime keeps a deleted stream on purpose, for its stated time.
    """
    found, seen, todo = [], set(), [(root, "")]
    while todo:
        each, path = todo.pop()
        if isinstance(each, str) and word in each:
            found.append(f"{path}: {each}")
        elif id(each) not in seen and not isinstance(
            each, type | ModuleType | FunctionType | SqliteLog | CandidateHeap | History
        ):
            seen.add(id(each))
            if type(each).__module__.startswith(("asyncio", "_asyncio", "concurrent")):
                continue
            if hasattr(each, "__dict__") and not isinstance(each, dict):
                todo += ((value, f"{path}.{name}") for name, value in vars(each).items())
            else:
                keys = list(each) if isinstance(each, dict) else []  # the collector skips keys that are text
                todo += ((part, path) for part in [*keys, *gc.get_referents(each)])
    return found


async def test_the_leader_a_standby_and_the_renderer_forget_what_is_deleted(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        events = SqliteLog(tmp_path / "log.db")
        stack.push_async_callback(events.close)
        writer, revisions = await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), []
        leader, standby = (
            Placement(events, startup_delay_seconds=0, clock=lambda: NOW + 60 * len(revisions)) for _ in "ab"
        )
        renderer = Renderer(events)

        async def write(*records):
            revisions.append(len(revisions) + 1)
            await writer.append([*records, checkpoint(revisions[-1])])
            await eventually(lambda: renderer._progress.revision == revisions[-1])

        def machine(name, *connection, **more):
            return streamer(name, *connection, knows_standby=True, private_url=f"rtsp://{name}:8554", **more)

        await stack.enter_async_context(background(leader.run(), renderer.run()))
        names = ["doomed-a", "doomed-b", "doomed-c"]
        cams = [stream(f"doomed-cam{n}", standby=n % 2 == 0, dvr={}, cpu_percent=5) for n in range(6)]
        await write(*map(machine, names), machine("doomed-edge", kind="KIND_EDGE"), *cams, stream("kept"))
        await stack.enter_async_context(background(standby.run()))
        for name in names * 3:
            await write(machine(name, "OFFLINE"))
            await write(machine(name, archives=["doomed-cam0"]))
        live = dict.fromkeys(leader._view.planner.roles_on("doomed-a"), 900)
        await write(machine("doomed-a", live=live, load={"cpu_percent": 99}), machine("doomed-b", draining=True))
        assert leader._view.planner.state.flapping
        for service in (leader, standby, renderer):
            await eventually(lambda service=service: holders_of("doomed", service))

        await write(machine("other"), *(Record(cam.key, None) for cam in cams))
        await write(*(Record(f"streamer/{name}", None) for name in [*names, "doomed-edge"]))
        await write(stream("later"))
        await write(stream("last"))
        for service in (leader, standby, renderer):
            with contextlib.suppress(TimeoutError, AssertionError):
                await eventually(lambda service=service: not holders_of("doomed", service), 2)
            assert not (left := holders_of("doomed", service)), "\n".join(left)
