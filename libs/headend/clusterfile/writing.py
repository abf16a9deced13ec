"""From settings to a cluster file that reads back as the same settings."""

import json
from collections.abc import Callable, Container, Iterator
from dataclasses import MISSING, fields, is_dataclass
from datetime import timedelta
from enum import StrEnum
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import yaml

from headend.model.cluster import Cluster
from headend.model.duration import format_duration

_UNWRAPPED = 2**30
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})

# An event can be emitted any number of times.
_MAPPING = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
_LIST = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()
_RESOLVER = yaml.resolver.Resolver()


def settings_of(record: Any, *, defaults: bool = False, only: Container[str] | None = None) -> dict[str, Any]:
    """Returns a stream's or a streamer's settings as the file spells them: all, or `only` these fields.

    Defaults are left out unless `defaults` is set. A retention is always written, because it decides when recordings
    are deleted.
    """
    names, values_of, default_values = _fields_of(record.__class__)
    return {
        name: value if type(value) in _AS_THEY_ARE else _plain(value, defaults)
        for name, value, default in zip(names, values_of(record), default_values, strict=True)
        if (defaults or (value is not default and value != default)) and (only is None or name in only)
    }


@cache
def _fields_of(kind: Any) -> tuple[list[str], Callable[[Any], tuple[Any, ...]], list[Any]]:
    """Returns a record's field names, what reads all their values, and the value at which each is left out."""
    names = [field.name for field in fields(kind)]
    left_out = [MISSING if isinstance(field.default, timedelta) else field.default for field in fields(kind)]
    return names, attrgetter(*names), left_out


def cluster_yaml(cluster: Cluster, *, defaults: bool = False) -> str:
    return as_yaml_text(cluster_document(cluster, defaults))


def cluster_json(cluster: Cluster) -> str:
    return as_json_text(cluster_document(cluster))


def as_json_text(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def as_yaml_text(document: dict[str, Any]) -> str:
    """Returns what `yaml.dump` would. That spends most of its time on a tree of nodes, which is not needed here."""
    events = chain(
        (yaml.StreamStartEvent(), yaml.DocumentStartEvent()),
        chain.from_iterable(_events_in_parts(document)),
        (yaml.DocumentEndEvent(), yaml.StreamEndEvent()),
    )
    text: str = yaml.emit(events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_UNWRAPPED)
    return text


def _events_in_parts(document: dict[str, Any]) -> Iterator[list[yaml.Event]]:
    """Yields the events of each entry of a list apart, so that those of a large file are never all in memory."""
    yield [_MAPPING[0]]
    for key, value in document.items():
        if isinstance(value, list):
            yield [_scalar(key), _LIST[0]]
            yield from (_add_events(entry, []) for entry in value)
            yield [_LIST[1]]
        else:
            yield _add_events(value, [_scalar(key)])
    yield [_MAPPING[1]]


def _add_events(value: Any, events: list[yaml.Event]) -> list[yaml.Event]:
    if isinstance(value, dict):
        events.append(_MAPPING[0])
        for key, item in value.items():
            events.append(_scalar(key))
            _add_events(item, events)
        events.append(_MAPPING[1])
    elif isinstance(value, list):
        events.append(_LIST[0])
        for item in value:
            _add_events(item, events)
        events.append(_LIST[1])
    else:
        events.append(_scalar(value))
    return events


@lru_cache(maxsize=1024, typed=True)
def _scalar(value: str | float | None) -> yaml.Event:
    """Text needs quotes if it would otherwise be read as something else. Any other value is written plain."""
    if isinstance(value, str):
        reads_as = _RESOLVER.resolve(yaml.ScalarNode, value, (True, False))  # type: ignore[no-untyped-call]
        return yaml.ScalarEvent(None, None, (reads_as == _RESOLVER.DEFAULT_SCALAR_TAG, True), value)
    return yaml.ScalarEvent(None, None, (True, False), yaml.representer.SafeRepresenter().represent_data(value).value)


def cluster_document(cluster: Cluster, defaults: bool = False) -> dict[str, Any]:
    lists = {"streamers": cluster.streamers, "streams": cluster.streams}
    return {
        key: [settings_of(each, defaults=defaults) for each in entries] for key, entries in lists.items() if entries
    }


def _plain(value: Any, defaults: bool) -> Any:
    if isinstance(value, tuple):
        return list(value) if not value or isinstance(value[0], str) else [_plain(item, defaults) for item in value]
    if isinstance(value, StrEnum):
        return value.value
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return settings_of(value, defaults=defaults) if is_dataclass(value) else value
