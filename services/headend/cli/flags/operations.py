"""The flags of the operations service."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from headend.cli.flags.options import duration_option, option

_LONGEST_LEASE = timedelta(seconds=30)
_LONGEST_FINISH = timedelta(seconds=22)  # handing back and closing must fit in the 30 s that supervisors allow


@dataclass(frozen=True)
class OperationsFlags:
    """The flags of `up` and `serve` that only the operations service reads."""

    stores: Annotated[Path | None, option("stores", "Operations: a file that names blob stores.", "FILE")] = None
    transforms: Annotated[Path | None, option("transforms", "Operations: a file that defines transforms.", "FILE")] = (
        None
    )
    public_url: Annotated[
        str, option("public-url", "Where others reach the web port, as in links.  [default: --http]", "URL")
    ] = ""
    trace_url: Annotated[
        str, option("trace-url", "Operations: a failure's link to its trace, with {trace_id} in it.", "URL")
    ] = ""
    encodes: Annotated[int, option("encodes", "Operations: how many encodes run here at once.", "N", min=0)] = 1
    transfers: Annotated[
        int, option("transfers", "Operations: how many copies and exports run here at once.", "N", min=0)
    ] = 4
    lease: Annotated[
        timedelta, duration_option("lease", "Operations: how long a crashed worker keeps its work.", "15s")
    ] = timedelta(seconds=15)
    finish_within: Annotated[
        timedelta, duration_option("finish-within", "Operations: how long work may go on after SIGTERM.", "20s")
    ] = timedelta(seconds=20)

    def check_operations(self) -> None:
        if not timedelta(seconds=1) <= self.lease <= _LONGEST_LEASE:
            raise typer.BadParameter(f"must be from 1s to {_LONGEST_LEASE.seconds}s", param_hint="'--lease'")
        if self.finish_within > _LONGEST_FINISH:
            raise typer.BadParameter(f"must be at most {_LONGEST_FINISH.seconds}s", param_hint="'--finish-within'")
        if self.public_url and not self.public_url.startswith(("http://", "https://")):
            raise typer.BadParameter("must begin with http:// or https://", param_hint="'--public-url'")
