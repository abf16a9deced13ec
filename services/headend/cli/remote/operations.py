"""Operations and their responses as rows. A context's numbers stay exact."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from headend.cli.flags.client import Servers
from headend.cli.remote.client import ServiceClient
from headend.cli.remote.enum_names import proto_enum_name
from headend.cli.terminal.output import Row
from headend.model.names import HIDDEN
from headend.operations.protocol import State, loads
from headend.v1 import operations_pb2 as api
from headend.v1.operations_pb2_grpc import OperationsServiceStub


class OperationsClient(ServiceClient):
    """A client of the operations service, with its stub."""

    def __init__(self, servers: Servers) -> None:
        super().__init__("operations", servers.operations, "--operations", servers)
        self.stub = OperationsServiceStub(self.channel)

    async def updates(self, request_id: str, source: str | None) -> AsyncIterator[api.WatchOperationResponse]:
        """Yields an operation's updates until it ends, and resumes after a restart of the server."""
        request = api.WatchOperationRequest(id=request_id, source=source)
        async with aclosing(self.follow(lambda: self.stub.WatchOperation(request))) as messages:
            async for message in messages:
                if message is not None:
                    request.after_sequence = max(request.after_sequence, message.event.sequence)
                    yield message
                    if State(state_of(message.operation)).final and not message.HasField("event"):
                        return


def state_of(operation: api.Operation) -> str:
    return proto_enum_name(api.OperationState.DESCRIPTOR, "OPERATION_STATE", operation.state)


def operation_of(operation: api.Operation) -> Row:
    plain = ("percent_complete", "detail", "failure_code", "cancel_requested", "trace_id")
    return {
        **{field: getattr(operation, field) for field in ("id", "source", "event_type", "subject")},
        "state": state_of(operation),
        **{field: getattr(operation, field) for field in plain},
        "create_time": operation.create_time.ToJsonString(),
        "end_time": operation.end_time.ToJsonString() if operation.HasField("end_time") else None,
    }


def event_of(event: api.OperationEvent) -> Row:
    return {
        "id": event.id,
        "sequence": event.sequence,
        "event_type": event.event_type,
        "event_time": event.event_time.ToJsonString(),
        "data": None if event.data_json == HIDDEN else loads(event.data_json),
    }
