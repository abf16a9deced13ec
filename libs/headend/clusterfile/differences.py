"""Lists the settings in which two versions of a stream or a streamer differ, and shows no secret."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from headend.clusterfile.editing import E
from headend.clusterfile.writing import settings_of
from headend.model.logins import source_parts
from headend.model.names import HIDDEN
from headend.model.stream import Stream
from headend.model.urls import redacted_referer, redacted_source


def differences(before: E | None, after: E | None) -> list[dict[str, Any]]:
    """Returns a row for each setting that differs, or one row with no `field` for a creation or a deletion.

    `hidden` names the parts that differ although `before` and `after` mask them.
    """
    if before == after or (entity := after or before) is None:
        return []
    about = {"kind": "stream" if isinstance(entity, Stream) else "streamer", "name": entity.name}
    if before is None or after is None:
        action = "create" if before is None else "delete"
        return [about | {"action": action, "field": None, "before": None, "after": None, "hidden": []}]
    return [
        about
        | {"action": "change", "field": field, "before": _masked(field, old), "after": _masked(field, new)}
        | {"hidden": _hidden_parts(field, old, new)}
        for field, old, new in _changed("", settings_of(before, defaults=True), settings_of(after, defaults=True))
    ]


def as_a_reader_sees(stream: Stream) -> Stream:
    """Returns the stream as the server shows it to a read-only caller."""
    return replace(
        stream,
        sources=tuple(map(redacted_source, stream.sources)),
        play_token=stream.play_token and HIDDEN,
        publish_key=stream.publish_key and HIDDEN,
        source_options=replace(stream.source_options, referer=redacted_referer(stream.source_options.referer)),
    )


def _changed(path: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from _changed(f"{path}.{key}" if path else key, old[key], new[key])
    elif path == "sources":
        for index, pair in enumerate(zip_longest(old, new)):
            yield from _changed(f"sources[{index}]", *pair)
    else:
        yield path, old, new


def _masked(field: str, value: Any) -> Any:
    if value and field.startswith("sources["):
        return redacted_source(value)
    if value and field in ("play_token", "publish_key"):
        return HIDDEN
    return redacted_referer(value) if field == "source_options.referer" else value


def _hidden_parts(field: str, old: Any, new: Any) -> list[str]:
    if not (old and new):
        return []
    if field.startswith("sources["):
        was, now = source_parts(old), source_parts(new)
        pairs = {"user": (was.user, now.user), "password": (was.password, now.password), "path": (was.rest, now.rest)}
        if parts := [part for part, (one, other) in pairs.items() if one != other]:
            return parts
    return ["value"] if _masked(field, old) == _masked(field, new) else []
