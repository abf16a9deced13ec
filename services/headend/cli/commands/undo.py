"""`headend undo`: takes back one write."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated
from uuid import uuid4

import typer

from headend.cli.commands.rename import rename_preview
from headend.cli.edits.confirmation import Consent, RefuseHarm, confirm_write, finish_dry_run
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.exits import CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.terminal.edits import print_edits
from headend.cli.terminal.output import Row, print_json
from headend.cli.terminal.progress import progress

if TYPE_CHECKING:
    from headend.v1.edits_pb2 import Edit
    from headend.v1.placement_pb2 import PreviewChangeRequest

_EDITS_SHOWN = 50
Revision = Annotated[
    int, typer.Argument(metavar="REVISION", help="The write's revision, from `headend history`.", min=1, max=2**63 - 1)
]


@client_command
async def undo(
    servers: Servers,
    revision: Revision,
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Take back an edit, a delete, a rename or a whole apply.

    Only the settings that the write changed go back. It refuses if a later write changed one of them, and asks first
    if a stream would stop or recordings would be deleted.
    """
    import grpc

    from headend.cli.remote.client import RefusedError, UnansweredError, inventory_client
    from headend.cli.remote.edits import edit_row, preview_undo
    from headend.cli.remote.preview import preview_write
    from headend.v1.edits_pb2 import UndoRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    with progress(f"reading revision {revision}"):
        async with inventory_client(servers) as client:
            edits, latest = await preview_undo(client, revision)
    rows, consent = list(map(edit_row, edits)), Consent(yes, refuse_harm)
    about: Row = {"undoes": revision, "edits": rows}

    async def preview() -> Row:
        if rows and rows[0]["action"] == "rename":
            return rename_preview(edits[0].stream_before, rows[0]["name"], latest) | about
        return await preview_write(servers, *_preview_parts(edits)) | about

    if not as_json:
        print_edits(rows, _EDITS_SHOWN)
    if dry_run:
        finish_dry_run(await preview(), consent, as_json=as_json)
        return
    if not rows:
        if as_json:
            print_json({"revision": latest, **about})
        else:
            print(f"Nothing was changed: all that revision {revision} changed is as it was before.")
        return
    confirmed = await confirm_write(servers, preview, f"Undo revision {revision}?", consent)
    # With --yes nobody has agreed to these very edits, so an unrelated write need not stop the undo.
    previewed = None if yes and not refuse_harm else latest
    request = UndoRequest(revision=revision, preview_revision=previewed, request_id=str(uuid4()))
    async with inventory_client(servers) as client:
        try:
            answer = await client.call(lambda: InventoryServiceStub(client.channel).Undo(request))
        except UnansweredError as error:
            raise CommandError(f"{error} All of it is undone or none of it; running it again is safe.") from None
        except RefusedError as error:
            if error.code is not grpc.StatusCode.ABORTED:
                raise
            raise CommandError("nothing was undone: settings were changed meanwhile. Run the command again.") from None
    await print_write_outcome(servers, {"revision": answer.revision, **about}, as_json=as_json, harm=confirmed.harm)


def _preview_parts(edits: Sequence["Edit"]) -> Iterator["PreviewChangeRequest"]:
    """Turns edits into the requests for their preview, each of which fits in a message."""
    from headend.cli.remote.edits import noun_of, sides_of
    from headend.rpc.channel import CHUNK_BYTES
    from headend.v1.placement_pb2 import PreviewChangeRequest
    from headend.wire.kept import stated

    part, size = PreviewChangeRequest(as_updates=True), 0
    for edit in edits:
        if size >= CHUNK_BYTES:
            yield part
            part, size = PreviewChangeRequest(as_updates=True), 0
        noun, (before, after) = noun_of(edit), sides_of(edit)
        if after is None:
            getattr(part, f"delete_{noun}s").append(before.name)
        else:
            getattr(part, f"{noun}s").append(stated(after))
        size += edit.ByteSize()
    yield part
