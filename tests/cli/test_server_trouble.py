"""The client commands against a scripted server, for the answers that a healthy one does not give on demand."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from headend.rpc.channel import MAX_MESSAGE_BYTES
from headend.v1 import inventory_pb2, inventory_pb2_grpc, placement_pb2, placement_pb2_grpc
from tests.support.ports import free_port

ONE_STREAM = "streams: [{name: cam}]"


class Inventory(inventory_pb2_grpc.InventoryServiceServicer):
    def __init__(self, *refusals):
        self.refusals = list(refusals)
        self.calls = []

    def Apply(self, parts, context):
        self.calls.append(list(parts))
        if self.refusals:
            context.abort(self.refusals.pop(0), "not now")
        created = sum(len(part.streams) for part in self.calls[-1])
        return inventory_pb2.ApplyResponse(revision=7, streams={"created": created})


class LaggingPlacement(placement_pb2_grpc.PlacementServiceServicer):
    def ListAssignments(self, request, context):
        context.abort(grpc.StatusCode.UNAVAILABLE, f"waiting for {request.min_revision}")


class NewerPlacement(placement_pb2_grpc.PlacementServiceServicer):
    """Sends three pages of each list, with a reason that this release does not know."""

    def ListAssignments(self, request, context):
        row = {"stream": f"cam{request.page_token}", "streamer": "a", "role": "ROLE_EDGE"}
        return placement_pb2.ListAssignmentsResponse(assignments=[row], next_page_token=self._after(request))

    def ListUnmetDemands(self, request, context):
        row = {"stream": f"cam{request.page_token}", "role": 1, "reasons": [{"reason": 99, "streamers": 2}]}
        return placement_pb2.ListUnmetDemandsResponse(unmet_demands=[row], next_page_token=self._after(request))

    def _after(self, request):
        return {"": "2", "2": "3", "3": ""}[request.page_token]


@pytest.fixture
def serve():
    servers = []

    def start(servicer):
        server = grpc.server(ThreadPoolExecutor(2))
        if isinstance(servicer, Inventory):
            inventory_pb2_grpc.add_InventoryServiceServicer_to_server(servicer, server)
        else:
            placement_pb2_grpc.add_PlacementServiceServicer_to_server(servicer, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        servers.append(server)
        return f"127.0.0.1:{port}"

    yield start
    for server in servers:
        server.stop(None).wait()


def test_an_unreachable_server_exits_1_and_says_what_to_do(headend):
    address = f"127.0.0.1:{free_port()}"
    done = headend("watch", env={"HEADEND_SERVER": address})
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot reach placement at {address}. Start it with `headend up`" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["layout", "--placement", "http://127.0.0.1:7400"], "must be HOST:PORT"),
        (["layout", "--timeout", "5"], "ambiguous without a unit"),
        (["watch", "a/b"], "not a streamer name"),
        (["apply", "-", "--prune"], "<stdin>: is empty"),
    ],
)
def test_bad_input_exits_2_before_any_call(headend, arguments, cause):
    done = headend(*arguments, "--server", f"127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert cause in done.stderr


def test_with_a_lone_inventory_apply_says_that_the_write_is_stored(headend, serve):
    done = headend("apply", "-", "--server", serve(Inventory()), text=ONE_STREAM)
    assert done.returncode == 0
    assert "streams: 1 created, 0 replaced, 0 unchanged, 0 deleted" in done.stdout
    assert "the write is stored as revision 7" in done.stderr
    assert "does not run placement" in done.stderr


def test_when_placement_lags_apply_says_that_the_write_is_stored(headend, serve):
    servers = "--server", serve(Inventory()), "--placement", serve(LaggingPlacement())
    done = headend("apply", "-", "--json", "--timeout", "2s", *servers, text=ONE_STREAM)
    assert done.returncode == 0
    assert json.loads(done.stdout)["planned"] is False
    assert "the write is stored" in done.stderr
    assert "within 2s (waiting for 7)" in done.stderr


def test_a_large_apply_is_split_and_retried_whole_under_one_request_id(headend, serve):
    inventory = Inventory(grpc.StatusCode.UNAVAILABLE)
    text = json.dumps({"streams": [{"name": f"cam-{index}", "title": "x" * 2000} for index in range(2500)]})
    done = headend("apply", "-", "--prune", "--json", "--server", serve(inventory), text=text)
    assert json.loads(done.stdout)["streams"]["created"] == 2500
    first, second = inventory.calls
    assert first == second
    assert first[0].request_id
    assert sum(part.ByteSize() for part in first) > MAX_MESSAGE_BYTES
    assert [part.prune for part in first] == [False] * (len(first) - 1) + [True]


def test_input_that_the_server_refuses_exits_2(headend, serve):
    done = headend("apply", "-", "--server", serve(Inventory(grpc.StatusCode.INVALID_ARGUMENT)), text=ONE_STREAM)
    assert (done.returncode, done.stdout) == (2, "")
    assert "INVALID_ARGUMENT: not now" in done.stderr


def test_layout_reads_every_page_and_accepts_values_from_a_newer_server(headend, serve):
    layout = json.loads(headend("layout", "--json", "--server", serve(NewerPlacement())).stdout)
    assert [row["stream"] for row in layout["assignments"]] == ["cam", "cam2", "cam3"]
    assert [row["reasons"] for row in layout["unmet"]] == [{"unknown_99": 2}] * 3


def test_ctrl_c_while_apply_waits_for_its_file_ends_it_quietly(headend, tmp_path):
    fifo = tmp_path / "cluster.yaml"
    os.mkfifo(fifo)
    process = headend.start("apply", fifo, "--server", f"127.0.0.1:{free_port()}")
    with fifo.open("w"):  # opens once the command has begun to read
        process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 130
