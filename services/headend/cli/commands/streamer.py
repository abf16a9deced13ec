"""`headend streamer`: listing, reading, editing and deleting streamers."""

from typing import TYPE_CHECKING, Annotated

from headend.cli.commands.status import LOAD_HEADINGS, load_cells, states_of
from headend.cli.edits import resources
from headend.cli.edits.confirmation import Consent, RefuseHarm
from headend.cli.exits import CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.names import StreamerName, streamer_argument
from headend.cli.terminal.output import Row, print_json, print_table, warn
from headend.cli.terminal.progress import progress
from headend.model.wording import counted

if TYPE_CHECKING:
    from headend.v1.streamer_pb2 import Streamer


@client_command
async def list_streamers(
    servers: Servers,
    terms: Annotated[list[str] | None, resources.filter_argument("connection=offline kind=dvr labels:gpu")] = None,
    as_json: AsJson = False,
) -> None:
    """List streamers, with their state and their load against their limits."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.health import roles_held, streamer_health
    from headend.cli.remote.resources import STREAMERS

    with progress("reading streamers") as show:
        async with inventory_client(servers) as client:
            messages, _ = await STREAMERS.list(client, " ".join(terms or ()), show)
    if as_json:
        print_json({"streamers": list(map(_row, messages))})
        return
    print(counted(len(messages), "streamer"))
    if not messages:
        return
    try:
        held = await roles_held(servers)
    except CommandError as error:
        warn(f"how many streams each holds is not known: {error}")
        held = {}
    cells, zoned = [], any(message.zone for message in messages)
    for message in messages:
        settings, health = STREAMERS.from_proto(message), streamer_health(message) | {"streams": held.get(message.name)}
        about = settings.name, settings.namespace or "-", settings.kind, ", ".join(states_of(health))
        zone = [settings.zone or "-"] if zoned else []
        cells.append([*about, *load_cells(health), *zone, ",".join(settings.labels) or "-"])
    print_table(
        ["streamer", "namespace", "kind", "state", *LOAD_HEADINGS, *(["zone"] if zoned else []), "labels"], cells
    )


@client_command
async def get(servers: Servers, streamer: StreamerName, as_json: AsJson = False) -> None:
    """Show every setting of a streamer, and what it last reported."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMERS

    async with inventory_client(servers) as client:
        resources.print_settings(_row(await STREAMERS.get(client, streamer)), as_json=as_json)


@client_command
async def edit(
    servers: Servers,
    streamer: Annotated[str | None, streamer_argument()] = None,
    where: resources.Where = None,
    pairs: resources.SetPairs = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Change some settings of a streamer, or of all that match --where.

    For example: --set limits.streams=200 --set labels=quay,gpu. With no --set it opens $EDITOR.
    It asks first if a stream would stop or recordings would be deleted.
    """
    from headend.cli.edits.bulk import edit_matching
    from headend.cli.remote.resources import STREAMERS

    selected, consent = resources.selecting_filter(streamer, where), Consent(yes, refuse_harm)
    if streamer is None:
        await edit_matching(servers, STREAMERS, selected, pairs, dry_run=dry_run, consent=consent, as_json=as_json)
    else:
        await resources.edit(servers, STREAMERS, streamer, pairs, dry_run=dry_run, consent=consent, as_json=as_json)


@client_command
async def delete(
    servers: Servers,
    streamers: Annotated[list[str], streamer_argument("The streamers' names.", "STREAMER")],
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Delete streamers, after asking.

    Their work moves with a break, so drain them first. One that still reports is listed again as not approved.
    """
    from headend.cli.remote.resources import STREAMERS

    await resources.delete(
        servers, STREAMERS, streamers, dry_run=dry_run, consent=Consent(yes, refuse_harm), as_json=as_json
    )


def _row(message: "Streamer") -> Row:
    from headend.clusterfile.writing import settings_of
    from headend.wire.streamers import status_from_proto, streamer_from_proto

    status = status_from_proto(message.status)
    measures = ("gpus", "archive_disks", "archive_failing", "cpu_percent", "network_kbps", "dvr_percent")
    return settings_of(streamer_from_proto(message), defaults=True) | {
        "status": {
            "connection": status.connection.value,
            "report_time": message.status.report_time.ToJsonString()
            if message.status.HasField("report_time")
            else None,
            **{measure: getattr(status, measure) for measure in measures},
            "archive_gb": status.archive_gb or None,
            "knows_standby": status.knows_standby,
            "archive_count": len(status.archives),
        }
    }


STREAMER_COMMANDS = {"list": list_streamers, "get": get, "edit": edit, "delete": delete}
