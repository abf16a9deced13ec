"""`headend apply`: a cluster file into a running cluster, or a preview of that."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from headend.cli.edits.confirmation import Consent, RefuseHarm, check_dry_run, confirm_write
from headend.cli.edits.outcome import print_write_outcome
from headend.cli.exits import BAD_INPUT, DRIFT, CommandError
from headend.cli.flags.client import AsJson, DryRun, File, Servers, Yes, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.layout import print_preview
from headend.cli.terminal.output import print_json, warn
from headend.cli.terminal.progress import progress

if TYPE_CHECKING:
    from headend.model.cluster import Cluster

Prune = Annotated[bool, option("prune", "Also delete every stream and streamer that the file does not list.")]
PreviewRevision = Annotated[
    int | None,
    option(
        "preview-revision",
        "Store nothing if any settings have changed since the --dry-run that printed this number.",
        "N",
        min=0,
        max=2**63 - 1,
    ),
]


@client_command
async def apply(
    servers: Servers,
    file: File,
    prune: Prune = False,
    dry_run: DryRun = False,
    preview_revision: PreviewRevision = None,
    fail_on_drift: Annotated[bool, option("fail-on-drift", "With --dry-run, exit 3 if any setting differs.")] = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Create or replace what a cluster file lists.

    It stores all of the file or none of it, leaves alone what the file does not list, and waits for placement.
    It warns of streams that would stop and of archive that would be deleted, and on a terminal then asks first.
    With --dry-run it also shows each setting that differs, and the moves and unmet demands that would follow.
    """
    from headend.cli.terminal.interrupts import interruptible
    from headend.clusterfile import read_cluster

    if fail_on_drift and not dry_run:
        raise CommandError("--fail-on-drift needs --dry-run", BAD_INPUT)
    with interruptible():
        cluster = read_cluster(file)
    consent = Consent(yes, refuse_harm, scripts_go_ahead=True)
    if not dry_run:
        await _store(servers, cluster, consent, as_json=as_json, prune=prune, preview_revision=preview_revision)
    elif preview_revision is None:
        await _preview(servers, cluster, consent, as_json=as_json, prune=prune, fail_on_drift=fail_on_drift)
    else:
        raise CommandError("--preview-revision is for the real run: give it or --dry-run, not both", BAD_INPUT)


async def _preview(
    servers: Servers, cluster: "Cluster", consent: Consent, *, as_json: bool, prune: bool, fail_on_drift: bool
) -> None:
    from headend.cli.remote.drift import cluster_differences
    from headend.cli.remote.preview import preview_cluster

    preview = await preview_cluster(servers, cluster, prune=prune)
    # Read after the preview, so that --preview-revision refuses any edit that the differences do not show.
    preview |= await cluster_differences(servers, cluster, prune=prune)
    if cluster.streams and not preview["secrets_compared"]:
        warn("passwords, keys and the paths of sources were not compared: that needs an admin's token")
    if as_json:
        print_json(preview)
    else:
        print_preview(preview)
        print(f"\nNothing was changed. To go ahead, replace --dry-run with --preview-revision {preview['revision']}:")
        print("that stores nothing if anyone has changed settings in the meantime.")
    check_dry_run(preview, consent)
    if fail_on_drift and preview["differences"]:
        raise CommandError("the cluster's settings differ from the file", DRIFT)


async def _store(
    servers: Servers, cluster: "Cluster", consent: Consent, *, as_json: bool, prune: bool, preview_revision: int | None
) -> None:
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.inventory import apply_cluster, apply_parts
    from headend.cli.remote.preview import preview_parts

    question = "Apply the file, and delete all that it does not list?" if prune else "Apply the file?"
    parts = list(apply_parts(cluster))
    preview = partial(preview_parts, servers, parts, prune=prune, warnings_only=True)
    confirmed = await confirm_write(servers, preview, question, consent)
    if preview_revision is None:
        preview_revision = confirmed.revision
    with progress("storing"):
        async with inventory_client(servers) as client:
            applied = await apply_cluster(client, parts, prune=prune, preview_revision=preview_revision)
    if not as_json:
        for noun in ("streamers", "streams"):
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in applied[noun].items())
            print(f"{noun}: {counts}", flush=True)
    await print_write_outcome(servers, applied, as_json=as_json, harm=confirmed.harm)
