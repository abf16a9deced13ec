"""Editing and deleting, which are the same for streams and streamers."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.edits.confirmation import consent
from headend.cli.edits.outcome import print_aftermath
from headend.cli.flags.client import Servers
from headend.cli.flags.kinds import option
from headend.cli.terminal.layout import print_dry_run
from headend.cli.terminal.output import Row, print_json, say
from headend.model.wording import counted, first_few

if TYPE_CHECKING:
    from headend.cli.remote.catalog import Catalog

SetPairs = Annotated[
    list[str] | None,
    option("set", "A field of the cluster file. An empty value is the default. May be repeated.", "FIELD=VALUE"),
]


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
    catalog: "Catalog[Any]",
    name: str,
    pairs: Sequence[str] | None,
    *,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    from headend.cli.edits.editor import edited_by_hand
    from headend.cli.remote.catalog import STREAMS, require_secrets
    from headend.cli.remote.link import inventory_link
    from headend.cli.remote.preview import preview_write
    from headend.clusterfile.editing import changed_fields, edited, parse_settings
    from headend.serving.filters import literal
    from headend.v1.placement_pb2 import PreviewChangeRequest

    settings = parse_settings(pairs or ())
    async with inventory_link(servers) as link:
        if catalog is STREAMS:
            await require_secrets(link, "editing a stream")
        stored = await catalog.get(link, name)
    before = catalog.from_proto(stored)
    with edited_by_hand(before) if not settings else nullcontext(edited(before, settings)) as after:
        fields = changed_fields(before, after)
        listed: dict[str, Any] = {f"{catalog.noun}s": [catalog.to_proto(after)]}
        preview = partial(preview_write, servers, PreviewChangeRequest(as_updates=True, **listed))
        if dry_run:
            print_dry_run(await preview(), as_json=as_json)
            return
        if fields:
            await consent(preview, f"Change {name}?", yes=yes)
        async with inventory_link(servers) as link:
            # An empty mask would stand for every field that is set.
            revision = await catalog.update(link, after, fields or ["name"], stored.etag)
    if not as_json:
        say(f"{name}: changed {', '.join(fields) or 'nothing'}")
    where = f"stream = {literal(name)}" if catalog is STREAMS else ""
    await print_aftermath(servers, {"revision": revision, "changed": fields}, as_json=as_json, where=where)


async def delete(
    servers: Servers, catalog: "Catalog[Any]", names: Sequence[str], *, dry_run: bool, yes: bool, as_json: bool
) -> None:
    from headend.cli.remote.link import inventory_link
    from headend.cli.remote.preview import preview_write
    from headend.v1.placement_pb2 import PreviewChangeRequest

    # A mistyped name is found before any is deleted.
    async with inventory_link(servers) as link:
        etags = {name: (await catalog.get(link, name)).etag for name in names}
    names = list(etags)
    doomed: dict[str, Any] = {f"delete_{catalog.noun}s": names}
    preview = partial(preview_write, servers, PreviewChangeRequest(**doomed))
    if dry_run:
        print_dry_run(await preview(), as_json=as_json)
        return
    await consent(preview, f"Delete {counted(len(names), catalog.noun)}, {first_few(names)}?", yes=yes, always_ask=True)
    async with inventory_link(servers) as link:
        for name, etag in etags.items():
            revision = await catalog.delete(link, name, etag)
            if not as_json:
                say(f"deleted {name}")
    await print_aftermath(servers, {"revision": revision, "deleted": names}, as_json=as_json)
