"""What the audit log says of a request: its type, and the names, times and addresses in its data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from headend.audit.records import new_record, storable
from headend.operations.protocol import Request, folded
from headend.v1.audit_pb2 import Actor, AuditRecord

# A record of a topic does not say who wrote it.
KAFKA = Actor(name="kafka")

# By their folded names. Anything else is left out, such as a stream's sources and a blob's metadata.
_RECORDED = {
    folded(name): name
    for name in (
        *("name", "id", "from", "to", "overwrite", "account", "key_name", "storage_account_name", "container_name"),
        *("access_type", "access_tier", "sec_to_live", "locator_name", "streaming_policy_name", "transform_name"),
        *("blob_uri", "container_uri", "source_uri", "destination_uri", "output_container", "stream", "prefix"),
    )
}
_NESTED = ("stream", "inputs")
_MOST_VALUES = 10
_LOGIN_OR_QUERY = re.compile(r"(?<=//)[^/]*@|[?#].*", re.DOTALL)  # a signed URL has its signature in the query


def request_record(request: Request, actor: Actor) -> AuditRecord:
    """Returns the record of a request whose data its handler has accepted."""
    details: defaultdict[str, list[object]] = defaultdict(list)
    for name, value in _values(request.data):
        is_address = name.endswith("_uri") or name == "output_container"
        if value and len(details[name]) < _MOST_VALUES:
            details[name].append(_LOGIN_OR_QUERY.sub("", str(value)) if is_address else value)
    noun = request.event_type.split(".")[1]
    streams = details.pop("name" if noun == "stream" else "stream", [])
    streamers = details.pop("name", []) if noun == "streamer" else []
    record = new_record(actor, request.event_type, request.id, map(str, streams), {**details, "source": request.source})
    record.streamers.extend(storable(str(name)) for name in streamers)
    return record


def _values(data: Any) -> Iterator[tuple[str, object]]:
    for key, value in data.items() if isinstance(data, dict) else ():
        if isinstance(value, dict | list):
            if folded(key) in _NESTED:
                for part in value if isinstance(value, list) else [value]:
                    yield from _values(part)
        elif name := _RECORDED.get(folded(key)):
            yield name, value
