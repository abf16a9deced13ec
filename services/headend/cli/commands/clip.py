"""`headend clip`: a range of a stream's archive as one MP4."""

import os
import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_json, warn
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
    manifest: Annotated[bool, option("manifest", "Also write FILE.json: its SHA-256, sources and gaps.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a range of a stream's archive as one MP4. It reads from whichever machines hold it, and needs ffmpeg."""
    now = datetime.now(UTC)
    start, end = parse_time("--from", since, now), parse_time("--to", until, now)
    path = _destination(output, f"{stream.replace('/', '_')}-{start:%Y%m%dT%H%M%SZ}.mp4")
    manifest_path = path.with_name(f"{path.name}.json")
    if manifest:
        _check_free(manifest_path, overwrite)

    from headend.archive import ExportError, Span, check_clip_range, export_clip
    from headend.archive.manifest import manifest_text
    from headend.cli.remote.archive import locate_archive
    from headend.cli.terminal.coverage import coverage_row, print_coverage, warn_of

    try:
        check_clip_range(start, end)
    except ValueError as error:
        raise CommandError(f"--from and --to: {error}", BAD_INPUT) from None
    located = await locate_archive(servers, stream, (start, end))
    # As on Ctrl-C, ffmpeg is stopped and the partial files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        made = await export_clip(stream, located, start, end, path, overwrite=overwrite, timeout=servers.timeout)
    except FileExistsError:
        raise _exists(path, overwrite) from None
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
    except ExportError as error:
        raise CommandError(str(error)) from None
    if manifest:
        try:
            manifest_path.write_text(manifest_text(stream, Span(start, end), made, path, now))
        except OSError as error:
            raise CommandError(f"wrote {path}, but cannot write {manifest_path}: {error.strerror}") from None
    elif manifest_path.exists():
        warn(f"{manifest_path} does not describe the new file: pass --manifest to replace it too")
    if as_json:
        coverage = coverage_row(made.stretches, made.gaps, made.unreachable)
        files = {"file": str(path)} | ({"manifest": str(manifest_path)} if manifest else {})
        print_json({"stream": stream, **files, **coverage, "reencoded": made.reencoded})
    else:
        how = ", re-encoded because the format changes" if made.reencoded else ""
        print(f"wrote {path} with {counted(len(made.gaps), 'gap')}{how}")
        if manifest:
            print(f"wrote its manifest to {manifest_path}")
        print_coverage(made.stretches, made.gaps, made.unreachable)
    warn_of(made.unreachable)


def _check_free(path: Path, overwrite: bool) -> None:
    if os.path.lexists(path) and not (overwrite and path.is_file()):
        raise _exists(path, overwrite)


def _exists(path: Path, overwrite: bool) -> CommandError:
    hint = "choose another name with --output" + ("" if overwrite else ", or pass --overwrite")
    return CommandError(f"{path} exists: {hint}", BAD_INPUT)


def _destination(output: Path | None, default_name: str) -> Path:
    if output is None or output.is_dir():
        return (output or Path()) / default_name
    if output == Path("-"):
        raise CommandError("--output: an MP4 cannot go to standard output; name a file", BAD_INPUT)
    if not output.parent.is_dir():
        raise CommandError(f"--output: there is no folder {output.parent}", BAD_INPUT)
    return output
