"""Editing and deleting, which are the same for streams and streamers."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.edits.confirmation import Confirmed, Consent, confirm_write, finish_dry_run
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import Servers
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, revision_note, say
from headend.model.wording import counted, first_few

if TYPE_CHECKING:
    from headend.cli.remote.resources import ResourceApi

SetPairs = Annotated[
    list[str] | None,
    option("set", "A field of the cluster file. An empty value is the default. May be repeated.", "FIELD=VALUE"),
]
Where = Annotated[
    str | None, option("where", "Edit all that match this filter, as `list` takes it, in one write.", "FILTER")
]


def selecting_filter(name: str | None, where: str | None) -> str:
    """Returns the filter of an edit that was given exactly one of a name and --where."""
    if (name is None) == (where is None):
        raise CommandError("give either a name or --where FILTER", BAD_INPUT)
    return f"name={name}" if where is None else where


def filter_argument(example: str) -> Any:
    return typer.Argument(metavar="FILTER", help=f"Terms that must all hold, such as: {example}")


def print_settings(settings: Row, *, as_json: bool) -> None:
    from headend.clusterfile.writing import as_yaml_text

    if as_json:
        print_json(settings)
    else:
        for line in as_yaml_text(settings).splitlines():
            say(line)


async def edit(
    servers: Servers,
    resource: "ResourceApi[Any]",
    name: str,
    pairs: Sequence[str] | None,
    *,
    dry_run: bool,
    consent: Consent,
    as_json: bool,
) -> None:
    """Changes one stream or streamer by --set pairs or in the editor: previews, asks, writes and prints the outcome."""
    from headend.cli.edits.editor import edited_by_hand
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.preview import preview_write
    from headend.cli.remote.resources import STREAMS, require_secrets
    from headend.clusterfile.differences import differences
    from headend.clusterfile.editing import changed_fields, edited, parse_settings
    from headend.serving.filters import literal
    from headend.v1.placement_pb2 import PreviewChangeRequest
    from headend.wire.kept import stated

    settings = parse_settings(pairs or ())
    async with inventory_client(servers) as client:
        if resource is STREAMS:
            await require_secrets(client, "editing a stream")
        stored = await resource.get(client, name)
    before = resource.from_proto(stored)
    with edited_by_hand(before) if not settings else nullcontext(edited(before, settings)) as after:
        fields = changed_fields(before, after)
        listed: dict[str, Any] = {f"{resource.noun}s": [stated(resource.to_proto(after))]}
        preview = partial(preview_write, servers, PreviewChangeRequest(as_updates=True, **listed))
        if dry_run:
            finish_dry_run(await preview() | {"differences": differences(before, after)}, consent, as_json=as_json)
            return
        confirmed = await confirm_write(servers, preview, f"Change {name}?", consent) if fields else Confirmed()
        async with inventory_client(servers) as client:
            # An empty mask would stand for every field that is set.
            revision = await resource.update(client, after, fields or ["name"], stored.etag)
    if not as_json:
        say(f"{name}: changed {', '.join(fields) or 'nothing'}")
    where = f"stream = {literal(name)}" if resource is STREAMS else ""
    await print_write_outcome(
        servers, {"revision": revision, "changed": fields}, as_json=as_json, where=where, harm=confirmed.harm
    )


async def delete(
    servers: Servers,
    resource: "ResourceApi[Any]",
    names: Sequence[str],
    *,
    dry_run: bool,
    consent: Consent,
    as_json: bool,
) -> None:
    """Deletes streams or streamers: checks every name, previews, asks, deletes and prints the outcome."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.preview import preview_write
    from headend.v1.placement_pb2 import PreviewChangeRequest

    # A mistyped name is found before any is deleted.
    async with inventory_client(servers) as client:
        etags = {name: (await resource.get(client, name)).etag for name in names}
    names = list(etags)
    deletions: dict[str, Any] = {f"delete_{resource.noun}s": names}
    preview = partial(preview_write, servers, PreviewChangeRequest(**deletions))
    if dry_run:
        finish_dry_run(await preview(), consent, as_json=as_json)
        return
    question = f"Delete {counted(len(names), resource.noun)}, {first_few(names)}?"
    confirmed = await confirm_write(servers, preview, question, consent, always_ask=True)
    async with inventory_client(servers) as client:
        for name, etag in etags.items():
            revision = await resource.delete(client, name, etag)
            if not as_json:
                say(f"deleted {name}{revision_note(revision)}")
    await print_write_outcome(servers, {"revision": revision, "deleted": names}, as_json=as_json, harm=confirmed.harm)
