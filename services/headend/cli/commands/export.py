"""`headend export`: the settings of a running cluster as a cluster file."""

from dataclasses import replace
from typing import Annotated

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import warn
from headend.cli.terminal.progress import progress
from headend.model.wording import counted


@client_command
async def export(
    servers: Servers,
    output: Annotated[str, option("output", "Write this file, which only you can read.", "FILE")] = "-",
    secrets_dir: Annotated[
        str | None, option("secrets-dir", "Write each secret to a file in this folder, and refer to it.", "FOLDER")
    ] = None,
    secrets_env: Annotated[
        str | None, option("secrets-env", "Write the secrets as variables to this file, and refer to them.", "FILE")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write every streamer and stream as a file that apply takes.

    It holds the cameras' passwords, so it needs an admin's token. It holds no status, layout, drain or token.
    With --secrets-dir or --secrets-env the passwords go there instead, so that the file can be kept in git.
    """
    from headend.cli.edits.saving import save_cluster
    from headend.cli.edits.secret_files import secret_mover
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMERS, STREAMS, require_secrets
    from headend.model.cluster import Cluster

    rewrite = secret_mover(secrets_dir, secrets_env, output)
    with progress("reading settings") as show:
        async with inventory_client(servers) as client:
            await require_secrets(client, "an export")
            streamers = list(map(STREAMERS.from_proto, (await STREAMERS.list(client, show=show)).messages))
            streams = list(map(STREAMS.from_proto, (await STREAMS.list(client, show=show)).messages))
    # A drain sets both switches, and applying them later would begin it again.
    streamers = [replace(each, cordoned=False, draining=False) if each.draining else each for each in streamers]
    save_cluster(Cluster(streamers, streams), output, as_json=as_json, rewrite=rewrite)
    if output != "-":
        warn(f"wrote {counted(len(streamers), 'streamer')} and {counted(len(streams), 'stream')} to {output}")
