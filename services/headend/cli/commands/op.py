"""`headend op`: submitting operations, and following them."""

import sys
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.edits.resources import filter_argument
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_table, say, warn
from headend.cli.terminal.times import shown
from headend.model.wording import counted

if TYPE_CHECKING:
    from headend.cli.remote.operations import OperationsClient

Id = Annotated[str, typer.Argument(metavar="ID", help="The request's id.")]
Source = Annotated[str | None, option("source", "The request's source, if several have used its id.", "TEXT")]

_IN_EVERY_RESPONSE = ("operationContext", "requestId", "requestSource", "sequence")


@client_command
async def submit(
    servers: Servers,
    kind: Annotated[str, typer.Argument(metavar="TYPE", help="Such as blob.copy; `request.` may be left out.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="A JSON object; - is standard input.")] = "{}",
    request_id: Annotated[str, option("id", "The request's id, so that it is safe to repeat.", "TEXT")] = "",
    source: Annotated[str, option("source", "Who asks.", "TEXT")] = "",
    wait: Annotated[bool, option("wait", "Follow it to its end, as `op watch` does.")] = False,
    as_json: AsJson = False,
) -> None:
    """Submit a request, and print its id. Data with no operationContext gets an empty one."""
    from uuid import uuid4

    from headend.cli.remote.operations import OperationsClient, operation_of
    from headend.operations.protocol import CONTEXT, REQUEST, UnreadableError, dumps, folded, loads
    from headend.v1.operations_pb2 import SubmitOperationRequest

    try:
        given = loads(sys.stdin.buffer.read() if data == "-" else data)
    except UnreadableError as error:
        raise CommandError(f"DATA: {error}. For a file, give - and redirect it", BAD_INPUT) from None
    if not isinstance(given, dict):
        raise CommandError('DATA must be a JSON object, such as {"name": "cam"}', BAD_INPUT)
    if folded(CONTEXT) not in map(folded, given):
        given[CONTEXT] = {}
    request = SubmitOperationRequest(
        id=request_id or str(uuid4()),
        source=source,
        event_type=REQUEST + kind.removeprefix(REQUEST),
        data_json=dumps(given),
    )
    async with OperationsClient(servers) as client:
        answer = await client.call(lambda: client.stub.SubmitOperation(request))
        if answer.duplicate and request_id:
            warn("this id was submitted before, so nothing new is done")
        if wait:
            warn(f"following {request.id}, which goes on if this command ends")
            await _follow(client, request.id, source, as_json)
            return
    operation = operation_of(answer.operation)
    _print(operation) if as_json else say(request.id)
    _fail_if_over(operation)


@client_command
async def get(servers: Servers, request_id: Id, source: Source = None, as_json: AsJson = False) -> None:
    """Show an operation and its responses so far."""
    from headend.cli.remote.operations import OperationsClient, event_of, operation_of
    from headend.v1.operations_pb2 import GetOperationRequest

    async with OperationsClient(servers) as client:
        answer = await client.call(lambda: client.stub.GetOperation(GetOperationRequest(id=request_id, source=source)))
    operation, events = operation_of(answer.operation), list(map(event_of, answer.events))
    if as_json:
        _print(operation | {"events": events})
        return
    say(f"{operation['id']}  {operation['event_type']}  {_describe_state(operation)}  {operation['detail']}".rstrip())
    for event in events:
        say(_line(event))


@client_command
async def watch(servers: Servers, request_id: Id, source: Source = None, as_json: AsJson = False) -> None:
    """Print an operation's responses as they come. Exits 1 unless it succeeds."""
    from headend.cli.remote.operations import OperationsClient

    async with OperationsClient(servers) as client:
        await _follow(client, request_id, source, as_json)


@client_command
async def cancel(servers: Servers, request_id: Id, source: Source = None, as_json: AsJson = False) -> None:
    """Cancel an operation, and wait until its work has stopped."""
    from headend.cli.remote.operations import OperationsClient, operation_of
    from headend.v1.operations_pb2 import CancelOperationRequest

    async with OperationsClient(servers) as client:
        await client.call(lambda: client.stub.CancelOperation(CancelOperationRequest(id=request_id, source=source)))
        operation = operation_of([update async for update in client.updates(request_id, source)][-1].operation)
    if operation["state"] != "canceled":
        raise CommandError(f"too late: the operation has {operation['state']}")
    _print(operation) if as_json else say(f"{request_id} is canceled")


@client_command
async def list_operations(
    servers: Servers,
    terms: Annotated[list[str] | None, filter_argument("state=failed source=mam")] = None,
    limit: Annotated[int, option("limit", "The most to list.", "N", min=1)] = 50,
    as_json: AsJson = False,
) -> None:
    """List operations, the newest first.

    A filter's fields are state, id, source and event_type.
    """
    from headend.cli.remote.operations import OperationsClient, operation_of
    from headend.v1.operations_pb2 import ListOperationsRequest

    request, rows = ListOperationsRequest(filter=" ".join(terms or ())), list[Row]()
    async with OperationsClient(servers) as client:
        while len(rows) < limit and (request.page_token or not request.page_size):
            request.page_size = min(limit - len(rows), 500)
            page = await client.call(lambda: client.stub.ListOperations(request))
            rows += map(operation_of, page.operations)
            request.page_token = page.next_page_token
    if as_json:
        _print({"operations": rows, "more": bool(request.page_token)})
        return
    print(counted(len(rows), "operation") + ("; raise --limit for older ones" if request.page_token else ""))
    if rows:
        cells = [[r["id"], _time(r["create_time"]), r["event_type"], _describe_state(r), r["detail"]] for r in rows]
        print_table(["id", "accepted", "type", "state", "detail"], cells)


async def _follow(client: "OperationsClient", request_id: str, source: str | None, as_json: bool) -> None:
    from headend.cli.remote.operations import event_of, operation_of

    async for update in client.updates(request_id, source):
        if update.HasField("event"):
            _print(event_of(update.event)) if as_json else say(_line(event_of(update.event)))
    _fail_if_over(operation_of(update.operation))


def _fail_if_over(operation: Row) -> None:
    if operation["state"] == "canceled":
        raise CommandError("the operation was canceled")
    if operation["state"] == "failed":
        message = f"the operation failed ({operation['failure_code']}): {operation['detail']}"
        bad_input = operation["failure_code"] in ("invalid_data", "unknown_request")
        raise CommandError(message, BAD_INPUT) if bad_input else CommandError(message)


def _describe_state(operation: Row) -> str:
    percent = operation["percent_complete"]
    return f"running {percent}%" if operation["state"] == "running" and percent else str(operation["state"])


def _line(event: Row) -> str:
    from headend.operations.protocol import dumps

    data = {key: value for key, value in (event["data"] or {}).items() if key not in _IN_EVERY_RESPONSE}
    return f"  {_time(event['event_time'])}  {event['event_type']}  {dumps(data) if data else ''}".rstrip()


def _time(text: str) -> str:
    return shown(datetime.fromisoformat(text))


def _print(row: Row) -> None:
    from headend.operations.protocol import dumps

    print(dumps(row), flush=True)


OP_COMMANDS = {"submit": submit, "get": get, "watch": watch, "cancel": cancel, "list": list_operations}
