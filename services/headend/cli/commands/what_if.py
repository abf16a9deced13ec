"""`headend what-if`: what the loss of machines would cost."""

from collections.abc import Callable, Sequence
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import streamer_argument
from headend.cli.flags.options import option
from headend.cli.terminal.health import standby_counts_in_words, standby_in_words
from headend.cli.terminal.layout import print_preview
from headend.cli.terminal.output import Row, print_json, print_table, say
from headend.cli.terminal.progress import progress
from headend.model.names import valid_label, valid_zone
from headend.model.wording import counted, first_few

_STANDBYS_SHOWN = 20


@client_command
async def what_if(
    servers: Servers,
    streamers: Annotated[list[str] | None, streamer_argument("Lose these, all at once.", "STREAMER")] = None,
    labels: Annotated[
        list[str] | None, option("label", "Lose every streamer with this label. May be repeated.", "LABEL")
    ] = None,
    zones: Annotated[
        list[str] | None, option("zone", "Lose every streamer in this zone. May be repeated.", "ZONE")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what losing machines would cost.

    With no streamer, --label or --zone, it lists the single machines whose loss would put a stream off the air.
    It changes nothing.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_critical
    from headend.cli.remote.preview import preview_loss
    from headend.cli.remote.stream_health import count_standbys

    labels, zones = _checked("--label", labels, valid_label), _checked("--zone", zones, valid_zone)
    named = bool(streamers or labels or zones)
    with progress("working out what would follow" if named else "trying the loss of each streamer"):
        async with placement_client(servers) as client:
            if named:
                answer = await preview_loss(client, streamers or (), labels, zones)
            else:
                answer = await list_critical(client) | await count_standbys(client)
    (print_json if as_json else _print_loss if named else _print_overview)(answer)


def _checked(flag: str, words: Sequence[str] | None, valid: Callable[[str], str]) -> list[str]:
    try:
        return list(map(valid, words or ()))
    except ValueError as error:
        raise CommandError(f"{flag}: {error}", BAD_INPUT) from None


def _print_loss(preview: Row) -> None:
    print_preview(preview)
    if standbys := preview.get("standbys"):
        ready = sum(each["state"] == "ready" for each in standbys)
        print(f"\n{ready:,} of {counted(len(standbys), 'standby')} would be ready to stand in")
        _print_standbys(sorted(standbys, key=lambda each: each["state"] == "ready"), len(standbys))
    lost, stopped = preview["lost_streamers"], preview["streams_off_air"]
    cost = (
        f"{counted(len(stopped), 'stream')} off the air: {first_few(stopped)}" if stopped else "no stream off the air"
    )
    print()
    say(f"Losing {first_few(lost)} would put {cost}.")


def _print_overview(answer: Row) -> None:
    _print_critical(answer)
    if standbys := answer.get("standbys"):
        print(f"\n{standby_counts_in_words(standbys)}")
        _print_standbys(standbys["examples"], standbys["not_ready"])


def _print_standbys(rows: Sequence[Row], total: int) -> None:
    if shown := rows[:_STANDBYS_SHOWN]:
        print_table(["stream", "standby"], [[each["stream"], standby_in_words(each)] for each in shown])
    if total > len(shown):
        print(f"  and {total - len(shown):,} more")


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
