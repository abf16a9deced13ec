"""The fields of the cluster file. Their types are here; what values they may take is for the model to check."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from operator import attrgetter
from typing import Any

from headend.clusterfile.errors import FieldPath
from headend.clusterfile.secrets import placeholder_secrets, secret_text
from headend.clusterfile.tree import Tree
from headend.clusterfile.values import boolean, describe, duration, integer, keyword, number, percent, text
from headend.clusterfile.walk import Fields, HiddenKey, Nested, Walk
from headend.model import bounds
from headend.model.cluster import Cluster
from headend.model.errors import quoted
from headend.model.layout import Assignment, Role
from headend.model.logins import encoded_password, source_parts
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.model.stream import (
    Channel,
    Device,
    Dvr,
    Preemption,
    Rendition,
    RtspTransport,
    SourceOptions,
    Stream,
    Transcode,
    VideoCodec,
    WhenFull,
)
from headend.model.streamer import Connection, Kind, Limits, Status, Streamer
from headend.model.validation import valid_status, valid_stream, valid_streamer

_role = keyword(Role)


def _record(make: Callable[..., object], table: Fields) -> Nested:
    return Nested(lambda walk, value, path: make(**walk.fields(value, path, table)))


_SECRET = Nested(lambda walk, value, _: secret_text(value, walk.secrets))
_SOURCE: Fields = {"url": _SECRET, "password": _SECRET, "encoded_password": _SECRET}


def _source(walk: Walk, value: Tree, path: FieldPath) -> str:
    """Reads a URL, a reference to one, or a URL and its password."""
    if not isinstance(value, dict) or not value.keys() & _SOURCE.keys():
        return secret_text(value, walk.secrets)
    before = len(walk.problems)
    given = walk.fields(value, path, _SOURCE, ("url",))
    if len(walk.problems) > before:
        return ""
    if len(given) != 2:
        raise ValueError("needs either password or encoded_password beside its url")
    if walk.secrets is placeholder_secrets:
        return str(given["url"])
    parts = source_parts(given["url"])
    if not parts.has_login or parts.password:
        raise ValueError("needs a url with a user and no password, as in rtsp://admin@camera/main")
    password = given.get("encoded_password") or encoded_password(given["password"])
    if any(character in password for character in "/?#"):
        raise ValueError("has a '/', '?' or '#' in its encoded_password: give it as password instead")
    return parts._replace(password=password).url()


def _texts(most: int, read_item: Callable[[Walk, Tree, FieldPath], str] = lambda _, item, __: text(item)) -> Nested:
    def read(walk: Walk, value: Tree, path: FieldPath) -> tuple[str, ...]:
        before = len(walk.problems)
        texts = walk.items(value, path, partial(read_item, walk), most)
        # With an item left out, the model would name the wrong indexes.
        return tuple(texts) if len(walk.problems) == before else ()

    return Nested(read)


_RENDITION: Fields = {"height": integer, "video_kbps": integer}


def _renditions(walk: Walk, value: Tree, path: FieldPath) -> tuple[Rendition, ...]:
    """Reads a list of renditions, or the text that stands for one in a flag or a table's cell."""
    if isinstance(value, str):
        pairs = [re.fullmatch(r"\s*(\d+)p?\s*:\s*(\d+)\s*", part) for part in re.split("[,;]", value)]
        if not all(pairs):
            raise ValueError("must be a list of {height, video_kbps}, or text such as 720:2500,360:700")
        value = [dict(zip(_RENDITION, pair.groups(), strict=True)) for pair in pairs if pair]
    before, read = len(walk.problems), partial(walk.fields, table=_RENDITION, required=tuple(_RENDITION))
    given = walk.items(value, path, read, bounds.MAX_RENDITIONS)
    return tuple(Rendition(**each) for each in given) if len(walk.problems) == before else ()


def _stream_name(value: Tree) -> str:
    return valid_stream_name(text(value))


def _archives(walk: Walk, value: Tree, path: FieldPath) -> frozenset[str]:
    return frozenset(walk.items(value, path, lambda item, _: _stream_name(item), bounds.MAX_ARCHIVES))


def _running(walk: Walk, value: Tree, path: FieldPath) -> dict[str, Role]:
    if not isinstance(value, dict):
        raise ValueError(f"must map streams to roles, as in {{cam: ingest}}, and not be {describe(value)}")
    running = {}
    for name, role in value.items():
        try:
            running[_stream_name(name)] = _role(role)
        except ValueError as error:
            walk.note((*path, name if quoted(name) == repr(name) else HiddenKey(name)), str(error))
    return running


