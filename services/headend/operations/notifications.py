"""Reads a store's notification that a blob was created or deleted, as a request for an operation that reports it.

The operation's source and id come from the notification, so one that is delivered twice is a duplicate.
"""

import hashlib
import uuid
from typing import Any
from urllib.parse import quote, unquote_plus

from headend.operations.protocol import (
    CONTEXT,
    DEFAULT_VERSION,
    NOTIFICATION,
    Json,
    Request,
    UnreadableError,
    dumps,
    loads,
)

CREATED, DELETED = f"{NOTIFICATION}blob.created", f"{NOTIFICATION}blob.deleted"

_AZURE = {"Microsoft.Storage.BlobCreated": CREATED, "Microsoft.Storage.BlobDeleted": DELETED}
_STILL_EMPTY = ("CreateFile", "SftpCreate")  # another event follows when the content is there
_S3 = "aws.s3"
_COPIES = ("ObjectCreated:Copy", "ObjectCreated:CompleteMultipartUpload")
_PERMANENT = ("ObjectRemoved:Delete", "LifecycleExpiration:Delete")
_S3_NAMES = dict.fromkeys(("ObjectCreated:Put", "ObjectCreated:Post", *_COPIES), CREATED) | dict.fromkeys(
    (*_PERMANENT, *(f"{name}MarkerCreated" for name in _PERMANENT)), DELETED
)


def notification(kind: str, source: str, identity: Any, uri: str, **more: Any) -> Request:
    """Returns the request to report a change. `identity` is JSON that tells it from the source's other changes."""
    request_id = hashlib.sha256(dumps([kind, uri, identity]).encode()).hexdigest()[:32]
    return Request(request_id, source, kind, DEFAULT_VERSION, "", {"blobUri": uri, CONTEXT: {}, **more})


def unpacked(event: Json) -> list[Json]:
    """Returns an S3 message, which has no type and may hold several records, as events. Any other stays as it is."""
    if "eventtype" in event or "specversion" in event:
        return [event]
    if isinstance(records := event.get("records"), list):
        return [{"eventtype": _S3, "data": record} for record in records]
    if event.get("source") == _S3 and isinstance(event.get("detail"), dict):
        return [{"eventtype": _S3, "data": _from_event_bridge(event.get("detail-type"), event["detail"])}]
    return [{"eventtype": "s3:TestEvent"}] if event.get("event") == "s3:TestEvent" else [event]


def notification_in(kind: str, source: str, event: Json, data: Any) -> Request | None:
    """Returns the request for an event, or None if it tells of no blob's arrival or end. Raises UnreadableError."""
    if kind == _S3:
        return _from_s3(data)
    if kind not in _AZURE or _text(data, "api") in _STILL_EMPTY:
        return None
    if not (url := _text(data, "url")):
        raise UnreadableError(f"{kind} needs data.url")
    fields = {"blobUri": url, CONTEXT: _context(_text(data, "clientRequestId"))}
    return Request(event.get("id") or "", source, _AZURE[kind], DEFAULT_VERSION, "", fields)


def _context(client_request_id: str) -> Json:
    """Reads the context as Gridwich does: a writer passes it to Azure in the header `x-ms-client-request-id`."""
    try:
        if isinstance(context := loads(client_request_id), dict):
            return context
    except UnreadableError:
        pass
    try:
        return {"~GUID": str(uuid.UUID(client_request_id))}
    except ValueError:
        return {"~special": client_request_id} if client_request_id.strip() else {}


def _from_s3(record: Any) -> Request | None:
    if (name := _text(record, "eventName").removeprefix("s3:")) not in _S3_NAMES:
        return None
    bucket, key = _text(record, "s3", "bucket", "name"), _text(record, "s3", "object", "key")
    if not (bucket and key):
        raise UnreadableError("an S3 notification needs its bucket's name and its object's key")
    if (path := unquote_plus(key)).endswith("/"):  # what a console writes to show an empty folder
        return None
    version = _text(record, "s3", "object", "versionId")
    # The sequencer is the same in every delivery, by any way, but not every server sends one.
    identity = _text(record, "s3", "object", "sequencer") or [_text(record, "eventTime"), version]
    uri = f"s3://{bucket}/{quote(path, errors='replace')}"
    more = {"copied": name in _COPIES, "oneVersion": bool(version) and name in _PERMANENT}
    return notification(_S3_NAMES[name], _S3, identity, uri, **more)


def _from_event_bridge(kind: Any, detail: Json) -> Json:
    """Rewrites an event of Amazon EventBridge as the record that S3 itself would send."""
    name = ""
    if kind == "Object Created":
        name = f"ObjectCreated:{_text(detail, 'reason').removesuffix('Object').replace('POST ', 'Post')}"
    elif kind == "Object Deleted":
        name = "ObjectRemoved:Delete" + "MarkerCreated" * (detail.get("deletion-type") == "Delete Marker Created")
    fields = {"key": "key", "sequencer": "sequencer", "versionId": "version-id"}
    its = {ours: _text(detail, "object", theirs) for ours, theirs in fields.items()}
    return {"eventName": name, "s3": {"bucket": detail.get("bucket"), "object": its}}


def _text(value: Any, *path: str) -> str:
    """Returns the string at a path in JSON, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
