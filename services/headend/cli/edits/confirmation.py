"""The one step between working out a write and making it: preview it, print its warnings, and ask or refuse.

| The write would do harm, or its effect is not known | Result |
|---|---|
| with --refuse-harm | It is refused, also with --yes |
| with --yes | It goes ahead |
| on a terminal | The operator is asked, and asked again if the harm has grown by the time of the answer |
| in a script | It goes ahead if the command has `scripts_go_ahead`, and otherwise needs --yes |
"""

import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Annotated

from headend.cli.exits import BAD_INPUT, HARMFUL, CommandError
from headend.cli.flags.client import Servers
from headend.cli.flags.options import option
from headend.cli.terminal.confirmation import confirm
from headend.cli.terminal.layout import print_dry_run, print_warnings
from headend.cli.terminal.output import Row, warn

RefuseHarm = Annotated[
    bool, option("refuse-harm", "Change nothing, and exit 4, if streams would stop or footage would go.")
]
Preview = Callable[[], Awaitable[Row]]

# A kind that a newer server adds counts as harm.
_HARMLESS = ("unknown_label", "archive_too_small", "shared_zone")
_REPEATED = ("unknown_label",)  # by placement, after the write
UNASKED_WAIT_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Consent:
    """Holds what the flags say about a harmful write. `scripts_go_ahead` is for commands that never needed --yes."""

    yes: bool = False
    refuse_harm: bool = False
    scripts_go_ahead: bool = False


@dataclass(frozen=True, slots=True)
class Confirmed:
    """Holds the warnings of a write that may go ahead.

    `harm` has been printed. `advice` is no reason to ask or to refuse. `revision` is that of the
    preview on which an answer or --refuse-harm rests: pass it to an apply as `preview_revision`.
    """

    harm: Sequence[Row] = ()
    advice: Sequence[Row] = ()
    revision: int | None = None


async def confirm_write(
    servers: Servers, preview: Preview, question: str, consent: Consent, *, always_ask: bool = False
) -> Confirmed:
    """Previews a write and prints its warnings. Returns if the write may go ahead, and otherwise ends the command."""
    unasked = consent.yes or (consent.scripts_go_ahead and not sys.stdin.isatty())
    if unasked and not consent.refuse_harm:
        found = await _preview_if_ready(servers, preview) or Confirmed()
        show_warnings([*found.harm, *_unrepeated(found)])
        return replace(found, revision=None)
    seen = await _preview_if_known(servers, preview)
    if consent.refuse_harm:
        _refuse_harm(seen)
    if seen is not None and not seen.harm and (unasked or not always_ask):
        show_warnings(_unrepeated(seen))
        return seen if consent.refuse_harm else replace(seen, revision=None)
    while True:
        agreed = seen or Confirmed()
        show_warnings([*agreed.harm, *agreed.advice])
        confirm(question, yes=False)
        seen = await _preview_if_known(servers, preview)
        if consent.refuse_harm:
            _refuse_harm(seen)
        if seen is None:
            return agreed
        if _subjects(seen) <= _subjects(agreed):
            return seen
        warn("the cluster has changed while you were asked, and this would do more harm than was shown")
        # What is new comes first, where the limit on printed warnings does not hide it.
        known = _subjects(agreed)
        seen = replace(seen, harm=sorted(seen.harm, key=lambda row: _subject(row) in known))


def finish_dry_run(preview: Row, consent: Consent, *, as_json: bool) -> None:
    """Prints a preview, and ends the command as --refuse-harm would end the real one."""
    print_dry_run(preview, as_json=as_json)
    check_dry_run(preview, consent)


def check_dry_run(preview: Row, consent: Consent) -> None:
    if consent.refuse_harm and _sorted_warnings(preview).harm:
        raise CommandError("--refuse-harm refuses this change", HARMFUL)


def show_warnings(rows: Sequence[Row]) -> None:
    """Prints warnings on standard error, which leaves a command's results as scripts expect them."""
    sys.stdout.flush()
    with redirect_stdout(sys.stderr):
        print_warnings(rows)


def _refuse_harm(seen: Confirmed | None) -> None:
    if seen is None:
        raise CommandError("nothing was changed: --refuse-harm needs placement's preview")
    if seen.harm:
        show_warnings([*seen.harm, *seen.advice])
        raise CommandError("nothing was changed: --refuse-harm refuses this change", HARMFUL)


async def _preview_if_known(servers: Servers, preview: Preview) -> Confirmed | None:
    """Previews a write. It returns None if placement cannot tell, and raises if the write itself could not be made."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.inventory import latest_revision

    try:
        return _sorted_warnings(await preview())
    except CommandError as error:
        if error.exit_code == BAD_INPUT:
            raise
        async with inventory_client(servers) as client:
            await latest_revision(client)
        warn(f"what would follow is not known: {error}")
        return None


async def _preview_if_ready(servers: Servers, preview: Preview) -> Confirmed | None:
    """Previews a write that goes ahead in any case, so a placement that is down must not hold it up or fail it."""
    from headend.cli.remote.client import inventory_client, placement_client
    from headend.cli.remote.inventory import latest_revision
    from headend.cli.remote.placement import wait_until_planned

    brief = replace(servers, timeout=min(servers.timeout, UNASKED_WAIT_SECONDS))
    revision = None
    try:
        async with inventory_client(brief) as client:
            revision = await latest_revision(client)
        async with placement_client(brief) as client:
            await wait_until_planned(client, revision)
        return _sorted_warnings(await preview())
    except CommandError as error:
        # The write itself reports bad input, and an inventory that is down.
        if revision is not None and error.exit_code != BAD_INPUT:
            warn(f"what would follow is not known: {error}")
        return None


def _sorted_warnings(preview: Row) -> Confirmed:
    harm = [row for row in preview["warnings"] if row["kind"] not in _HARMLESS]
    return Confirmed(harm, [row for row in preview["warnings"] if row["kind"] in _HARMLESS], preview["revision"])


def _unrepeated(seen: Confirmed) -> list[Row]:
    return [row for row in seen.advice if row["kind"] not in _REPEATED]


def _subject(warning: Row) -> tuple[str, str, str]:
    return warning["kind"], warning["stream"], warning["streamer"]


def _subjects(seen: Confirmed) -> set[tuple[str, str, str]]:
    return set(map(_subject, seen.harm))
