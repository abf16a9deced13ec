"""`headend explain`: why a stream is where it is, or nowhere."""

from typing import Annotated

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.flags.options import option
from headend.cli.terminal.health import health_lines
from headend.cli.terminal.layout import print_warnings
from headend.cli.terminal.output import Row, print_json, print_table, say, share
from headend.cli.terminal.progress import progress
from headend.model.wording import counted

_VERDICTS_SHOWN = 20
_MACHINE_CAUSES = frozenset({"offline", "edge", "not_approved", "no_archive"})  # which no hold overrides


@client_command
async def explain(
    servers: Servers,
    stream: StreamName,
    verdicts: Annotated[
        int | None,
        option(
            "verdicts",
            f"How many streamers to show for each role; 0 means all.  [default: {_VERDICTS_SHOWN}; all with --json]",
            "N",
            min=0,
            max=2**31 - 1,
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say why a stream is where it is, or nowhere.

    For each role it lists the holders, then the streamers that could take it with the best first, then the others
    with the nearest miss first. Network and CPU are what the streamer would carry with the role, against its limits.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.explanation import explain_stream
    from headend.cli.remote.retention import pending_in_words, pending_retention

    if verdicts is None:
        verdicts = 0 if as_json else _VERDICTS_SHOWN
    with progress(f"asking about {stream}"):
        async with placement_client(servers) as client:
            explanation = await explain_stream(client, stream, verdicts)
        pending = explanation["pending_retention"] = await pending_retention(servers, stream)
    if as_json:
        print_json(explanation)
        return
    say(explanation["summary"])
    for line in health_lines(explanation["health"]) if explanation["health"] else ():
        say(line)
    if pending:
        say(pending_in_words(stream, pending))
    for stage in explanation["stages"]:
        if stage["error"]:
            say(f"{stage['streamer']} reports: {stage['error']}")
    for each in explanation["unreadable_archives"]:
        unless = "" if _MACHINE_CAUSES.intersection(each["codes"]) else " unless it is on hold"
        say(f"Footage on {each['streamer']} cannot be read{unless}: {each['message']}. To read it, {each['cure']}.")
    print_warnings(explanation["warnings"])
    stages = {stage["streamer"]: stage["stage"] for stage in explanation["stages"]}
    for role in explanation["roles"]:
        print()
        _print_role(role, stages)


def _print_role(role: Row, stages: dict[str, str]) -> None:
    say(f"{role['role']}: {role['summary']}")
    if role["verdicts"]:
        heading = ["streamer", "verdict", "streams", "kbit/s", "cpu %", "archive %", "why"]
        print_table(heading, [_cells(verdict, stages) for verdict in role["verdicts"]])
    if role["omitted_verdicts"]:
        print(f"  and {counted(role['omitted_verdicts'], 'more streamer')}; --verdicts 0 shows all")
        if role["reasons"]:
            print("  turned down in all:", ", ".join(f"{n:,} {reason}" for reason, n in role["reasons"].items()))


def _cells(verdict: Row, stages: dict[str, str]) -> list[str]:
    streamer = verdict["streamer"]
    if verdict["holds"]:
        outcome = f"holds ({stages[streamer]})" if streamer in stages else "holds"
    else:
        outcome = verdict["reason"] or (f"could (#{verdict['rank']})" if verdict["rank"] else "could")
    return [
        streamer,
        outcome,
        share(verdict["streams"], verdict["stream_limit"]),
        share(verdict["network_kbps"], verdict["network_limit_kbps"]),
        share(verdict["cpu_percent"], verdict["cpu_limit_percent"]),
        share(verdict["dvr_percent"], verdict["dvr_limit_percent"]),
        verdict["detail"],
    ]
