"""Refuses an operator's write that would delete footage, or change more of a streamer than its cordon and its drain.

It judges what a write has changed, before the commit, and not the request. So an update, an apply, a prune, an import
and an undo all meet the same limits, as will any RPC that is added. So does the work of an orchestrator's operation,
although it is done with an admin's token.
"""

from collections.abc import Collection, Iterator

from sqlalchemy import select

from headend.inventory.storage import earlier_retentions
from headend.inventory.storage.former_names import holders
from headend.inventory.storage.store import Write
from headend.inventory.storage.tables import STREAM
from headend.model.stream import Dvr
from headend.rpc.refusal import denied
from headend.rpc.tokens import TokenRole
from headend.sql.bulk import batches, keeping_alive
from headend.v1.stream_pb2 import WHEN_FULL_OVERWRITE, Stream
from headend.v1.streamer_pb2 import Streamer

_LIMITED = (TokenRole.OPERATOR, TokenRole.ORCHESTRATOR)


def check_limits(write: Write, role: str) -> None:
    """Raise PERMISSION_DENIED, which rolls the write back, if it does what someone of this role may not."""
    if role in _LIMITED and (what := next(_for_admins(write), None)):
        raise denied(f"an {role} may not {what}. Nothing was stored: ask an admin")


def _for_admins(write: Write) -> Iterator[str]:
    created, deleted, started = set(), set(), set()
    for noun, name, before, after in keeping_alive(write.sql, write.edits):
        if noun == "streamer":
            if before is None or after is None or _without_switches(before) != _without_switches(after):
                yield f"change the streamer {name!r}, other than to cordon or drain it"
        elif before is None:
            created.add(name)
        else:
            old, new = Stream.FromString(before), None if after is None else Stream.FromString(after)
            if harm := _harm(old, new):
                yield f"{harm} {name!r}, since that deletes footage"
            if new is None:
                deleted.add(name)
            elif new.HasField("dvr") and not old.HasField("dvr"):
                started.add(name)
                if _overwrites(new):
                    yield f"allow overwriting of {name!r}, since that deletes footage"
    shortened = select(STREAM).where(STREAM.c.earlier_retentions.is_not(None))
    for names in batches([*created, *started]):
        for row in write.sql.execute(shortened.where(STREAM.c.name.in_(names))).all():
            if earlier_retentions.of_row(row):
                yield f"record {row.name!r} with a shorter retention than it had, since that deletes footage"
    # A new stream's settings apply to what lies under its name, and a delete ends the wait for `approve-cleanup`.
    for name in _with_footage(write, created | deleted):
        yield f"{'create' if name in created else 'delete'} {name!r}, since streamers hold footage under that name"


def _harm(old: Stream, new: Stream | None) -> str:
    """Say how an edit, or a delete, would end a stream's recordings early. Returns nothing if it would not."""
    if not old.HasField("dvr"):
        return ""
    if new is None:
        return "delete"
    if not new.HasField("dvr"):
        return "switch off the recording of"
    if _retention(new) < _retention(old):
        return "shorten the retention of"
    if _overwrites(new) and not _overwrites(old):
        return "allow overwriting of"
    if _overwrites(new) and new.priority != old.priority:  # it decides whose footage goes first
        return "change the priority of the overwritten stream"
    return ""


def _retention(stream: Stream) -> float:
    return (stream.dvr.retention.ToTimedelta() or Dvr().retention).total_seconds()


def _overwrites(stream: Stream) -> bool:
    return stream.dvr.when_full == WHEN_FULL_OVERWRITE


def _without_switches(settings: bytes) -> Streamer:
    streamer = Streamer.FromString(settings)
    streamer.cordoned = streamer.draining = False
    return streamer


def _with_footage(write: Write, names: Collection[str]) -> list[str]:
    """Return those of the streams of which a streamer has reported an archive, under a former name too."""
    if not names:
        return []
    former = write.sql.execute(select(STREAM.c.name, STREAM.c.renamed_to).where(STREAM.c.renamed_to.is_not(None)))
    owners = {name: name for name in names} | {name: owner for name, owner in former if owner in names}
    return sorted(owners[name] for name in holders(write.sql, owners))
