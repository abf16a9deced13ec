"""Edits all the streams, or streamers, that a filter selects, in one write with one preview."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import Any

from headend.cli.edits.confirmation import Confirmed, Consent, confirm_write, finish_dry_run
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.edits.passwords import with_password
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client
from headend.cli.remote.inventory import apply_updates
from headend.cli.remote.preview import preview_cluster
from headend.cli.remote.resources import STREAMS, ResourceApi, require_secrets
from headend.cli.remote.selection import select, terms_of
from headend.cli.terminal.differences import print_setting_differences
from headend.cli.terminal.output import warn
from headend.clusterfile.differences import differences
from headend.clusterfile.editing import Settings, changed_fields, edited, parse_settings
from headend.model.cluster import Cluster
from headend.model.errors import InvalidError
from headend.model.wording import counted, first_few

_DIFFERENCES_SHOWN = 20


async def edit_matching(
    servers: Servers,
    resource: ResourceApi[Any],
    where: str,
    pairs: Sequence[str] | None,
    password: str | None = None,
    *,
    dry_run: bool,
    consent: Consent,
    as_json: bool,
) -> None:
    """Changes all that match, or none. On a terminal it asks before it changes more than one."""
    noun, settings = resource.noun, parse_settings(pairs or ())
    # A shell variable that is not set must not select the whole fleet.
    if not (terms := terms_of(where)) or any(not term.field and not term.value for term in terms):
        raise CommandError(f"--where is empty: to edit every {noun}, give --where 'name=*'", BAD_INPUT)
    if not settings and password is None:
        raise CommandError("say what to change with --set FIELD=VALUE", BAD_INPUT)
    if resource is STREAMS:
        async with inventory_client(servers) as client:
            await require_secrets(client, "editing a stream")
    if not (messages := await select(servers, resource, where)):
        raise CommandError(f"no {noun} matches, so nothing was changed")
    before = {message.name: resource.from_proto(message) for message in messages}
    after = {name: _edited(entity, settings) for name, entity in before.items()}
    if password is not None:
        after = _with_passwords(after, password, where)
    changed = {name: entity for name, entity in after.items() if entity != before[name]}
    rows = [row for name, entity in changed.items() for row in differences(before[name], entity)]
    listed: dict[str, Any] = {f"{noun}s": list(changed.values())}
    cluster = Cluster(**listed)
    preview = partial(preview_cluster, servers, cluster, prune=False, as_updates=True)
    if dry_run:
        finish_dry_run(await preview() | {"differences": rows, "matched": len(before)}, consent, as_json=as_json)
        return
    if ask := len(changed) > 1 and sys.stdin.isatty() and not consent.yes:
        with redirect_stdout(sys.stderr):
            print_setting_differences(rows, _DIFFERENCES_SHOWN)
    question = f"Change {counted(len(changed), noun)}?"
    confirmed = await confirm_write(servers, preview, question, consent, always_ask=ask) if changed else Confirmed()
    async with inventory_client(servers) as client:
        revision = await apply_updates(client, cluster, {message.name: message.etag for message in messages})
    fields = sorted({field for name, entity in changed.items() for field in changed_fields(before[name], entity)})
    if not as_json:
        print(f"{noun}s: {len(before):,} matched, {len(changed):,} changed", flush=True)
    written = {"revision": revision, "changed": fields, "matched": len(before), "edited": list(changed)}
    await print_write_outcome(servers, written, as_json=as_json, harm=confirmed.harm)


def _edited(entity: Any, settings: Settings) -> Any:
    try:
        return edited(entity, settings)
    except InvalidError as error:
        raise CommandError(f"nothing was changed: {entity.name}: {error}", BAD_INPUT) from None


def _with_passwords(streams: dict[str, Any], password: str, where: str) -> dict[str, Any]:
    hosts = [term for term in terms_of(where) if term.field == "source_host"]
    results = {name: with_password(stream, password, hosts) for name, stream in streams.items()}
    without = [name for name, result in results.items() if result is None]
    if len(without) == len(streams):
        raise CommandError("nothing was changed: no source names a user, as rtsp://admin@host/ does", BAD_INPUT)
    if without:
        warn(f"no source names a user, so no password is set, in {first_few(without)}")
    return {name: result or streams[name] for name, result in results.items()}