_LIMITS: Fields = {"streams": integer, "network_kbps": integer, "dvr_percent": percent, "cpu_percent": percent}
_STATUS: Fields = {
    "connection": keyword(Connection),
    "gpus": integer,
    "archive_disks": integer,
    "archive_gb": number,
    "archive_failing": boolean,
    "knows_standby": boolean,
    "cpu_percent": percent,
    "network_kbps": number,
    "dvr_percent": percent,
    "archives": Nested(_archives),
    "running": Nested(_running),
}
_STREAMER: Fields = {
    "name": text,
    "kind": keyword(Kind),
    "namespace": text,
    "labels": _texts(bounds.MAX_LABELS),
    "zone": text,
    "approved": boolean,
    "cordoned": boolean,
    "draining": boolean,
    "private_url": text,
    "public_url": text,
    "limits": _record(Limits, _LIMITS),
    "status": _record(Status, _STATUS),
}
_TRANSCODE: Fields = {
    "device": keyword(Device),
    "video_codec": keyword(VideoCodec),
    "video_kbps": integer,
    "width": integer,
    "height": integer,
    "fps": integer,
    "audio_kbps": integer,
    "renditions": Nested(_renditions),
}
_DVR: Fields = {"retention": duration, "backups": integer, "when_full": keyword(WhenFull)}
_SOURCE_OPTIONS: Fields = {
    "user_agent": text,
    "referer": _SECRET,
    "rtsp_transport": keyword(RtspTransport),
    "program": integer,
    "tls_fingerprint": text,
}
_CHANNEL: Fields = {"id": text, "number": text, "logo_url": text, "group": text}
_STREAM: Fields = {
    "name": text,
    "sources": _texts(bounds.MAX_SOURCES, _source),
    "title": text,
    "namespace": text,
    "labels": _texts(bounds.MAX_LABELS),
    "disabled": boolean,
    "priority": integer,
    "preemption": keyword(Preemption),
    "standby": boolean,
    "transcode": _record(Transcode, _TRANSCODE),
    "dvr": _record(Dvr, _DVR),
    "bitrate_kbps": integer,
    "cpu_percent": percent,
    "private": boolean,
    "play_token": _SECRET,
    "publish_key": _SECRET,
    "source_options": _record(SourceOptions, _SOURCE_OPTIONS),
    "channel": _record(Channel, _CHANNEL),
}
_DEFAULTS = {field.name: field.default for field in fields(Stream)} | {"name": ""}
_values_of: Callable[[Stream], tuple[Any, ...]] = attrgetter(*_DEFAULTS)
_ASSIGNMENT: Fields = {
    "stream": _stream_name,
    "streamer": lambda value: valid_streamer_name(text(value)),
    "role": _role,
}


def cluster_from_tree(walk: Walk, root: Tree) -> Cluster:
    """Builds a cluster from a parsed file. Discard the result if `walk` has noted a problem."""
    if isinstance(root, dict):
        root = {key: value for key, value in root.items() if not key.startswith("x-")}
    statuses: dict[str, Status] = {}
    unmentioned: dict[str, set[str]] = {"cordoned": set(), "draining": set()}
    table: Fields = {
        "streamers": _entries(partial(_streamer, walk, {}, statuses, unmentioned), bounds.MAX_STREAMERS),
        "streams": _entries(partial(_stream, walk, {}), bounds.MAX_STREAMS),
        "assignments": _entries(partial(_assignment, walk, {}), bounds.MAX_ASSIGNMENTS),
    }
    try:
        lists = walk.fields(root, (), table)
        cordoned, draining = map(frozenset, unmentioned.values())
        cluster = Cluster(**lists, statuses=statuses, keep_cordoned=cordoned, keep_draining=draining)
    except ValueError as error:
        walk.note((), f"a cluster file {error}")
        return Cluster()
    for namespace, count in Counter(each.namespace for each in cluster.streamers if each.kind is Kind.EDGE).items():
        if count > bounds.MAX_EDGES:
            where = f"in the namespace {quoted(namespace)}"
            walk.note(("streamers",), f"has {count:,} edges {where}; the limit is {bounds.MAX_EDGES:,}")
    return cluster


def stream_with(walk: Walk, stream: Stream, tree: Tree) -> Stream:
    """Returns the stream with the fields of `tree`, where an empty one is the default. Discard it after a problem."""
    settings = dict(zip(_DEFAULTS, _values_of(stream), strict=True))
    given = walk.fields(tree, (), _STREAM)
    for field in tree if isinstance(tree, dict) else ():
        if field in settings:
            settings[field] = given.get(field, _DEFAULTS[field])
    return walk.validated(Stream(*settings.values()), (), lambda read: valid_stream(read, walk.stored_sources))


def _entries(read: Callable[[Tree, FieldPath], object], most: int) -> Nested:
    return Nested(lambda walk, value, path: tuple(walk.items(value, path, read, most)))


def _named(walk: Walk, seen: dict[str, FieldPath], value: Tree, path: FieldPath, table: Fields) -> dict[str, Any]:
    """Reads the fields of a stream or a streamer, and notes a name that an earlier entry has."""
    given = walk.fields(value, path, table, ("name",))
    name = given.setdefault("name", "")
    if name and (first := seen.setdefault(name, path)) != path:
        walk.note((*path, "name"), f"duplicate name {quoted(name)}", first)
    return given


def _stream(walk: Walk, seen: dict[str, FieldPath], value: Tree, path: FieldPath) -> Stream:
    stream = Stream(**_named(walk, seen, value, path, _STREAM))
    return walk.validated(stream, path, lambda read: valid_stream(read, walk.stored_sources))


def _streamer(
    walk: Walk,
    seen: dict[str, FieldPath],
    statuses: dict[str, Status],
    unmentioned: dict[str, set[str]],
    value: Tree,
    path: FieldPath,
) -> Streamer:
    given = _named(walk, seen, value, path, _STREAMER)
    for switch in unmentioned.keys() - given.keys():
        unmentioned[switch].add(given["name"])
    if "status" in given:
        statuses[given["name"]] = walk.validated(given.pop("status"), (*path, "status"), valid_status)
    return walk.validated(Streamer(**given), path, valid_streamer)


def _assignment(walk: Walk, seen: dict[tuple[str, str], FieldPath], value: Tree, path: FieldPath) -> Assignment | None:
    given = walk.fields(value, path, _ASSIGNMENT, Assignment._fields)
    if len(given) < len(Assignment._fields):
        return None
    assignment = Assignment(**given)
    if (first := seen.setdefault(assignment[:2], path)) != path:
        walk.note(path, f"duplicate: {assignment.streamer} can hold only one role for {assignment.stream}", first)
    return assignment
