"""`headend clip`: a range of a stream's archive as one MP4."""

import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_json
from headend.cli.terminal.times import TIME_FORMS, parse_time
from headend.model.wording import counted


@client_command
async def clip(
    servers: Servers,
    stream: StreamName,
    since: Annotated[str, option("from", TIME_FORMS, "TIME")],
    until: Annotated[str, option("to", "The end, in the same forms; at most 6h after --from.", "TIME")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            envvar="HEADEND_OUTPUT",
            metavar="FILE",
            help="The file to write, or a folder for it.  [default: STREAM-TIME.mp4]",
        ),
    ] = None,
    overwrite: Annotated[bool, option("overwrite", "Replace the file if it exists.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a range of a stream's archive as one MP4. It reads from whichever machines hold it, and needs ffmpeg."""
    now = datetime.now(UTC)
    start, end = parse_time("--from", since, now), parse_time("--to", until, now)
    path = _destination(output, f"{stream.replace('/', '_')}-{start:%Y%m%dT%H%M%SZ}.mp4")

    from headend.archive import ExportError, check_clip_range, export_clip
    from headend.cli.remote.archive import locate_archive
    from headend.cli.terminal.coverage import coverage_row, print_coverage, warn_of

    try:
        check_clip_range(start, end)
    except ValueError as error:
        raise CommandError(f"--from and --to: {error}", BAD_INPUT) from None
    located = await locate_archive(servers, stream)
    # As on Ctrl-C, ffmpeg is stopped and the partial files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        made = await export_clip(stream, located, start, end, path, overwrite=overwrite, timeout=servers.timeout)
    except FileExistsError:
        hint = "choose another name with --output" + ("" if overwrite else ", or pass --overwrite")
        raise CommandError(f"{path} exists: {hint}", BAD_INPUT) from None
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
    except ExportError as error:
        raise CommandError(str(error)) from None
    if as_json:
        coverage = coverage_row(made.stretches, made.gaps, made.unreachable)
        print_json({"stream": stream, "file": str(path), **coverage, "reencoded": made.reencoded})
    else:
        how = ", re-encoded because the format changes" if made.reencoded else ""
        print(f"wrote {path} with {counted(len(made.gaps), 'gap')}{how}")
        print_coverage(made.stretches, made.gaps, made.unreachable)
    warn_of(made.unreachable)


def _destination(output: Path | None, default_name: str) -> Path:
    if output is None or output.is_dir():
        return (output or Path()) / default_name
    if output == Path("-"):
        raise CommandError("--output: an MP4 cannot go to standard output; name a file", BAD_INPUT)
    if not output.parent.is_dir():
        raise CommandError(f"--output: there is no folder {output.parent}", BAD_INPUT)
    return output
