"""`headend what-if`: what the loss of machines would cost."""

from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import streamer_argument
from headend.cli.flags.options import option
from headend.cli.terminal.layout import print_preview
from headend.cli.terminal.output import Row, print_json, print_table, say
from headend.cli.terminal.progress import progress
from headend.model.names import valid_label
from headend.model.wording import counted, first_few


@client_command
async def what_if(
    servers: Servers,
    streamers: Annotated[list[str] | None, streamer_argument("Lose these, all at once.", "STREAMER")] = None,
    labels: Annotated[
        list[str] | None, option("label", "Lose every streamer with this label. May be repeated.", "LABEL")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what losing machines would cost.

    With no streamer and no --label, it lists the single machines whose loss would put a stream off the air.
    It changes nothing.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_critical
    from headend.cli.remote.preview import preview_loss

    try:
        labels = list(map(valid_label, labels or ()))
    except ValueError as error:
        raise CommandError(f"--label: {error}", BAD_INPUT) from None
    named = bool(streamers or labels)
    with progress("working out what would follow" if named else "trying the loss of each streamer"):
        async with placement_client(servers) as client:
            answer = await (preview_loss(client, streamers or (), labels) if named else list_critical(client))
    (print_json if as_json else _print_loss if named else _print_critical)(answer)


def _print_loss(preview: Row) -> None:
    print_preview(preview)
    lost, stopped = preview["lost_streamers"], preview["streams_off_air"]
    cost = (
        f"{counted(len(stopped), 'stream')} off the air: {first_few(stopped)}" if stopped else "no stream off the air"
    )
    print()
    say(f"Losing {first_few(lost)} would put {cost}.")


def _print_critical(answer: Row) -> None:
    rows = answer["critical_streamers"]
    if not rows:
        print("No single streamer's loss would put a stream off the air.")
        return
    print(f"{counted(len(rows), 'streamer')} whose loss alone would put streams off the air")
    cells = [
        [row["streamer"], f"{row['streams_off_air']:,}", first_few(row["examples"], row["streams_off_air"])]
        for row in rows
    ]
    print_table(["streamer", "off the air", "streams"], cells)
    print(f"`headend what-if {rows[0]['streamer']}` says why nothing else could take them.")
