"""Asking a running server for operations.

done = await run(server, "blob.delete", blobUri="store://local/clips/a.mp4")
assert done.types == ["acknowledge", "blob.delete.scheduled", "blob.delete.success"]
"""

from dataclasses import dataclass
from decimal import Decimal

import simplejson

from headend.v1.operations_pb2 import OperationState, SubmitOperationRequest, WatchOperationRequest

CONTEXT = {"saga": 2**70 + 1, "price": Decimal("0.10000000000000000001"), "who": ["Zoë", "\0", {"deep": None}]}


@dataclass
class Outcome:
    state: str
    types: list  # without `response.`
    events: list  # the data of each

    @property
    def data(self):
        return self.events[-1]


async def submit(server, kind, request_id="", /, **data):
    """Gives the operation's id."""
    text = simplejson.dumps({"operationContext": CONTEXT} | data)
    request = SubmitOperationRequest(id=request_id, event_type=f"request.{kind}", data_json=text)
    return (await server.operations.SubmitOperation(request, wait_for_ready=True, timeout=60)).operation.id


async def outcome(server, request_id, context=CONTEXT):
    """Waits for the end, and checks what holds for every operation."""
    watch = server.operations.WatchOperation(WatchOperationRequest(id=request_id), wait_for_ready=True, timeout=120)
    news = [each async for each in watch]
    events = [each.event for each in news if each.HasField("event")]
    data = [simplejson.loads(event.data_json, use_decimal=True) for event in events]
    assert [(d["requestId"], d["sequence"], d["operationContext"]) for d in data] == [
        (request_id, sequence + 1, context) for sequence in range(len(data))
    ]
    types = [event.event_type.removeprefix("response.") for event in events]
    assert types[0] == "acknowledge"
    assert not any(kind.endswith(("success", "failure", "canceled")) for kind in types[:-1])
    return Outcome(OperationState.Name(news[-1].operation.state).removeprefix("OPERATION_STATE_").lower(), types, data)


async def run(server, kind, /, **data):
    return await outcome(server, await submit(server, kind, **data), data.get("operationContext", CONTEXT))


async def succeed(server, kind, /, **data):
    """Gives the data of the success."""
    done = await run(server, kind, **data)
    assert done.state == "succeeded", done.data
    return done.data


async def fail(server, kind, code, /, **data):
    """Gives the failure's message."""
    done = await run(server, kind, **data)
    assert (done.state, done.data.get("code")) == ("failed", code), done.data
    return done.data["logEventMessage"]
