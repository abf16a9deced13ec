"""`headend stream rename`: another name for a stream, which keeps its recordings."""

from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from headend.cli.edits.confirmation import Consent, RefuseHarm, check_dry_run, confirm_write, show_warnings
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.exits import CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.names import name_parser, stream_argument
from headend.cli.terminal.output import Row, print_json
from headend.model.names import valid_stream_name
from headend.model.stream import PUBLISH_SOURCE

if TYPE_CHECKING:
    from headend.v1.stream_pb2 import Stream


@client_command
async def rename(
    servers: Servers,
    old: Annotated[str, stream_argument(metavar="OLD")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="Its new name.", parser=name_parser(valid_stream_name))],
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Rename a stream, and keep its recordings, holds and history.

    It stays on its streamers and restarts there, so viewers and encoders need the new name. No other stream can take
    the old name until the recordings that were made under it have expired.
    """
    from headend.cli.remote.client import UnansweredError, inventory_client
    from headend.cli.remote.resources import STREAMS
    from headend.serving.filters import literal
    from headend.v1.edits_pb2 import RenameStreamRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    async with inventory_client(servers) as client:
        stream = await STREAMS.get(client, old)
        request = RenameStreamRequest(name=old, new_name=new, etag=stream.etag, validate_only=True)
        latest = (await client.call(lambda: InventoryServiceStub(client.channel).RenameStream(request))).revision
    about, consent = {"name": old, "new_name": new}, Consent(yes, refuse_harm)
    previewed = rename_preview(stream, new, latest)
    if dry_run:
        if as_json:
            print_json(previewed | about)
        else:
            print(f"{old} would be renamed to {new}, and stay on its streamers.")
            show_warnings(previewed["warnings"])
            print("\nNothing was changed.")
        check_dry_run(previewed, consent)
        return

    async def preview() -> Row:
        return previewed

    confirmed = await confirm_write(servers, preview, f"Rename {old} to {new}?", consent)
    request.validate_only, request.request_id = False, str(uuid4())
    async with inventory_client(servers) as client:
        try:
            answer = await client.call(lambda: InventoryServiceStub(client.channel).RenameStream(request))
        except UnansweredError as error:
            raise CommandError(f"{error} `headend stream get {new}` shows whether it was renamed.") from None
    if not as_json:
        print(f"renamed {old} to {new}")
    written, where = {"revision": answer.revision, **about}, f"stream = {literal(new)}"
    await print_write_outcome(servers, written, as_json=as_json, where=where, harm=confirmed.harm)


def rename_preview(stream: "Stream", new_name: str, revision: int) -> Row:
    """Returns what would follow from a rename, in the form of placement's previews. No role changes its streamer."""
    warnings = []
    if stream.sources and not stream.disabled:
        message = f"{stream.name} would stop, and start again as {new_name}: viewers need the new name"
        if PUBLISH_SOURCE in stream.sources:
            key = "" if stream.publish_key else " with its new publish key"
            message += f", and nothing is recorded until the encoder pushes to the new name{key}"
        elif stream.HasField("dvr"):
            message += ", and its recording pauses while it reconnects"
        warnings.append({"kind": "stream_stops", "stream": stream.name, "streamer": "", "message": f"{message}."})
    return {"changes": [], "unmet": [], "warnings": warnings, "revision": revision}
