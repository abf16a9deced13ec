"""Sets the fields of a stream or a streamer from a page's JSON.

A page is shown `***` in place of each secret. A mask that comes back stands for the stored part, or is refused.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.json_format import ParseDict, ParseError

from headend.console.page_request import Json
from headend.model.duration import parse_duration
from headend.model.errors import InvalidError, Violation
from headend.model.logins import source_parts
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source
from headend.v1.stream_pb2 import Stream

_NOT_SETTINGS = ("name", "etag", "status", "create_time", "update_time", "cleanup_approve_time")
_SWITCHES = {"dvr": "the stream does not record", "transcode": "the stream is not transcoded"}
_REFERER = "source_options.referer"
_KEYS = ("play_token", "publish_key")
_PLACEHOLDER_SOURCE = "rtsp://hidden.invalid"
_MASK_LEFT = f"still has {HIDDEN} in place of a hidden part: type all of the real value"


def setting_paths(descriptor: Any) -> Iterator[str]:
    """Yields the path of every setting of a message type. `dvr` and `transcode` are also settings, on or off."""
    for field in descriptor.fields:
        if field.name in _NOT_SETTINGS:
            continue
        is_group = field.message_type and field.message_type.file.package == "headend.v1" and not field.is_repeated
        if not is_group or field.name in _SWITCHES:
            yield field.name
        if is_group:
            yield from (f"{field.name}.{inner.name}" for inner in field.message_type.fields)


def set_all(entity: Any, settings: Json) -> None:
    """Sets each path to its value, where None stands for the default. Raises InvalidError with every fault."""
    violations: list[Violation] = []
    for path in sorted(settings):  # a switch comes before the fields within it
        try:
            _set(entity, path, settings[path])
        except InvalidError as error:
            violations += error.violations
        except ValueError as error:
            violations.append(Violation(path, str(error)))
    if violations:
        raise InvalidError(violations)


def unmasked_source(entry: object, stored: Sequence[str]) -> str:
    """Returns the URL that an entry of `sources` stands for, or raises ValueError.

    An entry is a URL, or `{"url", "replaces", "shown"}` for one that began as the stored source at the index
    `replaces`, which the page was shown as `shown`. Its login and its path are kept where they are still masked.
    """
    match entry:
        case str(url) | {"url": str(url), "replaces": None}:
            typed = whole = url
        case {"url": str(url), "replaces": int(index), "shown": str(shown)}:
            if not 0 <= index < len(stored) or redacted_source(stored[index]) != shown:
                raise ValueError("was changed by someone else since you began: discard your changes to see theirs")
            if url.strip() == shown:
                return stored[index]
            new, old = source_parts(url), source_parts(stored[index])
            own = new
            if (new.user, new.password) == (HIDDEN, None):
                new, own = new._replace(user=old.user, password=old.password), own._replace(user="")
            if new.rest == f"/{HIDDEN}":
                new, own = new._replace(rest=old.rest), own._replace(rest="")
            typed, whole = (url, url) if new == own else (own.url(), new.url())
        case _:
            raise ValueError("must be a URL")
    if HIDDEN in typed:
        raise ValueError(f"{_MASK_LEFT}, and write a real * as %2A")
    return whole


def without_masks(stream: Stream) -> Stream:
    """Returns a copy with stand-ins for what inventory hid from a read-only caller, since no request may hold a mask.

    Placement does not depend on secrets.
    """
    copy = Stream()
    copy.CopyFrom(stream)
    copy.sources[:] = [_PLACEHOLDER_SOURCE if HIDDEN in source else source for source in stream.sources]
    for key in _KEYS:
        if getattr(stream, key) == HIDDEN:
            setattr(copy, key, "hidden")
    if HIDDEN in stream.source_options.referer:
        copy.source_options.ClearField("referer")
    return copy


def _set(entity: Any, path: str, value: Any) -> None:
    group, _, name = path.rpartition(".")
    if path in _SWITCHES:
        if not isinstance(value, bool | None):
            raise ValueError("must be true or false")
        return getattr(entity, path).SetInParent() if value else entity.ClearField(path)  # type: ignore[no-any-return]
    if group in _SWITCHES and not entity.HasField(group):
        raise ValueError(_SWITCHES[group])
    holder = getattr(entity, group) if group else entity
    if path == "sources" and isinstance(value, list):
        value = _sources(value, entity.sources)
    elif path in (*_KEYS, _REFERER) and isinstance(value, str) and HIDDEN in value:
        stored = getattr(holder, name)
        if value != (redacted_referer(stored) if path == _REFERER else stored and HIDDEN):
            raise ValueError(_MASK_LEFT)
        value = stored
    elif path == "dvr.retention" and isinstance(value, str):
        value = f"{parse_duration(value).total_seconds():.6f}s"
    try:
        ParseDict({name: value}, holder)
    except (ParseError, OverflowError):
        raise ValueError(_expected(holder.DESCRIPTOR.fields_by_name[name], value)) from None


def _sources(entries: Sequence[object], stored: Sequence[str]) -> list[str]:
    urls, violations = [], []
    for index, entry in enumerate(entries):
        try:
            urls.append(unmasked_source(entry, stored))
        except ValueError as error:
            violations.append(Violation(f"sources[{index}]", str(error)))
    if violations:
        raise InvalidError(violations)
    return urls


def _expected(field: FieldDescriptor, value: object) -> str:
    if field.type == FieldDescriptor.TYPE_INT32 and type(value) is int:
        return "is too large"
    return "is out of range, or not of this setting's type"
