"""`headend agent`."""

import re
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import CommandError
from headend.cli.flags.log import LogFormat, LogFormatFlag, LogLevel, LogLevelFlag, start_log
from headend.cli.flags.names import name_parser
from headend.cli.flags.options import address_option, option, with_flags
from headend.cli.flags.ports import DEFAULT_LISTEN
from headend.cli.flags.security import Security, client_security
from headend.model.names import valid_streamer_name

if TYPE_CHECKING:
    from headend.agent.settings import Settings


def _host(text: str) -> str:
    try:
        return str(ip_address(text.strip().strip("[]")))
    except ValueError:
        if re.fullmatch(r"[A-Za-z0-9_.-]+", text.strip()):
            return text.strip()
        raise typer.BadParameter("must be a host name or an IP address, with no scheme and no port") from None


def _passphrase(file: Path) -> str:
    hint = "'--srt-passphrase-file'"
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise typer.BadParameter(f"cannot read {file}: {error.strerror}", param_hint=hint) from None
    if not re.fullmatch(r"[ -~]{10,79}", text):
        raise typer.BadParameter("must hold one line of 10 to 79 ASCII characters", param_hint=hint)
    return text


@with_flags(client_security)
def agent(
    security: Security,
    name: Annotated[str, option("name", "This streamer's name.", "NAME", parser=name_parser(valid_streamer_name))],
    server: Annotated[str, address_option("server", "The server, or its replicas.", several=True)] = DEFAULT_LISTEN,
    renderer: Annotated[
        str | None, address_option("renderer", "The renderers, if they run apart from --server.", several=True)
    ] = None,
    data: Annotated[Path, option("data", "The folder for the last config.", "DIR")] = Path("headend-agent"),
    archive: Annotated[list[Path] | None, option("archive", "A folder for recordings; one per disk.", "DIR")] = None,
    base_port: Annotated[
        int, option("base-port", "RTSP; the other listeners take the next nine.", "N", min=1, max=65526)
    ] = 8554,
    host: Annotated[str, option("host", "The address to listen on.", "ADDRESS", parser=_host)] = "127.0.0.1",
    advertise: Annotated[
        str | None, option("advertise", "Where others reach this machine.  [default: --host]", "HOST", parser=_host)
    ] = None,
    copy_kbps: Annotated[
        int,
        option("copy-kbps", "The most kbit/s at which to fetch footage from other machines; 0 for none.", "N", min=0),
    ] = 50_000,
    media_cert: Annotated[
        Path | None, option("media-cert", "Serve video and archives over TLS with this certificate chain.", "FILE")
    ] = None,
    media_key: Annotated[Path | None, option("media-key", "The key of --media-cert.", "FILE")] = None,
    srt_passphrase_file: Annotated[
        Path | None, option("srt-passphrase-file", "Encrypt SRT with the passphrase in this file.", "FILE")
    ] = None,
    log_format: LogFormatFlag = LogFormat.TEXT,
    log_level: LogLevelFlag = LogLevel.INFO,
) -> None:
    """Make this machine a streamer. It needs mediamtx and ffmpeg on PATH."""
    import asyncio
    import socket

    from headend.agent.settings import EVERY_INTERFACE, Settings, StartError
    from headend.programs.open_files import allow_many_open_files

    folders = tuple(dict.fromkeys(folder.resolve() for folder in archive or ()))
    if any("%" in str(folder) for folder in folders):
        raise typer.BadParameter("must not hold '%', which MediaMTX reads as a pattern", param_hint="'--archive'")
    if advertise in EVERY_INTERFACE:
        raise typer.BadParameter("must be an address that others can connect to", param_hint="'--advertise'")
    if (media_cert is None) != (media_key is None):
        raise typer.BadParameter("must be given together", param_hint="'--media-cert' and '--media-key'")
    settings = Settings(
        name=name,
        inventories=tuple(map(security.target, server.split(","))),
        renderers=tuple(map(security.target, (renderer or server).split(","))),
        data=data.resolve(),
        archives=folders,
        base_port=base_port,
        host=host,
        copy_kbps=copy_kbps,
        media_cert=media_cert,  # not resolved, since a renewal may point a link elsewhere
        media_key=media_key,
        media_ca=security.media_ca,
        srt_passphrase=_passphrase(srt_passphrase_file) if srt_passphrase_file else "",
        advertise=advertise or (socket.gethostname() if host in EVERY_INTERFACE else host),
    )
    start_log(log_format, log_level)
    allow_many_open_files()
    try:
        asyncio.run(_run_until_signalled(settings))
    except StartError as error:
        raise CommandError(str(error)) from None


async def _run_until_signalled(settings: "Settings") -> None:
    import asyncio
    import signal
    from contextlib import suppress

    from headend.agent.service import run_agent

    running = asyncio.current_task()
    assert running is not None
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, running.cancel)
    with suppress(asyncio.CancelledError):
        await run_agent(settings)
