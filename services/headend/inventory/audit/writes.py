"""Completes the audit record of one of inventory's writes with what the write changed."""

from google.protobuf.message import Message

from headend.audit.calls import call_record
from headend.audit.records import add_details
from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX
from headend.inventory.api.edits import edit_message
from headend.inventory.storage.audit_log import NAMES_SHOWN
from headend.inventory.storage.edit_log import counted
from headend.inventory.storage.store import Write

# Their new values are no secret, and say more than their names.
_SWITCHES = ("approved", "cordoned", "draining", "disabled", "private")


def audit_write(write: Write, response: Message) -> None:
    """Store the record of the call that is being served, if its write has changed anything."""
    if not write.records:
        return
    record, edits = call_record(response), write.edits
    if len(edits) > 1:
        add_details(record, counted(edits))
    if len(edits) <= NAMES_SHOWN:  # the edit log has those of a larger write
        fields: dict[str, None] = {}
        for noun, _, before, after in edits:
            edit = edit_message(noun, before, after)
            new = getattr(edit, f"{noun}_after")
            fields |= {f"{f}={str(getattr(new, f)).lower()}" if f in _SWITCHES else f: None for f in edit.fields}
        add_details(record, {"fields": list(fields)})
    streams = [key.removeprefix(STREAM_PREFIX) for key in write.records if key.startswith(STREAM_PREFIX)]
    others = write.records if len(streams) < len(write.records) else ()
    streamers = [key.removeprefix(STREAMER_PREFIX) for key in others if key.startswith(STREAMER_PREFIX)]
    write.audit(record, streams or record.streams[:], streamers)
