"""`headend stream`: listing, reading, editing and deleting streams."""

from typing import Annotated

from headend.cli.commands.rename import rename
from headend.cli.edits import resources
from headend.cli.edits.confirmation import Consent, RefuseHarm
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.names import StreamName, stream_argument
from headend.cli.flags.options import option
from headend.cli.terminal.health import health_lines, state_in_words
from headend.cli.terminal.output import Row, print_json, print_table, say
from headend.model.duration import format_duration
from headend.model.names import HIDDEN
from headend.model.stream import Stream
from headend.model.urls import redacted_referer, redacted_source
from headend.model.wording import counted

_PAGE_SIZE = 100

ShowSecrets = Annotated[bool, option("show-secrets", "Show whole URLs, the play token and the publish key.")]


@client_command
async def list_streams(
    servers: Servers,
    terms: Annotated[
        list[str] | None, resources.filter_argument("name=shops/* source_host=10.1.* state=failing lobby")
    ] = None,
    page_size: Annotated[
        int | None, option("page-size", "List one page of at most so many, and not all.", "N", min=1, max=1_000)
    ] = None,
    page_token: Annotated[str, option("page-token", "List the page that the one before named.", "TOKEN")] = "",
    as_json: AsJson = False,
) -> None:
    """List streams and their settings.

    A bare word is looked for in names and titles. Passwords and keys are hidden.
    """
    from headend.cli.remote.resources import STREAMS
    from headend.cli.remote.selection import select, select_page
    from headend.cli.remote.stream_health import health_messages
    from headend.wire.health import health_to_json, state_name

    where = " ".join(terms or ())
    page = await select_page(servers, where, page_size or _PAGE_SIZE, page_token) if page_size or page_token else None
    streams = list(map(STREAMS.from_proto, page.messages if page else await select(servers, STREAMS, where)))
    health = await health_messages(servers, [stream.name for stream in streams])
    if as_json:
        rows = [_row(stream, secrets=False) for stream in streams]
        paging = {"total_size": page.total_size, "next_page_token": page.next_page_token} if page else {}
        print_json({"streams": rows, "health": list(map(health_to_json, health)), **paging})
        return
    if page and page.total_size:
        print(f"{len(streams):,} of {counted(page.total_size, 'stream')}")
    else:
        print(counted(len(streams), "stream"))
    if streams:
        brief = {each.stream: {"state": state_name(each.state), "viewers": each.viewers} for each in health}
        cells = [_cells(stream, brief.get(stream.name)) for stream in streams]
        print_table(["stream", "namespace", "state", "viewers", "recording", "labels", "source", "title"], cells)
    if page and page.next_page_token:
        print(f"For the next page, add --page-token {page.next_page_token}")


@client_command
async def get(servers: Servers, stream: StreamName, show_secrets: ShowSecrets = False, as_json: AsJson = False) -> None:
    """Show every setting of a stream."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMS, require_secrets
    from headend.cli.remote.retention import pending_in_words, pending_retention
    from headend.cli.remote.stream_health import health_if_known

    async with inventory_client(servers) as client:
        if show_secrets:
            await require_secrets(client, "--show-secrets")
        found = STREAMS.from_proto(await STREAMS.get(client, stream))
    # The JSON holds settings alone, and the text has the rest as comments, so that either can go into a cluster file.
    resources.print_settings(_row(found, secrets=show_secrets), as_json=as_json)
    health = None if as_json else (await health_if_known(servers, [found.name])).get(found.name)
    for line in health_lines(health) if health else ():
        say(f"# {line}")
    if not as_json and found.dvr and (pending := await pending_retention(servers, found.name)):
        say(f"# {pending_in_words(found.name, pending)}")


@client_command
async def edit(
    servers: Servers,
    stream: Annotated[str | None, stream_argument()] = None,
    where: resources.Where = None,
    pairs: resources.SetPairs = None,
    password_file: Annotated[
        str | None, option("password-file", "Give the sources the password in this file; - is standard input.", "FILE")
    ] = None,
    password_env: Annotated[
        str | None, option("password-env", "Give the sources the password in this variable.", "NAME")
    ] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Change some settings of a stream, or of all that match --where.

    For example: --set dvr.retention=30d --set labels=public,required_quay. With no --set it opens $EDITOR.
    It asks first if the stream would stop or recordings would be deleted.
    """
    from headend.cli.edits.bulk import edit_matching
    from headend.cli.edits.passwords import read_password
    from headend.cli.remote.resources import STREAMS

    selected, consent = resources.selecting_filter(stream, where), Consent(yes, refuse_harm)
    password = read_password(password_file, password_env)
    if stream is not None and password is None:
        await resources.edit(servers, STREAMS, stream, pairs, dry_run=dry_run, consent=consent, as_json=as_json)
    else:
        await edit_matching(
            servers, STREAMS, selected, pairs, password, dry_run=dry_run, consent=consent, as_json=as_json
        )


@client_command
async def delete(
    servers: Servers,
    streams: Annotated[list[str], stream_argument("The streams' names.", "STREAM")],
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Delete streams, after asking.

    Their recordings are deleted when the grace period ends. To stop a stream and keep them, set disabled=true instead.
    """
    from headend.cli.remote.resources import STREAMS

    await resources.delete(
        servers, STREAMS, streams, dry_run=dry_run, consent=Consent(yes, refuse_harm), as_json=as_json
    )


def _row(stream: Stream, *, secrets: bool) -> Row:
    from headend.clusterfile.writing import settings_of

    row = settings_of(stream, defaults=True)
    if not secrets:
        row["sources"] = list(map(redacted_source, stream.sources))
        row["source_options"]["referer"] = redacted_referer(stream.source_options.referer)
        row |= {key: HIDDEN for key in ("play_token", "publish_key") if row[key]}
    return row


def _cells(stream: Stream, health: Row | None) -> list[str]:
    recording = ""
    if dvr := stream.dvr:
        recording = format_duration(dvr.retention) + (f", {counted(dvr.backups, 'backup')}" if dvr.backups else "")
    state = "disabled" if stream.disabled else state_in_words(health)
    source = redacted_source(stream.sources[0]) if stream.sources else ""
    viewers = f"{health['viewers']:,}" if health and health["viewers"] else ""
    cells = stream.name, stream.namespace, state, viewers, recording, ",".join(stream.labels), source, stream.title
    return [cell or "-" for cell in cells]


STREAM_COMMANDS = {"list": list_streams, "get": get, "edit": edit, "rename": rename, "delete": delete}
